"""The options that several commands share."""

import functools
import re
import shlex
from collections.abc import Callable, Collection
from contextlib import suppress
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from thinkact.errors import SetupError, ThinkactError
from thinkact.urls import masked_url

PATTERN_NAMES = "direct, cot, act, react, plan-execute, reflexion, rewoo, supervisor"
Flags = dict[str, Any]
"""The settings on the command line, by name. One that was not given is None."""


def in_panel(panel: str) -> Callable[..., Any]:
    """Return a function that makes options, which the help lists under the heading `panel`."""

    def option(text: str, metavar: str | None = None, *names: str, **more: Any) -> Any:
        return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel, **more)

    return option


def journal_flag(location: str | None) -> str:
    """The text to append to a suggested command, so that it opens the same journal."""
    return f" --journal {shlex.quote(masked_url(location))}" if location else ""


def refuse_agent_options(flags: Flags, *, but: Collection[str] = ()) -> None:
    """Refuse the options that build an agent, where --agent gives a finished one."""
    for name, value in flags.items():
        if value and name not in ("journal", *but):
            flag = name.replace("_", "-")
            raise SetupError(f"--{flag} has no effect with --agent. Set it in your agent.")


def _complete_thread(context: typer.Context) -> list[str]:
    from thinkact.journal.saver import open_journal
    from thinkact.runs.settings import Settings

    with suppress(ThinkactError):  # The shell's completion must show no error.
        location = Settings.load({"journal": context.params.get("journal")}).journal_location
        if Path(location).expanduser().is_file():  # Opening any other would create it.
            with open_journal(location) as journal:
                names = (thread.name for thread in journal.listing.recent(200))
                # The shell would put the name on the command line unquoted.
                return [name for name in names if re.fullmatch(r"[\w.:@-]+", name)]
    return []


_model, _pattern, _tools, _run = map(in_panel, ("Model", "Pattern", "Tools", "Run"))

_JOURNAL_HELP = "Where threads are kept. Default: under THINKACT_HOME, or your data folder."
JournalOption = Annotated[str | None, _run(_JOURNAL_HELP, "PATH|URL")]
Json = Annotated[bool, _run("Print JSON on stdout.", None, "--json")]
ThreadOption = Annotated[
    str | None,
    _run("The thread to use. Default: a new one.", "ID", autocompletion=_complete_thread),
]
AgentOption = Annotated[
    str | None, _run("Your own graph, or a function that makes it.", "MODULE:NAME", "--agent")
]
ThreadArgument = Annotated[str, typer.Argument(metavar="THREAD", autocompletion=_complete_thread)]

# The fields of `Settings`, which is too slow to import for `--help`.
_SETTINGS: dict[str, tuple[Any, Any]] = {
    "model": (str, _model("local (the default), local:SOURCE or provider:name.", "SPEC")),
    "base_url": (str, _model("A server that speaks chat completions.", "URL")),
    "protocol": (str, _model("auto (the default), native, json, guided or text.", "P")),
    "model_profile": (str, _model("Treat the model as one of this profile.", "NAME")),
    "system": (str, _model("Replaces the system prompt.", "TEXT")),
    "context_tokens": (int, _model("The model's context window.", "N")),
    "reply_tokens": (int, _model("Most tokens in one reply.", "N")),
    "pattern": (str, _pattern(f"{PATTERN_NAMES}. Default: react.", "P")),
    "samples": (int, _pattern("How many chains of thought vote.", "N")),
    "fallback": (str, _pattern("For react: to-cot or from-cot.", "WAY")),
    "check": (str, _pattern("For reflexion: judges each answer.", "FILE.py:NAME")),
    "data": (list[str], _tools("A database or data file to query; repeatable.", "FILE|URL")),
    "write_data": (bool, _tools("Let the model change the database.", None, "--write-data")),
    "dates": (str, _tools("day-first or month-first, where a file is ambiguous.", "ORDER")),
    "decimal": (str, _tools("point or comma, where a file is ambiguous.", "MARK")),
    "encoding": (str, _tools("The encoding of data files. Default: detected.", "NAME")),
    "workdir": (
        str,
        _tools("The folder for files. With {user} in it, each user has their own.", "DIR"),
    ),
    "smtp": (str, _tools("Send mail through smtp:// or smtps://USER@HOST:PORT.", "URL")),
    "outbox": (str, _tools("Leave mail in this folder as .eml files.", "DIR")),
    "sender": (str, _tools("The From of each mail.", "ADDRESS")),
    "allow_recipient": (
        list[str],
        _tools("Mail may go only to this address or @domain; repeatable.", "ADDRESS"),
    ),
    "web": (bool, _tools("Web search, pages, Wikipedia and the weather.", None, "--web")),
    "code": (bool, _tools("Let the model write programs that call the tools.", None, "--code")),
    "memory": (bool, _tools("Remember what the user asks, across threads.", None, "--memory")),
    "searxng": (str, _tools("As --web, searching through this SearXNG server.", "URL")),
    "contact": (str, _tools("Your email address or URL, which Wikipedia asks for.", "ADDRESS")),
    "mcp": (str, _tools("The MCP servers in this mcpServers JSON file.", "FILE")),
    "trust_mcp": (
        list[str],
        _tools("Believe this server about which tools only read; repeatable.", "NAME"),
    ),
    "docs": (str, _tools("A folder of text, HTML, PDF, Word and PowerPoint to search.", "DIR")),
    "tools": (list[str], _tools("Your own tools; repeatable.", "FILE.py")),
    "only": (list[str], _tools("Offer only these tools; repeatable.", "NAME,...")),
    "journal": (str, _run(_JOURNAL_HELP, "PATH|URL")),
    "auto": (
        bool,
        _run("Ask only if a destination is not from you or your data.", None, "--auto/--no-auto"),
    ),
    "yes": (bool, _run("Approve writes. Never decides an unknown outcome.", None, "--yes")),
    "max_steps": (int, _run("Most model calls in a run. Default: 25.", "N")),
    "max_tokens": (int, _run("Most tokens in a run.", "N")),
    "max_cost": (float, _run("Most cost of a run.", "USD")),
    "max_seconds": (float, _run("Most seconds of work in a run.", "S")),
}
_COMPLETIONS = {
    "protocol": lambda: ["auto", "native", "json", "guided", "text"],
    "pattern": lambda: PATTERN_NAMES.split(", "),
    "fallback": lambda: ["to-cot", "from-cot"],
    "dates": lambda: ["day-first", "month-first"],
    "decimal": lambda: ["point", "comma"],
}


def setting_option(name: str) -> Any:
    """The option for a setting, for a command that takes only some of them."""
    option = _SETTINGS[name][1]
    option.autocompletion = _COMPLETIONS.get(name)
    return option


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Add an option for each setting that `command` does not declare, and pass those as `flags`."""
    parameters = dict(signature(command).parameters)
    del parameters["flags"]
    added = [name for name in _SETTINGS if name not in parameters]
    for name in added:
        hint: Any = Annotated[_SETTINGS[name][0] | None, setting_option(name)]
        parameters[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=hint)

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        command(flags={name: arguments.pop(name) for name in added}, **arguments)

    vars(wrapper)["__signature__"] = Signature(list(parameters.values()))
    wrapper.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
    return wrapper
