"""The tools that an MCP client is offered, on either transport. None of them decides on a call.

The agent's own modules are slow to import, and the handshake must not wait for them.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated, Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import ErrorDetails

from thinkact.errors import JournalError, SetupError, ThinkactError
from thinkact.runs.errors import Conflict, NotFound
from thinkact.server.mcp import elicitation
from thinkact.server.mcp.progress import Progress, reporting
from thinkact.server.mcp.results import RunResult, error_result, tool_result

if TYPE_CHECKING:
    from thinkact.runs.result import Result
    from thinkact.runs.user_threads import UserThreads

RESULT_WAIT_SECONDS = 30
"""Below the minute after which many clients give a call up."""
_THREAD_ID = r"^([^-./\x00-\x1f][^/\x00-\x1f]*)?$"  # It goes into a link and a command.
_THREAD_ID_RULE = "An id has no slash or control character, and begins with no dot or hyphen"
_NEW_THREAD = "The id of a thread to continue, or of your choice for a new one. Default: a new one."


class AskArguments(BaseModel, extra="forbid"):
    task: Annotated[str, Field(description="What to find out or do, in plain words.")]
    thread: Annotated[str, Field(description=_NEW_THREAD, max_length=200, pattern=_THREAD_ID)] = ""


class GetResultArguments(BaseModel, extra="forbid"):
    thread: Annotated[str, Field(description="Its id. Default: the latest.", max_length=400)] = ""


ASK = types.Tool(
    name="ask",
    title="Ask the agent",
    description=(
        "Give a question or a task to an agent that has tools and data of its own, and get its "
        "answer. If it pauses for approval, only a person can decide: tell your user what waits "
        "and where. If this call times out, the run goes on: use get_result, and do not ask again."
    ),
    input_schema=AskArguments.model_json_schema(),
    output_schema=RunResult.model_json_schema(),
    # The agent may have any tools, and some may run without approval.
    annotations=types.ToolAnnotations(
        read_only_hint=False, destructive_hint=True, idempotent_hint=False, open_world_hint=True
    ),
)
GET_RESULT = types.Tool(
    name="get_result",
    title="Get a thread's result",
    description=(
        "Get the result of a thread's latest run, as after a person's decision or a call that "
        f"timed out. It waits up to {RESULT_WAIT_SECONDS} seconds for a run that is at work."
    ),
    input_schema=GetResultArguments.model_json_schema(),
    output_schema=RunResult.model_json_schema(),
    annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
)

Reply = types.CallToolResult | types.InputRequiredResult


def create_server(
    get_threads: Callable[[], Awaitable["UserThreads"]], where: Callable[["Result"], str]
) -> Server[Any]:
    """`where` gives the link or the command with which a person goes on with a thread."""

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[ASK, GET_RESULT])

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> Reply:
        try:
            arguments = _read_arguments(params)
            async with reporting(context.session) as progress:
                threads = replace(await get_threads(), via="mcp")
                call = _ToolCall(context, threads, where, progress)
                if isinstance(arguments, GetResultArguments):
                    return await call.get_result(arguments.thread)
                return await call.ask(arguments, params)
        except JournalError:  # Its text names the journal's address.
            return error_result("The journal cannot be used just now. Try get_result later.")
        except ThinkactError as error:
            return error_result(str(error))

    return Server(
        "thinkact", version=version("thinkact"), on_list_tools=list_tools, on_call_tool=call_tool
    )


def _read_arguments(params: types.CallToolRequestParams) -> AskArguments | GetResultArguments:
    if params.name not in (ASK.name, GET_RESULT.name):
        raise SetupError(f"There is no tool {params.name!r}. Use ask or get_result.")
    # Some models fill in null for an argument that they leave out.
    given = {name: value for name, value in (params.arguments or {}).items() if value is not None}
    try:
        return AskArguments(**given) if params.name == ASK.name else GetResultArguments(**given)
    except ValidationError as error:
        faults = "; ".join(map(_describe_fault, error.errors()[:5]))
        raise SetupError(f"The arguments of {params.name} are wrong. {faults}.") from None


def _describe_fault(fault: ErrorDetails) -> str:
    is_bad_id = fault["type"] == "string_pattern_mismatch"
    return f"{fault['loc'][0]}: {_THREAD_ID_RULE if is_bad_id else fault['msg']}"


@dataclass
class _ToolCall:
    """It only watches a run, which a worker does. So cancelling it leaves the run going."""

    context: ServerRequestContext[Any]
    threads: "UserThreads"
    where: Callable[["Result"], str]
    progress: Progress

    async def ask(self, arguments: AskArguments, params: types.CallToolRequestParams) -> Reply:
        if params.request_state is None:
            state = elicitation.State(thread=await asyncio.to_thread(self._start, arguments))
        else:  # The same call again, now with the person's answers.
            state = elicitation.State.parse(params.request_state)
        session, thread, answers = self.context.session, state.thread, params.input_responses or {}
        decide = partial(elicitation.apply_answers, self.threads, thread)
        while True:
            # A person who has put a question off is not asked again.
            may_ask = await asyncio.to_thread(decide, answers) if answers or state.rounds else True
            result = await self._follow(thread)
            forms = elicitation.forms_for(result, session, self.threads) if may_ask else {}
            if not forms or state.rounds >= elicitation.MAX_ROUNDS:
                return self._reply(result)
            state.rounds += 1
            if not session.can_send_request:
                return types.InputRequiredResult(
                    input_requests=dict(forms), request_state=state.model_dump_json()
                )
            answers = await elicitation.ask_now(self.context, forms)

    async def get_result(self, thread: str) -> Reply:
        thread = thread or await asyncio.to_thread(self._latest_thread)
        with suppress(TimeoutError):
            async with asyncio.timeout(RESULT_WAIT_SECONDS):
                return self._reply(await self._follow(thread))
        return self._reply((await asyncio.to_thread(self.threads.get, thread)).result)

    def _start(self, arguments: AskArguments) -> str:
        thread = arguments.thread or None
        # A second run would give both callers its answer, and may be a retry of the first.
        if thread and (state := self.threads.find(thread)) and state.result.status == "running":
            raise Conflict(f"The thread {thread!r} is still at work. Use get_result first.")
        # It rejects no waiting call: on a paused thread, the message is queued.
        return self.threads.start(thread, [{"role": "user", "content": arguments.task}], rejects=())

    def _latest_thread(self) -> str:
        found, _ = self.threads.search(1)
        if not found:
            raise NotFound("There is no thread yet. Start one with ask.")
        return str(found[0]["thread"])

    async def _follow(self, thread: str) -> "Result":
        """Wait until the thread stops running, and report each call on the way."""
        result = (await asyncio.to_thread(self.threads.get, thread)).result
        if result.status != "running":
            return result
        await self.progress.report(f"Working on the thread {thread}.")
        async for event in self.threads.follow(thread, after=str(len(result.messages))):
            result = event.result
            if event.kind == "message" and (calls := event.data.get("calls")):
                tools = ", ".join(dict.fromkeys(call["tool"] for call in calls))
                await self.progress.report(f"Calling {tools} on the thread {thread}.")
        if result.status == "running":
            raise NotFound(f"The thread {thread!r} was deleted.")
        return replace(result, thread=thread)  # As its user names it.

    def _reply(self, result: "Result") -> types.CallToolResult:
        return tool_result(result, self.where(result), bool(self.threads.approvers))
