"""The checks of `thinkact doctor`. Nothing is sent, and no data is changed."""

import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from langchain_core.messages.tool import tool_call
from langchain_core.tools import BaseTool, ToolException

from thinkact.agent import create_agent
from thinkact.errors import SetupError
from thinkact.journal.contract import holding
from thinkact.journal.saver import open_journal
from thinkact.limits import Limits
from thinkact.models.tool_calling.model import wrap_model
from thinkact.runs.build import build_agent, build_model, build_tools
from thinkact.runs.settings import CONFIG_FILE, OTHER_VARIABLES, Settings
from thinkact.testing import ScriptedModel, call
from thinkact.text import counted, explain, one_line, suggest
from thinkact.tool_calls.declaration import RUN_PYTHON, is_agent, kind_of
from thinkact.tool_calls.declaration import tool as make_tool
from thinkact.tools.smtp import check_login
from thinkact.tools.workdir import Workdir

_MAIL = ("sender", "allow_recipient")
# Each setting that gives tools, and those that go with it.
_RESOURCES = {
    "data": ("write_data", "dates", "decimal", "encoding", "files"),
    "docs": (),
    "workdir": (),
    "smtp": ("smtp_password", *_MAIL),
    "outbox": _MAIL,
    "web": ("searxng", "contact"),
    "mcp": ("trust_mcp",),
    "tools": (),
}
_HARMLESS_CALLS = {
    "run_sql": "SELECT 1",
    "search": "test",
    "search_web": "weather",
    "search_wikipedia": "Earth",
    "get_weather": "London",
}
_OTHER_MODEL = "Try another --protocol (native, json, guided or text), or a larger model."


class Check(NamedTuple):
    subject: str
    status: Literal["ok", "warning", "failed"]
    text: str


class _CheckWarning(Exception):
    """It works, but perhaps not as it was meant to."""


def run_checks(flags: dict[str, Any]) -> Iterator[Check]:
    """Yield each check as it ends. The model comes last, since it may have to be fetched."""
    yield (check := _run("settings", _check_settings, flags))
    if check.status == "failed":
        return
    settings = Settings.load(flags)
    yield _run("journal", _check_journal, settings)
    values: dict[str, Any] = settings.model_dump() | {"web": settings.web or bool(settings.searxng)}
    has_all_tools = True
    for name, related in _RESOURCES.items():
        if values[name]:
            alone = Settings(**{key: values[key] for key in (name, *related)})
            yield (check := _run(name, _check_resource, alone, settings.only_names))
            has_all_tools &= check.status != "failed"
    if settings.code:
        yield (check := _run("code", _check_sandbox))
        has_all_tools &= check.status != "failed"
    if has_all_tools:
        yield _run("agent", _check_agent, settings)
    yield _run("model", _check_model, settings)
    specialists = settings.specialists.values() if settings.pattern == "supervisor" else ()
    for spec in dict.fromkeys(specialist.model for specialist in specialists if specialist.model):
        yield _run("model", _check_model, Settings(model=spec, protocol=settings.protocol))


def _run(subject: str, check: Callable[..., str], *arguments: Any) -> Check:
    try:
        return Check(subject, "ok", check(*arguments))
    except _CheckWarning as warning:
        return Check(subject, "warning", str(warning))
    except Exception as error:
        if os.environ.get("THINKACT_DEBUG"):
            raise
        return Check(subject, "failed", explain(error))


def _check_settings(flags: dict[str, Any]) -> str:
    Settings.load(flags)
    known = [f"THINKACT_{name.upper()}" for name in (*Settings.model_fields, *OTHER_VARIABLES)]
    variables = sorted(name for name in os.environ if name.startswith("THINKACT_"))
    if unknown := [f"{name}{suggest(name, known)}" for name in variables if name not in known]:
        raise _CheckWarning(f"Nothing reads {', '.join(unknown)}. Rename or unset it.")
    sources = [str(CONFIG_FILE), *variables] if CONFIG_FILE.exists() else variables
    return f"Read from {', '.join(sources)}." if sources else "Only flags and defaults are in use."


def _check_journal(settings: Settings) -> str:
    thread = f"doctor-{secrets.token_hex(8)}"
    with open_journal(settings.journal_location) as journal, holding(journal.locks, thread):
        journal.delete_thread(thread)
        return f"{journal.database.label} can be locked and written."


