"""`fetch_page`: the main text of a public page."""

import io
import re
import warnings

import httpx2
from langchain_core.tools import ToolException

from thinkact.text import one_line, without_secrets
from thinkact.tool_calls.declaration import tool
from thinkact.tools.artifacts import PageArtifact
from thinkact.tools.extract import Unreadable, decode_html, html_text, plain_text
from thinkact.tools.formats.read import format_of, read_pages
from thinkact.tools.paging import read_page
from thinkact.tools.web.download import TIMEOUT_SECONDS, download, parse_http_url
from thinkact.tools.web.ssrf import PublicOnlyTransport

_BARE_HOST = re.compile(r"[\w.-]+(?::\d+)?(?:[/?#]|$)")
_HTML_START = re.compile(rb"\s*<(?:!doctype html|html)", re.IGNORECASE)

# Importing trafilatura prints this, about a downloader of its own that is not used here.
warnings.filterwarnings("ignore", "SOCKS support in urllib3")


@tool(
    effect="read",
    destinations=["url"],
    timeout=3 * TIMEOUT_SECONDS,
    response_format="content_and_artifact",
)
def fetch_page(url: str, page: int = 1) -> tuple[str, PageArtifact]:
    """Read the text of a web page."""
    url = url.strip().strip("<>")
    if not (address := parse_http_url(f"https://{url}" if _BARE_HOST.match(url) else url)):
        raise ToolException(f"{one_line(url, 100)!r} is not an http:// or https:// address.")
    response, body = download(address, PublicOnlyTransport())
    if not response.is_success:
        raise ToolException(f"the page answered HTTP {response.status_code}. Try another.")
    try:
        text, has_more = read_page(io.StringIO(_main_text(response, body)), page)
    except Unreadable as error:
        raise ToolException(f"the page {error}.") from None
    source = without_secrets(str(address.copy_with(userinfo=b"")))
    return text or "The page has no text. It may need JavaScript.", PageArtifact(
        kind="thinkact.page", url=source, final_host=response.url.host, has_more=has_more
    )


def _main_text(response: httpx2.Response, body: bytes) -> str:
    if kind := format_of(body):
        return "\n\n".join(read_pages(body, kind))
    content_type = response.headers.get("Content-Type", "").lower()
    if "html" not in content_type and not _HTML_START.match(body):
        return plain_text(body, response.charset_encoding).strip()
    import trafilatura

    html = decode_html(body, response.charset_encoding)
    return trafilatura.extract(html, include_comments=False) or html_text(html)
