"""`code_tool`, which makes `run_python` over other tools."""

import math
from collections.abc import Collection, Sequence
from functools import cache
from typing import Annotated

from langchain_core.messages import ToolMessage
from langchain_core.tools import ArgsSchema, BaseTool, StructuredTool, ToolException
from langgraph.prebuilt import ToolRuntime

from thinkact import flow
from thinkact.context import current_context
from thinkact.errors import SetupError
from thinkact.flow import Flow
from thinkact.invocation import current_invocation
from thinkact.limits import Usage
from thinkact.resources import works_on
from thinkact.tool_calls.changing_tool import ChangingTool, Described
from thinkact.tool_calls.declaration import (
    INNER_TOOLS,
    RUN_PYTHON,
    ProgramTools,
    Toolable,
    as_tool,
    in_language,
    is_agent,
    kind_of,
    language_of,
    tool,
)
from thinkact.tool_calls.outcomes import messages_in
from thinkact.tool_calls.programs import PROMPTS
from thinkact.tools.code.earlier_writes import failed_programs
from thinkact.tools.code.signatures import function_name, signature
from thinkact.tools.extras import require_extra
from thinkact.tools.sql.results import MAX_PROGRAM_ROWS

_Code = Annotated[str, "The program."]


def code_tool(tools: Sequence[Toolable]) -> BaseTool:
    """Make `run_python`, which runs a program in a sandbox, with `tools` as its functions.

    Each call in it is validated, approved and recorded like any other.
    """
    require_extra("code", "Running programs")
    return _make(list(map(as_tool, tools)), described=())


def _make(tools: list[BaseTool], described: Collection[str]) -> ChangingTool:
    """Of the `described` tools, which the model is shown anyway, it lists only the signatures."""
    functions = _by_function_name(tools)

    def run(code: _Code, runtime: ToolRuntime) -> ToolMessage:
        return flow.run(_run(code, functions, runtime))

    async def arun(code: _Code, runtime: ToolRuntime) -> ToolMessage:
        return await flow.arun(_run(code, functions, runtime))

    def describe() -> Described:
        return _description(tools, described), {}

    made = StructuredTool.from_function(run, arun, RUN_PYTHON, describe()[0], args_schema=_schema())
    made.metadata = {INNER_TOOLS: {inner.name: {"effect": kind_of(inner)} for inner in tools}}
    in_language("python", brief=PROMPTS["brief"])(made)
    works_on(ProgramTools(tools, _remake))(made)
    # Run again, it goes on from the ledger. Its own computing and each of its calls have a limit.
    return ChangingTool.of(tool(made, effect="idempotent", timeout=math.inf), describe)


@cache
def _schema() -> ArgsSchema:
    """The arguments of `run_python`. A schema with a `ToolRuntime` is slow to make."""

    def run(code: _Code, runtime: ToolRuntime) -> None: ...

    return StructuredTool.from_function(run, name=RUN_PYTHON, description="").args_schema


def _remake(old: BaseTool, tools: list[BaseTool], described: Collection[str]) -> BaseTool:
    """With other functions. What the user has changed in `old`, such as its name, stays."""
    new = _make(tools, described)
    fields = ["func", "coroutine", "describe", "last_description"]
    if old.description == getattr(old, "last_description", None):
        fields.append("description")
    metadata = {**(old.metadata or {}), INNER_TOOLS: (new.metadata or {})[INNER_TOOLS]}
    return old.model_copy(update={f: getattr(new, f) for f in fields} | {"metadata": metadata})


def _by_function_name(tools: list[BaseTool]) -> dict[str, BaseTool]:
    functions: dict[str, BaseTool] = {}
    for inner in tools:
        if is_agent(inner):
            raise SetupError(
                f"A program cannot call {inner.name}, which runs an agent or a program. Give that "
                "tool to the agent itself."
            )
        if functions.setdefault(function_name(inner), inner) is not inner:
            raise SetupError(f"Two tools would be the function {function_name(inner)}. Rename one.")
    return functions


def _description(tools: list[BaseTool], described: Collection[str]) -> str:
    for inner in tools:
        if isinstance(inner, ChangingTool) and inner.name not in described:
            inner.refresh()
    lines = [PROMPTS["description"]]
    if any(language_of(inner) == "sql" for inner in tools):
        lines.append(PROMPTS["with_sql"].format(rows=MAX_PROGRAM_ROWS))
    if tools:
        lines.append(PROMPTS["functions"])
    lines += (signature(inner, with_docstring=inner.name not in described) for inner in tools)
    return "\n".join(lines)


def _run(code: str, functions: dict[str, BaseTool], runtime: ToolRuntime) -> Flow[ToolMessage]:
    from thinkact.tools.code.program import Program  # It needs the extra.

    context, invocation = current_context(), current_invocation()
    if not (context.call_tool and context.idempotency_key and context.caller_limits):
        raise ToolException("a program runs only in an agent or a tools node of thinkact.")
    messages = messages_in(runtime.state)
    # The clock's own deadline is set by a model call, and a resumed run has had none.
    used = Usage.in_run(messages, is_under_way=True).seconds
    deadline = invocation.clock.last_step + (context.caller_limits.seconds or math.inf) - used
    program = Program(
        code,
        call_id=runtime.tool_call_id or "",
        tool_name=context.call_tool.program_name,
        seed=context.idempotency_key,
        deadline=deadline,
        tools=functions,
        invocation=invocation,
        failed_before=failed_programs(messages),
    )
    return (yield from program.run())
