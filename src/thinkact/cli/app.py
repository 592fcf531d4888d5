"""The list of commands."""

import io
import sys

import typer

from thinkact.cli import audit, data, doctor, evaluate, mcp, memory, run, serve, threads, trace

app = typer.Typer(
    help="A ReAct agent that can be trusted with real tools.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command()(run.run)
app.command()(run.chat)
app.command(context_settings={"allow_extra_args": True})(run.resume)
app.command()(run.fork)
app.command()(run.graph)
app.command()(data.data)
app.command()(trace.trace)
app.command("eval")(evaluate.evaluate)
app.command()(serve.serve)
app.command()(serve.worker)
app.command()(audit.audit)
app.command()(doctor.doctor)
app.add_typer(threads.app, name="threads")
app.add_typer(memory.app, name="memory")
app.add_typer(mcp.app, name="mcp")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    app(prog_name="thinkact")
