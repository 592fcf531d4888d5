"""Building an agent from settings. A tool is offered only when its resource is given."""

import inspect
import sys
import traceback
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph, StateGraph
from langgraph.store.memory import InMemoryStore

from thinkact import tools as ready_made
from thinkact.agent import create_agent
from thinkact.attachments import PDF, attachments_in
from thinkact.errors import SetupError
from thinkact.graph import Graph, durable
from thinkact.journal.saver import Journal
from thinkact.limits import Limits
from thinkact.memory.middleware import MemoryMiddleware
from thinkact.middleware.paging import READ_RESULT
from thinkact.models.loading import load_model
from thinkact.patterns import Specialist
from thinkact.patterns.base import Pattern, pattern_named
from thinkact.runs.settings import Settings
from thinkact.runs.uploads.agents import Recipe, agent_from
from thinkact.text import one_line
from thinkact.tool_calls.approval import AUTO
from thinkact.tool_calls.declaration import RUN_PYTHON, as_tool, effects_within, is_agent, kind_of
from thinkact.tools.workdir import Workdir


def build_agent(
    settings: Settings, journal: Journal | None, model: BaseChatModel | None = None, task: str = ""
) -> Graph:
    settings.check_no_secret_is_missing()
    tools = build_tools(settings, task)  # First, since the model can take minutes to fetch.
    pattern = _build_pattern(settings, model)
    if settings.auto and any(AUTO in effects_within(tool) for tool in tools):
        raise SetupError("--auto cannot be used with a tool named 'auto'. Rename the tool.")
    model = model or build_model(settings)
    assemble = partial(_assemble, settings, journal, model, pattern)
    return agent_from(Recipe(settings, model, tools, assemble))


def _assemble(
    settings: Settings,
    journal: Journal | None,
    model: BaseChatModel,
    pattern: Pattern,
    tools: list[BaseTool],
) -> Graph:
    """Make the agent. A thread with uploaded files has it made again, with more tools."""
    effects = (pair for tool in tools for pair in effects_within(tool).items())
    writes = [name for name, effect in effects if effect == "write"]
    return create_agent(
        model,
        tools,
        system_prompt=settings.system,
        checkpointer=journal,
        store=journal.store if journal else InMemoryStore(),
        middleware=[_memory_without_tools()] if settings.memory else [],
        approve=None if settings.yes else AUTO if settings.auto else writes,
        protocol=settings.protocol,
        pattern=pattern,
        limits=Limits(
            model_calls=settings.max_steps,
            tokens=settings.max_tokens,
            cost=settings.max_cost,
            seconds=settings.max_seconds,
            context_tokens=settings.context_tokens,
        ),
    )


def _memory_without_tools() -> MemoryMiddleware:
    """`build_tools` lists them, so that --only, --code and specialists treat them as any other."""
    memory = MemoryMiddleware()
    memory.tools = []
    return memory


def _build_pattern(settings: Settings, model: BaseChatModel | None) -> Pattern:
    """Pass the pattern only the settings that it has a use for, so one file can serve them all."""
    cls = pattern_named(settings.pattern)
    options: dict[str, Any] = {"samples": settings.samples, "fallback": settings.fallback}
    options["check"] = settings.check and load_named(settings.check, "--check")
    options["specialists"] = [
        Specialist(name, spec.description, spec.tools, spec.prompt, model or spec.model)
        for name, spec in settings.specialists.items()
    ]
    return cls(**{name: value for name, value in options.items() if value and hasattr(cls, name)})


def build_model(settings: Settings) -> BaseChatModel:
    provider, options = settings.model.partition(":")[0], {}
    # These two set their window themselves.
    if settings.context_tokens and provider == "ollama":
        options["num_ctx"] = settings.context_tokens
    elif settings.context_tokens and settings.has_embedded_model:
        options["context_tokens"] = settings.context_tokens
    if settings.reply_tokens:
        options["num_predict" if provider == "ollama" else "max_tokens"] = settings.reply_tokens
    return load_model(
        settings.model, base_url=settings.base_url, model_profile=settings.model_profile, **options
    )


def check_model_reads(settings: Settings, message: BaseMessage) -> None:
    """Refuse an attachment that the embedded model could only guess at."""
    for file in attachments_in(message):
        if settings.has_embedded_model and file.text is None:
            fix = "Choose a model that sees images with --model"
            if file.media_type == PDF:
                fix += ". If it is no scan, install the extra thinkact[docs] to extract its text"
            raise SetupError(f"The embedded model reads only text, and not {file.name}. {fix}.")


