"""The FastAPI application: its routes and its middleware."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from langgraph.pregel import Pregel
from starlette.exceptions import HTTPException

from thinkact.errors import SetupError, ThinkactError
from thinkact.graph import Graph
from thinkact.runs.downloads import Downloads
from thinkact.runs.user_threads import UserThreads
from thinkact.server import (
    ag_ui,
    completions,
    downloads,
    history_pages,
    inbox,
    memories,
    pages,
    rest,
    signing_in,
    uploads,
)
from thinkact.server.errors import handle_error
from thinkact.server.mcp import route as mcp_route
from thinkact.server.responses import Json
from thinkact.server.security import SecurityMiddleware
from thinkact.server.users import Users


def create_app(threads: UserThreads, users: Users, settings: Mapping[str, Any] | None) -> FastAPI:
    if threads.approvers:
        _refuse_breakpoints(threads.agent)
    app = FastAPI(
        title="thinkact",
        version=version("thinkact"),
        docs_url=None,  # This page and the next load their scripts from the network.
        redoc_url=None,
        default_response_class=Json,
    )
    app.state.users, app.state.threads = users, threads
    app.state.edges = threads.agent.get_graph().edges
    app.state.downloads = Downloads.of(threads.agent, settings)
    app.state.exports = downloads.ExportQueue()
    for module in (rest, ag_ui, completions, pages, history_pages, inbox, signing_in, uploads):
        app.include_router(module.router)
    app.include_router(inbox.api_router)
    app.include_router(mcp_route.router)
    app.include_router(memories.router)
    app.include_router(memories.api_router)
    app.include_router(downloads.listing_router, prefix="/api")
    app.include_router(downloads.router, prefix="/api")
    app.include_router(downloads.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("thinkact.views", "static")]))
    for error_class in (ThinkactError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_class, handle_error)
    app.add_middleware(SecurityMiddleware, has_keys=bool(users))
    return app


def _refuse_breakpoints(agent: Graph) -> None:
    """A static breakpoint asks no question, so its user could resume past it unapproved."""
    for graph in (agent, *(subgraph for _, subgraph in agent.get_subgraphs(recurse=True))):
        if isinstance(graph, Pregel) and (
            graph.interrupt_before_nodes or graph.interrupt_after_nodes
        ):
            raise SetupError(
                "--approver cannot guard this graph's interrupt_before or interrupt_after, since "
                "they ask nobody. Pause with interrupt() or HumanInTheLoopMiddleware instead."
            )
