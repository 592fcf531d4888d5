"""`code_tool`, which makes `run_python` over other tools."""

import math
from collections.abc import Sequence
from typing import Annotated

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.prebuilt import ToolRuntime

from thinkact import flow
from thinkact.context import current_context
from thinkact.errors import SetupError, missing_extra
from thinkact.flow import Flow
from thinkact.invocation import current_invocation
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
from thinkact.tools.sql.results import MAX_PROGRAM_ROWS

try:
    from thinkact.tools.code.inner_calls import FailedPrograms
    from thinkact.tools.code.program import PROMPTS, Program
    from thinkact.tools.code.signatures import function_name, signature
    from thinkact.tools.code.summary import result_of
except ModuleNotFoundError:
    raise missing_extra("Running programs", "code") from None

_Code = Annotated[str, "The program."]


def code_tool(tools: Sequence[Toolable], *, brief: bool = False) -> BaseTool:
    """Make `run_python`, which runs a program in a sandbox, with `tools` as its functions.

    Each call in it is validated, approved and recorded like any other. With `brief`, the model is
    shown only the signatures, which is enough if the agent has these tools itself.
    """
    functions = _by_function_name([as_tool(inner) for inner in tools])

    def run(code: _Code, runtime: ToolRuntime) -> ToolMessage:
        return flow.run(_run(code, functions, runtime))

    async def arun(code: _Code, runtime: ToolRuntime) -> ToolMessage:
        return await flow.arun(_run(code, functions, runtime))

    def describe() -> Described:
        return _description(functions, brief), {}

    made = StructuredTool.from_function(run, arun, RUN_PYTHON, describe()[0])
    made.metadata = {INNER_TOOLS: {t.name: {"effect": kind_of(t)} for t in functions.values()}}
    works_on(ProgramTools(list(functions.values())))(in_language("python")(made))
    # Run again, it goes on from the ledger. Its own computing and each of its calls have a limit.
    return ChangingTool.of(tool(made, effect="idempotent", timeout=math.inf), describe)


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


def _description(functions: dict[str, BaseTool], brief: bool) -> str:
    tools = functions.values()
    for inner in tools:
        if isinstance(inner, ChangingTool):
            inner.refresh()
    lines = [PROMPTS["description"]]
    if any(language_of(inner) == "sql" for inner in tools):
        lines.append(PROMPTS["with_sql"].format(rows=MAX_PROGRAM_ROWS))
    if tools:
        lines += [PROMPTS["functions"], *(signature(inner, not brief) for inner in tools)]
    return "\n".join(lines)


def _run(code: str, functions: dict[str, BaseTool], runtime: ToolRuntime) -> Flow[ToolMessage]:
    context = current_context()
    if not (context.call_tool and context.idempotency_key):
        raise ToolException("a program runs only in an agent or a tools node of thinkact.")
    name = context.call_tool.program_name
    program = Program(
        code,
        call_id=runtime.tool_call_id or "",
        seed=context.idempotency_key,
        tools=functions,
        invocation=current_invocation(),
        failed_before=FailedPrograms(messages_in(runtime.state), name),
    )
    return result_of((yield from program.run()), name)
