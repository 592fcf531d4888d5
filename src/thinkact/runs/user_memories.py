"""The memories of one user of a server."""

from thinkact.compat import tools_of
from thinkact.graph import Graph
from thinkact.memory.memories import Memories
from thinkact.runs.user_threads import UserThreads


def memories_of(threads: UserThreads) -> Memories:
    """They are in the agent's store, which is the journal's unless it brought its own."""
    return Memories(threads.agent.store or threads.journal.store, threads.user)


def has_memory(agent: Graph) -> bool:
    """Whether the agent can remember or forget."""
    return any("memory" in (tool.metadata or {}) for tool in tools_of(agent).values())


def shows_memories(threads: UserThreads) -> bool:
    """Whether the page links to the user's memories."""
    return has_memory(threads.agent) or memories_of(threads).has_any()
