"""The pattern `act`."""

from dataclasses import dataclass, replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest

from thinkact.effects.graph import Graph
from thinkact.patterns.parts import Parts, Pattern


@dataclass(frozen=True)
class Act(Pattern):
    """Tools without thoughts: the ReAct paper's Act."""

    name = "act"

    def build(self, parts: Parts) -> Graph:
        return replace(parts, middleware=[*parts.middleware, _NoThoughts()]).loop()


class _NoThoughts(AgentMiddleware[Any, Any]):
    """Each protocol has its own way to leave them out."""

    def wrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Any:
        settings = {**request.model_settings, "with_thoughts": False}
        return handler(request.override(model_settings=settings))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Any) -> Any:
        return await self.wrap_model_call(request, handler)
