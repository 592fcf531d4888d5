"""The tools `remember` and `forget`."""

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool, ToolException

from thinkact.memory.memories import Memories, Memory, MemoryRefused, NoSuchMemory, checked_text
from thinkact.memory.recall import quoted
from thinkact.resources import works_on
from thinkact.tool_calls.declaration import tool
from thinkact.tool_calls.edit_check import EditCheck
from thinkact.words import index_terms, key_terms, normalize, relevance

_SUGGESTIONS = 5


def memory_tools(own_memories: Callable[[], Memories]) -> list[BaseTool]:
    """`own_memories` gives those of the run's user, whom the model cannot choose."""

    @works_on(EditCheck(_check_edit))
    @tool(effect="write")
    def remember(text: str) -> str:
        """Keep one short fact or preference for the user's later conversations.

        Use it when the user asks you to remember something, and keep to their own words.
        """
        try:
            return f"Remembered: {own_memories().add(text).text}"
        except MemoryRefused as error:
            raise ToolException(str(error)) from None

    @tool(effect="write")
    def forget(text: str) -> str:
        """Delete one memory, when the user asks you to or corrects it. Give that memory's text."""
        memories = own_memories()
        memory = _named_by(text, memories.newest_first())
        try:
            memories.delete(memory.id)
        except NoSuchMemory as error:
            raise ToolException(str(error)) from None
        return f"Forgotten: {memory.text}"

    made = [remember, forget]
    for made_tool in made:
        # The guided loop and the policy of `approve="auto"` know the two by this.
        made_tool.metadata = {**(made_tool.metadata or {}), "memory": made_tool.name}
    return made


def _check_edit(arguments: dict[str, Any]) -> None:
    try:
        checked_text(arguments["text"])
    except MemoryRefused as error:
        raise ToolException(str(error)) from None


def _named_by(text: str, known: list[Memory]) -> Memory:
    """The memory with this text or id, or else the only one that has all of its words."""
    plain, terms = normalize(text), set(key_terms(text))
    for memory in known:
        if plain in (normalize(memory.text), memory.id):
            return memory
    found = [memory for memory in known if terms and terms.issubset(index_terms(memory.text))]
    if len(found) == 1:
        return found[0]
    texts = [memory.text for memory in found or known]
    ranked = sorted(zip(relevance(text, texts), texts, strict=True), reverse=True)
    nearest = [quoted(near) for score, near in ranked[:_SUGGESTIONS] if score]
    problem = "several memories have" if found else "no memory has"
    advice = ["Give the whole text, if it is one of these:", *nearest] if nearest else []
    raise ToolException("\n".join([f"{problem} those words, so nothing was forgotten.", *advice]))
