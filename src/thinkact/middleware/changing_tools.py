"""Keeping up to date the descriptions of tools whose data changes, such as a folder's tables."""

from thinkact import flow
from thinkact.flow import Flow
from thinkact.middleware.base import CallModel, Middleware, Request, Response
from thinkact.tool_calls.changing_tool import ChangingTool


class RefreshDescriptions(Middleware):
    def model_call(self, request: Request, call_next: CallModel) -> Flow[Response]:
        for tool in request.tools:
            if isinstance(tool, ChangingTool):
                yield from flow.offload(tool.refresh)
        return (yield from call_next(request))
