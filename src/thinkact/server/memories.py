"""A user's memories, on the page and over REST."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, Field

from thinkact.memory.memories import MAX_CHARS, NoSuchMemory
from thinkact.runs.errors import NotFound
from thinkact.runs.user_memories import has_memory, memories_of
from thinkact.server.page_frame import render_page
from thinkact.server.responses import Json
from thinkact.server.rest import PROBLEMS
from thinkact.server.schemas import Page
from thinkact.server.security import Threads

api_router = APIRouter(prefix="/api", responses=PROBLEMS)
router = APIRouter(include_in_schema=False)

MemoryId = Annotated[str, Path(max_length=200)]


class MemoryText(BaseModel, extra="forbid"):
    text: str = Field(description=f"At most {MAX_CHARS} characters.")


class Memory(BaseModel):
    id: str
    text: str
    updated: str


@router.get("/memories")
def memories_page(threads: Threads) -> Response:
    found = [memory.as_json() for memory in memories_of(threads).newest_first()]
    is_used = has_memory(threads.agent)
    return render_page(threads, "memories", memories=found, is_used=is_used, max_chars=MAX_CHARS)


@api_router.get("/memories", response_model=Page)
def list_memories(threads: Threads) -> Json:
    """All your memories, newest first."""
    found = memories_of(threads).newest_first()
    return Json({"items": [memory.as_json() for memory in found], "next": None})


@api_router.post("/memories", status_code=201, response_model=Memory)
def add_memory(threads: Threads, body: MemoryText) -> Json:
    """Add a memory. It is safe to send again, since the same text is kept once."""
    return Json(memories_of(threads).add(body.text).as_json(), 201)


@api_router.put("/memories/{memory}", response_model=Memory)
def edit_memory(threads: Threads, memory: MemoryId, body: MemoryText) -> Json:
    with _as_not_found():
        return Json(memories_of(threads).edit(memory, body.text).as_json())


@api_router.delete("/memories/{memory}", status_code=204)
def delete_memory(threads: Threads, memory: MemoryId) -> None:
    with _as_not_found():
        memories_of(threads).delete(memory)


@contextmanager
def _as_not_found() -> Iterator[None]:
    try:
        yield
    except NoSuchMemory as error:
        raise NotFound(str(error)) from None
