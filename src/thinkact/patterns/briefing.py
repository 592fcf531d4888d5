"""Passing the system prompt's addresses to the agents that a step calls, which never see it."""

from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, SystemMessage

from thinkact import flow
from thinkact.effects.declare import is_agent
from thinkact.flow import Flow
from thinkact.protocols.addresses import ADDRESSES, given_addresses


def briefed(request: ModelRequest[Any], response: ModelResponse[Any]) -> ModelResponse[Any]:
    agents = {getattr(each, "name", "") for each in request.tools if is_agent(each)}
    for step in response.result:
        if isinstance(step, AIMessage) and any(call["name"] in agents for call in step.tool_calls):
            prompt = [request.system_message, *request.messages]
            if addresses := given_addresses([m for m in prompt if isinstance(m, SystemMessage)]):
                step.response_metadata[ADDRESSES] = addresses
    return response


class Briefing(AgentMiddleware[Any, Any]):
    @property
    def name(self) -> str:
        return "thinkact.briefing"

    def wrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Any:
        return flow.run(_step(request, handler))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Any:
        return await flow.arun(_step(request, handler))


def _step(request: ModelRequest[Any], handler: Any) -> Flow[ModelResponse[Any]]:
    return briefed(request, (yield from flow.call(handler, request)))
