"""One GET, with caps on its size and its whole time."""

from dataclasses import dataclass
from importlib.metadata import version

import anyio
import httpx2
from anyio.from_thread import start_blocking_portal
from langchain_core.tools import ToolException

from thinkact.text import one_line, without_secrets

SECONDS = 20.0
LARGEST_MB = 5
MOST_REDIRECTS = 5


class Unreachable(ToolException):
    """No answer came. Another try may get one."""


@dataclass(frozen=True)
class Download:
    response: httpx2.Response
    body: bytes


def download(url: httpx2.URL, transport: httpx2.AsyncBaseTransport | None = None) -> Download:
    # A blocking client can limit each read only, so a server that trickles would hold it for ever.
    with start_blocking_portal() as portal:
        return portal.call(_download, url, transport)


async def _download(url: httpx2.URL, transport: httpx2.AsyncBaseTransport | None) -> Download:
    headers = {"User-Agent": f"thinkact/{version('thinkact')}"}
    try:
        async with httpx2.AsyncClient(transport=transport, headers=headers, timeout=None) as client:
            with anyio.fail_after(SECONDS):
                return await _follow(client, client.build_request("GET", url))
    except TimeoutError:
        raise Unreachable(f"{url.host} did not answer in full within {SECONDS:g} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
        why = one_line(without_secrets(str(error)), 150) or type(error).__name__
        raise Unreachable(f"cannot reach {url.host} ({why}).") from None


async def _follow(client: httpx2.AsyncClient, request: httpx2.Request) -> Download:
    # Left to follow redirects itself, the client would read each one's body with no cap.
    for _ in range(MOST_REDIRECTS + 1):
        response = await client.send(request, stream=True)
        try:
            if response.next_request is None:
                return Download(response, await _body(response))
            request = response.next_request
        finally:
            await response.aclose()
    raise ToolException(f"the page redirects more than {MOST_REDIRECTS} times.")


async def _body(response: httpx2.Response) -> bytes:
    too_large = ToolException(f"the page is over {LARGEST_MB} MB. Try another.")
    body, limit = bytearray(), LARGEST_MB * 1_000_000
    if int(response.headers.get("Content-Length", 0)) > limit:
        raise too_large
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)
