"""The ReAct paper's search and lookup, over the MediaWiki API."""

import re
from collections.abc import Callable
from itertools import islice
from typing import Annotated, Any, NamedTuple

from langchain_core.tools import BaseTool, ToolException

from thinkact.errors import SetupError
from thinkact.text import one_line
from thinkact.tool_calls.declaration import tool
from thinkact.tools.artifacts import WikipediaArtifact
from thinkact.tools.text_search import (
    Passage,
    clean_query,
    guess_language,
    look_up,
    split_sentences,
)
from thinkact.tools.web.download import TransientError
from thinkact.tools.web.service import TOOL_SECONDS, Service
from thinkact.words import normalize

_OPENING_SENTENCES = 5
_MAX_OPENING_CHARS = 1200
_MAX_SUGGESTIONS = 5
_HEADING = re.compile("^==+ .* ==+$", re.MULTILINE)
_TRANSIENT_ERRORS = ("ratelimited", "maxlag", "cirrussearch-too-busy-error")
# Printable ASCII, without the characters that would end a header's comment.
_CONTACT = re.compile(r"(?=.*(?:@|://|User:))(?!.*[()\\])[ -~]{1,200}")
_CONTACT_HINT = (
    "It limits clients that name no contact. The user can give an email address or a URL "
    "with --contact, or web_tools(contact=...)."
)
_QUERY: dict[str, Any] = {"action": "query", "format": "json", "formatversion": 2}

Language = Annotated[str, "A code such as en."]
Result = tuple[str, WikipediaArtifact]


class _Article(NamedTuple):
    title: str
    text: str
    is_ambiguous: bool


def wikipedia_tools(
    api: str = "https://{language}.wikipedia.org/w/api.php", contact: str | None = None
) -> list[BaseTool]:
    """`search_wikipedia` and `lookup_wikipedia`. `api` may be any MediaWiki with TextExtracts."""
    if contact and not _CONTACT.fullmatch(contact := contact.strip()):
        raise SetupError(
            "The contact must be an email address or a URL, in ASCII and without parentheses."
        )
    hint = "" if contact else _CONTACT_HINT
    service = Service("Wikipedia", forbidden_hint=hint, rate_limit_hint=hint, contact=contact)

    def read(title: str, language: str, excerpt: Callable[[_Article], str]) -> Result:
        language = language.strip().lower() or guess_language(title)
        if not re.fullmatch("[a-z]{2,3}(-[a-z]{2,9}){0,2}|simple", language):
            raise ToolException("give the language as a code such as en, ru or zh.")
        found = _find(service, api.replace("{language}", language), clean_query(title, "a title"))
        artifact = WikipediaArtifact(kind="thinkact.wikipedia", title=None, language=language)
        if isinstance(found, str):
            return found, artifact
        return excerpt(found), artifact | {"title": found.title}

    @tool(effect="read", timeout=TOOL_SECONDS, response_format="content_and_artifact")
    def search_wikipedia(title: str, language: Language = "") -> Result:
        """Read the start of the Wikipedia article on a person, place or thing."""
        return read(title, language, _opening)

    @tool(effect="read", timeout=TOOL_SECONDS, response_format="content_and_artifact")
    def lookup_wikipedia(
        title: str, keyword: str, page: int = 1, language: Language = ""
    ) -> Result:
        """List the sentences of a Wikipedia article that hold a keyword."""
        return read(title, language, lambda article: _sentences_with(keyword, article, page))

    return [search_wikipedia, lookup_wikipedia]


def _opening(article: _Article) -> str:
    opening = "".join(islice(split_sentences(article.text), _OPENING_SENTENCES))
    return f"[{article.title}] {one_line(opening, _MAX_OPENING_CHARS)}"


def _sentences_with(keyword: str, article: _Article, page: int) -> str:
    text, _ = look_up(keyword, [Passage(article.title, None, article.text)], page)
    return text or f"{keyword!r} is not in {article.title}."


def _find(service: Service, url: str, title: str) -> _Article | str:
    """Return the article, or else a text that suggests other titles to the model."""
    article = _get_article(service, url, title)
    if article and not article.is_ambiguous:
        return article
    params = {"list": "search", "srsearch": title, "srlimit": _MAX_SUGGESTIONS + 1, "srprop": ""}
    similar = service.get_json(url, _QUERY | params, _parse_titles)
    # Titles are case-sensitive after their first letter.
    same = [other for other in similar if normalize(other) == normalize(title)]
    if same and not article:
        article = _get_article(service, url, same[0])
        if article and not article.is_ambiguous:
            return article
    lead = f"{title!r} has several meanings." if article else f"No article is titled {title!r}."
    others = [repr(other) for other in similar if other not in same][:_MAX_SUGGESTIONS]
    return f"{lead} Similar: {', '.join(others)}." if others else f"{lead} Try other words."


def _get_article(service: Service, url: str, title: str) -> _Article | None:
    params = {
        "titles": title.replace("|", " "),  # A bar would ask for two articles.
        "prop": "extracts|pageprops",
        "ppprop": "disambiguation",
        "explaintext": 1,
        "redirects": 1,
        "converttitles": 1,
    }
    return service.get_json(url, _QUERY | params, _parse_article)


def _query_result(answer: dict[str, Any]) -> Any:
    """Return the answer's result or raise its error, which MediaWiki reports under HTTP 200."""
    if error := answer.get("error"):
        error_type = TransientError if error["code"] in _TRANSIENT_ERRORS else ToolException
        raise error_type(one_line(error["info"], 200))
    return answer.get("query", {})


def _parse_article(answer: dict[str, Any]) -> _Article | None:
    for page in _query_result(answer).get("pages", ()):
        if "extract" in page:
            # Each line is a paragraph or an item, and so ends a sentence.
            text = re.sub("\n+", "\n\n", _HEADING.sub("", page["extract"])).strip()
            return _Article(page["title"], text, "disambiguation" in page.get("pageprops", ()))
    return None


def _parse_titles(answer: dict[str, Any]) -> list[str]:
    return [hit["title"] for hit in _query_result(answer)["search"]]
