"""`MemoryMiddleware`: a user's memories in the system prompt, and the tools that change them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langgraph.runtime import Runtime, get_runtime

from thinkact import flow
from thinkact.context import current_user, with_context
from thinkact.errors import SetupError
from thinkact.flow import Flow
from thinkact.memory.memories import Memories
from thinkact.memory.recall import quoted, recall
from thinkact.memory.tools import memory_tools
from thinkact.metadata import MEMORIES
from thinkact.middleware.base import CallModel, Request, Response, reply_in
from thinkact.prompts import load_prompts


class MemoryMiddleware(AgentMiddleware[Any, Any]):
    """Memory across threads, in the agent's `store`. It adds the tools `remember` and `forget`.

    `user` takes LangGraph's runtime, and names the user whose memories a run has. By default that
    is `current_user()`. All runs with no user share one set of memories.
    """

    def __init__(self, user: Callable[[Runtime[Any]], str | None] | None = None) -> None:
        self._user = user or (lambda _: current_user())
        self.tools = memory_tools(lambda: self._memories(get_runtime()))

    def wrap_model_call(self, request: Request, handler: Any) -> Any:
        return flow.run(self._model_call(request, partial(flow.call, handler)))

    async def awrap_model_call(self, request: Request, handler: Any) -> Any:
        return await flow.arun(self._model_call(request, partial(flow.call, handler)))

    def _model_call(self, request: Request, call_next: CallModel) -> Flow[Response]:
        """The run's first reply keeps the memories, so that its prompt never changes."""
        # Not `request.messages`, in which a pattern may have reworded the request.
        thread: Sequence[BaseMessage] = request.state["messages"]
        texts = kept = _shown_in_this_run(thread)
        if texts is None:
            known = yield from flow.offload(self._memories(request.runtime).newest_first)
            requests = [str(m.text) for m in thread if isinstance(m, HumanMessage)]
            texts = yield from flow.offload(recall, [memory.text for memory in known], requests)
        if texts:
            request = request.override(system_message=_with_memories(request.system_message, texts))
        with with_context(memories=texts):
            response = yield from call_next(request)
        if kept is None and (reply := reply_in(response)):
            MEMORIES.set(reply, texts)
        return response

    def _memories(self, runtime: Runtime[Any]) -> Memories:
        if runtime.store is None:
            raise SetupError("MemoryMiddleware needs a store. Pass store=journal to create_agent.")
        return Memories(runtime.store, self._user(runtime))


def _shown_in_this_run(thread: Sequence[BaseMessage]) -> list[str] | None:
    for message in reversed(thread):
        if isinstance(message, HumanMessage):
            break
        if (texts := MEMORIES.get(message)) is not None:
            return texts
    return None


def _with_memories(system: SystemMessage | None, texts: list[str]) -> SystemMessage:
    """They come last, so that what stands before them stays in a provider's cache."""
    section = load_prompts("memory")["memories"].format(quoted="\n".join(map(quoted, texts)))
    if system is None:
        return SystemMessage(section)
    if isinstance(system.content, str):
        return system.model_copy(update={"content": f"{system.content}\n\n{section}"})
    block = {"type": "text", "text": f"\n\n{section}"}
    return system.model_copy(update={"content": [*system.content, block]})
