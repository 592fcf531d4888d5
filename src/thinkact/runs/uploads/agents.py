"""The agent that runs a thread: the shared one, or one of its own if the thread has uploads.

Tools, their descriptions and their caches belong to one agent, so no thread sees another's files.
"""

import asyncio
import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import convert_to_messages
from langchain_core.tools import BaseTool

from thinkact import flow
from thinkact.attachments import Block
from thinkact.flow import Flow
from thinkact.graph import Graph
from thinkact.journal.saver import Journal
from thinkact.journal.uploads import Upload
from thinkact.runs.settings import Settings

if TYPE_CHECKING:
    from thinkact.runs.uploads.cache import AgentCache


@dataclass
class Recipe:
    """How an agent was made from settings, so that it can be made again with other tools."""

    settings: Settings
    model: BaseChatModel
    tools: Sequence[BaseTool]
    assemble: Callable[[list[BaseTool]], Graph]
    cache: "AgentCache | None" = None


_recipes: WeakKeyDictionary[Graph, Recipe] = WeakKeyDictionary()
_mutex = threading.Lock()


def agent_from(recipe: Recipe) -> Graph:
    """Make the agent that threads without uploads share."""
    agent = recipe.assemble([*recipe.tools])
    _recipes[agent] = recipe
    return agent


def recipe_of(agent: Graph) -> Recipe | None:
    """None for the user's own graph."""
    return _recipes.get(agent)


def agent_for(agent: Graph, journal: Journal, thread: str) -> Graph:
    """The thread's agent. The first call after an upload reads the files, which can take long."""
    return _with_files(agent, journal, journal.uploads.of(thread))


def with_uploads(
    agent: Graph, journal: Journal, thread: str, graph_input: Any
) -> Flow[tuple[Graph, Any]]:
    """The thread's agent, and its input with the images that have waited for a message."""
    if not (uploads := (yield from flow.offload(partial(journal.uploads.of, thread)))):
        return agent, graph_input

    def prepare() -> tuple[Graph, Any]:
        own = _with_files(agent, journal, uploads)
        return own, _with_attachments(graph_input, journal, thread, uploads)

    # In a thread of its own, since a worker has only a few for the journal.
    return (
        yield from flow.wait(prepare, lambda: asyncio.wrap_future(flow.in_daemon_thread(prepare)))
    )


def block_for(journal: Journal, upload: Upload) -> Block:
    from thinkact.runs.attaching import block_of  # Slow to import.

    return block_of(journal.uploads.read(upload), upload.name)


def forget_deleted_files(agent: Graph) -> None:
    """Remove this process's copies at once. Other processes do so within seconds."""
    if (recipe := recipe_of(agent)) and recipe.cache:
        recipe.cache.sweep()


def _with_files(agent: Graph, journal: Journal, uploads: Sequence[Upload]) -> Graph:
    files = [upload for upload in uploads if upload.kind in ("data", "document")]
    if not (files and (recipe := recipe_of(agent))):
        return agent
    from thinkact.runs.uploads.cache import AgentCache  # Slow to import.

    tools, settings, assemble = recipe.tools, recipe.settings, recipe.assemble
    with _mutex:
        recipe.cache = recipe.cache or AgentCache(
            journal.uploads, lambda copies: assemble(copies.added_to(tools, settings))
        )
    return recipe.cache.get(files)


def _with_attachments(
    graph_input: Any, journal: Journal, thread: str, uploads: Sequence[Upload]
) -> Any:
    if not (isinstance(graph_input, dict) and graph_input.get("messages")):
        return graph_input
    *earlier, last = graph_input["messages"]
    [message] = convert_to_messages([last])
    message_id = message.id or uuid.uuid4().hex
    # An attempt that was killed may have marked them, and not have stored the message.
    files = [file for file in uploads if file.waits_for_message or file.message == message_id]
    if not files:
        return graph_input
    own = message.content
    blocks = [{"type": "text", "text": own}] if isinstance(own, str) else own
    content = [*blocks, *(block_for(journal, file) for file in files)]
    journal.uploads.mark_sent(thread, files, message_id)
    message = message.model_copy(update={"id": message_id, "content": content})
    return {**graph_input, "messages": [*earlier, message]}
