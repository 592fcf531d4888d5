"""The commands `serve` and `worker`."""

from importlib.util import find_spec
from typing import Annotated, Any

from thinkact.cli.errors import report_errors
from thinkact.cli.options import AgentOption, Flags, in_panel, refuse_agent_options, with_settings
from thinkact.errors import missing_extra

_SERVER_MODULES = (
    "ag_ui",
    "fastapi",
    "prometheus_client",
    "python_multipart",
    "sse_starlette",
    "uvicorn",
)
_option = in_panel("Process")

Host = Annotated[str, _option("The address to listen on.", "ADDRESS")]
Concurrency = Annotated[int, _option("Most runs at work at once in a process.", "N", min=1)]
Drain = Annotated[float, _option("How long runs may go on after SIGTERM.", "S", min=0)]
Origins = Annotated[
    list[str] | None, _option("Let a page at this origin call the API. Repeatable.", "ORIGIN")
]
_team = in_panel("Team")
Approvers = Annotated[
    list[str] | None,
    _team("Only such users decide, and never on their own calls. Repeatable.", "USER"),
]
WebhookUrl = Annotated[
    str | None, _team("Announce each waiting call there.", "URL", envvar="THINKACT_WEBHOOK")
]
PublicUrl = Annotated[
    str | None,
    _team("The server's address, for the webhook's link.", "URL", envvar="THINKACT_PUBLIC_URL"),
]


@with_settings
def serve(
    flags: Flags,
    agent: AgentOption = None,
    host: Host = "127.0.0.1",
    port: Annotated[int, _option("0 takes a free one.", "N", min=0, max=65535)] = 8000,
    no_worker: Annotated[bool, _option("Leave the runs to workers.", None, "--no-worker")] = False,
    max_runs: Annotated[int, _option("Most unfinished runs of one user.", "N", min=1)] = 1000,
    allow_origin: Origins = None,
    approver: Approvers = None,
    webhook: WebhookUrl = None,
    public_url: PublicUrl = None,
    concurrency: Concurrency = 200,
    drain_seconds: Drain = 25,
) -> None:
    """Serve the agent: a page, REST, AG-UI and chat completions."""
    server: dict[str, Any] = {"agent": agent, "host": host, "port": port, "max_runs": max_runs}
    server["allowed_origins"] = tuple(allow_origin or ())
    server |= {"approvers": frozenset(approver or ()), "webhook": webhook, "public_url": public_url}
    workers = {"concurrency": concurrency, "drain_seconds": drain_seconds}
    _start(flags, serves=True, works=not no_worker, **server, **workers)


@with_settings
def worker(
    flags: Flags,
    agent: AgentOption = None,
    host: Host = "127.0.0.1",
    port: Annotated[int | None, _option("For health and metrics.", "N", min=0, max=65535)] = None,
    processes: Annotated[
        int, _option("Worker processes. Each can use one core.", "N", min=1, max=256)
    ] = 1,
    concurrency: Concurrency = 200,
    drain_seconds: Drain = 25,
) -> None:
    """Do the runs that servers accept. It needs a Postgres journal."""
    workers = {"concurrency": concurrency, "drain_seconds": drain_seconds, "processes": processes}
    _start(flags, serves=False, works=True, agent=agent, host=host, port=port, **workers)


@report_errors()
def _start(flags: Flags, **options: Any) -> None:
    if not all(map(find_spec, _SERVER_MODULES)):
        raise missing_extra("The server", "server")
    if options["agent"]:
        refuse_agent_options(flags)
    from thinkact.runs.settings import Settings
    from thinkact.server.hosting import Hosting

    Hosting(Settings.load(flags), **options).run()