def build_tools(settings: Settings, task: str = "") -> list[BaseTool]:
    """List the tools, with sources of facts first: small models lean towards the top."""
    own = [tool for path in settings.tools for tool in load_tools(Path(path))]
    tools: list[BaseTool] = []
    if settings.data:
        tools += ready_made.sql_tools(
            *settings.data,
            writable=settings.write_data,
            topic=task,
            dates=settings.dates,
            decimal=settings.decimal,
            encoding=settings.encoding,
            workdir=settings.workdir or None,
            files=settings.files,
        )
    if settings.docs:
        _check_docs_hold_no_users_files(settings.docs, settings.workdir)
        tools += ready_made.document_tools(settings.docs)
    if settings.web or settings.searxng:
        tools += ready_made.web_tools(searxng=settings.searxng, contact=settings.contact)
    if settings.smtp or settings.outbox:
        mail = ready_made.email_tool(
            smtp=settings.smtp,
            outbox=settings.outbox,
            sender=settings.sender,
            password=settings.smtp_password_text,
            allowed=settings.allow_recipient,
            workdir=settings.workdir,
        )
        tools.append(mail)
    if settings.workdir:
        files = ready_made.file_tools(settings.workdir)
        tools += sorted(files, key=lambda tool: kind_of(tool) != "read")
    if settings.memory:
        tools += MemoryMiddleware().tools
    always = [ready_made.calculate, ready_made.current_time]
    if settings.mcp:
        taken = [READ_RESULT, *(tool.name for tool in (*own, *tools, *always))]
        tools += ready_made.mcp_tools(settings.mcp, trusted=settings.trust_mcp, taken=taken)
    own_names = {tool.name for tool in own}
    tools = [*own, *(tool for tool in (*tools, *always) if tool.name not in own_names)]
    programs = [RUN_PYTHON] if settings.code and RUN_PYTHON not in own_names else []
    settings.check_only_names_exist([*(tool.name for tool in tools), *programs])
    if settings.only:
        tools = [tool for tool in tools if tool.name in settings.only_names]
    functions = [tool for tool in tools if not is_agent(tool)]
    return [*tools, ready_made.code_tool(functions)] if programs else tools


def _check_docs_hold_no_users_files(docs: str, workdir: str | None) -> None:
    work = Workdir(workdir) if workdir else None
    if work and work.is_per_user and work.base.is_relative_to(Path(docs).expanduser().resolve()):
        raise SetupError(
            f"The users' folders would be inside --docs {docs}, which every user can search. "
            "Put --workdir outside it."
        )


def load_tools(path: Path) -> list[BaseTool]:
    """Load a file's list `tools`, or else its LangChain tools and documented public functions."""
    module = _import_file(path)
    found = getattr(module, "tools", None) or getattr(module, "TOOLS", None)
    if not isinstance(found, list | tuple):
        public = [value for name, value in vars(module).items() if not name.startswith("_")]
        tools = [value for value in public if isinstance(value, BaseTool)]
        # A function that was made into a tool must not come again without its declared effect.
        wrapped = [getattr(tool, name, None) for tool in tools for name in ("func", "coroutine")]
        functions = [
            function
            for function in filter(inspect.isfunction, public)
            if function.__module__ == module.__name__
            and function not in wrapped
            and function.__name__ != "main"
        ]
        found = [*tools, *(function for function in functions if function.__doc__)] or functions
    if not found:
        raise SetupError(f"{path} has no tools. Put @thinkact.tool on a function in it.")
    return [as_tool(tool) for tool in {id(tool): tool for tool in found}.values()]


def load_named(spec: str, flag: str, *, is_factory: bool = False) -> Any:
    """Import the object that "module:name" or "FILE.py:name" names."""
    source, _, name = spec.rpartition(":")
    if not source or not name:
        raise SetupError(f"{flag} takes module:name or FILE.py:name, not {spec!r}.")
    sys.path.append(str(Path.cwd()))
    try:
        module = _import_file(Path(source)) if source.endswith(".py") else import_module(source)
        found = getattr(module, name)
        return found() if is_factory and inspect.isfunction(found) else found
    except SetupError:
        raise
    except Exception as error:
        raise _load_error(spec, error) from error


def load_agent(spec: str, journal: Journal | None) -> Graph:
    """Import the user's own graph, and give it `journal` as its checkpointer."""
    return on_journal(load_named(spec, "--agent", is_factory=True), journal, spec)


def on_journal(found: Any, journal: Journal | None, name: str) -> Graph:
    """A durable copy of the user's graph, on `journal`. It keeps a store of its own."""
    found = found.compile() if isinstance(found, StateGraph) else found
    if not isinstance(found, CompiledStateGraph) or "messages" not in found.channels:
        raise SetupError(f"{name} is not a graph with `messages`. Make it with create_agent.")
    store = journal.store if journal and found.store is None else found.store
    return durable(found.copy({"checkpointer": journal, "store": store}))


def _import_file(path: Path) -> ModuleType:
    path, name = path.expanduser(), f"thinkact_tools_{path.stem}"
    spec = spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise SetupError(f"There is no Python file {path}. Check its path.")
    module = sys.modules[name] = module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # For the modules that lie beside it.
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == spec.origin]
        raise _load_error(f"{path}, line {lines[-1]}" if lines else path, error) from error
    return module


def _load_error(source: object, error: Exception) -> SetupError:
    return SetupError(f"Cannot load {source}: " + one_line(f"{type(error).__name__}: {error}"))
