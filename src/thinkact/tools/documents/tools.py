"""`search` and `lookup`, as in the ReAct paper, over the user's own documents."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Annotated

from langchain_core.tools import BaseTool, ToolException

from thinkact.errors import SetupError
from thinkact.resources import works_on
from thinkact.text import counted
from thinkact.tool_calls.declaration import tool
from thinkact.tools.artifacts import PassagesArtifact
from thinkact.tools.documents.index import INDEXING_SECONDS, index_path
from thinkact.tools.documents.indexes import IndexedFolder, Indexes, with_indexes
from thinkact.tools.extras import require_extra
from thinkact.tools.text_search import MAX_QUERY_CHARS, Passage, look_up, query_terms
from thinkact.words import normalize

_MAX_PASSAGES_SHOWN = 3
_MAX_PASSAGES_SCANNED = 2000
_MAX_NAMES = 5

Result = tuple[str, PassagesArtifact]


def document_tools(folder: str | os.PathLike[str]) -> list[BaseTool]:
    """`search` and `lookup` over the text, HTML, PDF, Word and PowerPoint files under `folder`."""
    require_extra("docs", "Searching documents")
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise SetupError(f"{folder} is not a folder. Give the folder that holds the documents.")
    return searching_tools([IndexedFolder(root, index_path(root))])


def searching_tools(folders: Sequence[IndexedFolder], remark: str = "") -> list[BaseTool]:
    """Both tools over several folders. `remark` ends the description of `search`."""

    def query_index(find: Callable[[Indexes], tuple[str, list[Passage]]]) -> Result:
        if not all(folder.root.is_dir() for folder in folders):
            raise ToolException("the folder of documents is gone.")
        return with_indexes(folders, lambda indexes: _result(indexes, *find(indexes)))

    @tool(effect="read", timeout=5 * INDEXING_SECONDS, response_format="content_and_artifact")
    def search(
        query: Annotated[str, "The whole question, with every name and detail in it."],
    ) -> Result:
        """Search the user's documents for the facts that answer a question."""
        return query_index(lambda index: _search(index, query))

    @tool(effect="read", timeout=5 * INDEXING_SECONDS, response_format="content_and_artifact")
    def lookup(
        keyword: str,
        document: Annotated[str, "A name that search gave."] = "",
        page: int = 1,
    ) -> Result:
        """After a search, list a document's sentences that hold a keyword."""
        return query_index(lambda index: _lookup(index, keyword, document, page))

    search.description = f"{search.description} {remark}".strip()
    return list(map(works_on(*folders), [search, lookup]))


def _search(index: Indexes, query: str) -> tuple[str, list[Passage]]:
    readable = [name for name, problem in index.documents().items() if not problem]
    # As in the paper, a title gets the opening of its document.
    openings = [first for name in _titled(query, readable) for first in index.passages_of(name, 1)]
    shown = list(dict.fromkeys(openings + index.ranked(query)))[:_MAX_PASSAGES_SHOWN]
    if shown:
        return "\n\n".join(map(_format, shown)), shown
    if not readable:
        return "The folder has no text, HTML, PDF, Word or PowerPoint document to search.", []
    nearest = get_close_matches(query[:100], readable, _MAX_NAMES, 0.5)
    names = list(dict.fromkeys(nearest + readable))
    return f"Nothing found. Try other words. Documents: {_list_names(names)}.", []


def _lookup(index: Indexes, keyword: str, document: str, page: int) -> tuple[str, list[Passage]]:
    if not document.strip():
        passages = index.passages_with(query_terms(keyword), _MAX_PASSAGES_SCANNED)
        text, shown = look_up(keyword, passages, page)
        text = text or f"No sentence holds {keyword!r}. Try search."
        if len(passages) == _MAX_PASSAGES_SCANNED:
            text += "\n(Too many to count them all. Name a document.)"
        return text, shown
    if name := _resolve_name(document, index.documents()):
        text, shown = look_up(keyword, index.passages_of(name), page)
        return text or f"{keyword!r} is not in {name}.", shown
    text, shown = _search(index, f"{document} {keyword}"[:MAX_QUERY_CHARS])
    return f"There is no document {document[:100]!r}. A search gives:\n\n{text}", shown


def _resolve_name(name: str, documents: dict[str, str | None]) -> str | None:
    """Find the one document that the model means by a name, a title or a citation."""
    uncited = re.sub(r"^\[|(?:, page \d+)?\]?$", "", name.strip()[:1000])
    names = [name] if name in documents else _titled(uncited, documents)
    if not names:
        return None
    if len(names) > 1:
        raise ToolException(f"{uncited!r} could be {_list_names(names)}. Give one of these.")
    if problem := documents[names[0]]:
        raise ToolException(f"{names[0]} {problem}.")
    return names[0]


def _titled(title: str, names: Collection[str]) -> list[str]:
    def plain(text: str) -> str:
        return normalize(re.sub("[-_]", " ", text))

    wanted = plain(title)
    paths = (PurePosixPath(name) for name in names if wanted in plain(name))
    return [str(path) for path in paths if wanted in map(plain, (str(path), path.name, path.stem))]


def _list_names(names: list[str]) -> str:
    listed, more = ", ".join(names[:_MAX_NAMES]), len(names) - _MAX_NAMES
    return f"{listed} and {more:,} more" if more > 0 else listed


def _format(passage: Passage) -> str:
    lines = [" ".join(line.split()) for line in passage.text.splitlines() if line.strip()]
    return f"{passage.citation} " + "\n".join(lines)


def _result(index: Indexes, text: str, shown: list[Passage]) -> Result:
    """Add the artifact, and a note on the documents that were not searched."""
    unread = [f"{name} {problem}" for name, problem in index.documents().items() if problem]
    artifact = PassagesArtifact(
        kind="thinkact.passages",
        sources=[{"document": passage.document, "page": passage.page} for passage in shown],
        not_searched=len(unread) + index.pending,
    )
    if len(unread) > 2:
        unread[2:] = [counted(len(unread) - 2, "other")]
    if index.pending:
        unread.append(f"{counted(index.pending, 'document')} yet to be indexed, so search again")
    return f"{text}\n(Not searched: {'; '.join(unread)}.)" if unread else text, artifact