def _check_resource(settings: Settings, only: list[str]) -> str:
    """Try the tools of the one resource that `settings` has."""
    always = [id(tool) for tool in build_tools(Settings())]
    tools = [tool for tool in build_tools(settings) if id(tool) not in always]
    tools = [tool for tool in tools if tool.name in only] if only else tools
    if not tools:
        raise _CheckWarning("It gives no tool, or --only leaves them out.")
    if settings.smtp:
        check_login(settings.smtp, settings.smtp_password_text)
    if folder := str(Workdir(settings.workdir).base) if settings.workdir else settings.outbox:
        _check_writable(folder)
    if settings.data or settings.docs or settings.web:
        _try_calls(tools)
    if undeclared := [t.name for t in tools if kind_of(t) == "undeclared" and not is_agent(t)]:
        raise _CheckWarning(
            f"No effect is declared for {', '.join(undeclared)}, so the command never asks before "
            'a call. Add @thinkact.tool(effect="read"), "idempotent" or "write".'
        )
    return f"Gives {one_line(', '.join(tool.name for tool in tools))}."


def _check_writable(folder: str) -> None:
    try:
        tempfile.TemporaryFile(dir=Path(folder).expanduser()).close()
    except OSError as error:
        fix = "Change its rights, or choose another."
        raise SetupError(f"Cannot write in {folder}: {error.strerror}. {fix}") from None


def _try_calls(tools: list[BaseTool]) -> None:
    failures = []
    for tool in (tool for tool in tools if tool.name in _HARMLESS_CALLS):
        arguments = {next(iter(tool.args)): _HARMLESS_CALLS[tool.name]}
        try:
            result = tool.invoke(tool_call(name=tool.name, args=arguments, id="doctor"))
        except ToolException as error:
            failures.append(f"{tool.name}: {error}")
        else:
            if (result.artifact or {}).get("not_searched"):  # The last line names the documents.
                raise _CheckWarning(result.text.splitlines()[-1].strip("()"))
    if failures:
        fix = "Check the address and the network, or leave the tool out with --only."
        raise SetupError(f"{' '.join(failures)} {fix}")


def _check_sandbox() -> str:
    model = ScriptedModel([call(RUN_PYTHON, code="calculate(expression='6 * 7')"), "Done."])
    agent = create_agent(model, build_tools(Settings(code=True)))
    result = agent.invoke({"messages": "Run it."})["messages"][-2]
    if result.status == "error":
        fix = "Reinstall it: pip install --force-reinstall pydantic-monty"
        raise SetupError(f"The sandbox ran no program. {one_line(result.text)} {fix}")
    return f"Gives {RUN_PYTHON}. The sandbox ran a program, which called a tool."


def _check_agent(settings: Settings) -> str:
    build_agent(settings, None, model=ScriptedModel([]))
    approval = "writes run unasked" if settings.yes else "each write waits for approval"
    if settings.auto:
        approval = "a write waits unless its destination is from you or your data"
    calls = counted(settings.max_steps, "model call")
    return f"{settings.pattern}, with at most {calls}; {approval}."


def _check_model(settings: Settings) -> str:
    """Run a small job, in which the model must pass a value to a tool, and report another."""
    stock, items = str(1000 + secrets.randbelow(9000)), []

    @make_tool(effect="read")
    def count_stock(item: str) -> str:
        """Count the units of an item that are in stock."""
        items.append(item)
        return f"{stock} units"

    model, start = wrap_model(build_model(settings), settings.protocol), time.monotonic()
    limits = Limits(model_calls=4, context_tokens=settings.context_tokens)
    agent = create_agent(model, [count_stock], limits=limits)
    state = agent.invoke({"messages": "How many units of the item K-204 are in stock?"})
    text = str(state["messages"][-1].text)
    who = f"{model.info}, under the {model.chosen_protocol()} protocol,"
    if model.info.profile.is_untried:
        who += " with a profile that is written from its card and untried,"
    if not any("k-204" in item.lower() for item in items):
        raise SetupError(f"{who} made no right call. It said: {one_line(text, 100)} {_OTHER_MODEL}")
    if stock not in "".join(filter(str.isdecimal, text)):
        raise _CheckWarning(
            f"{who} called a tool, but ignored its result, as small models sometimes do. "
            f"It said: {one_line(text, 100)} If that is common, use a larger model."
        )
    return f"{who} called a tool and used its result in {time.monotonic() - start:.1f} s."
