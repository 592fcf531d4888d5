"""Signing in to the page, and out."""

import asyncio
import re
from urllib.parse import parse_qs, quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from thinkact.server.users import COOKIE, SESSION_SECONDS, start_session
from thinkact.views.render import render

router = APIRouter(include_in_schema=False)
# A browser reads "//host" and "/\host" as another site, and skips tabs and line breaks on the way.
_OWN_PAGE = re.compile(r"/(?![/\\]|log(in|out)\b)[^\x00-\x1f\\]*")


def login_url(request: Request) -> str:
    """The address of the sign-in form, which then leads back to the page that was asked for."""
    if request.method != "GET":
        return "/login"
    query = request.scope["query_string"].decode("latin-1")
    return "/login?to=" + quote(quote(request.scope["path"]) + (f"?{query}" if query else ""))


def _own_page(to: str) -> str:
    return to if _OWN_PAGE.fullmatch(to) else "/"


@router.get("/login")
def login_form(request: Request, to: str = "") -> Response:
    if not request.app.state.users:
        return RedirectResponse(_own_page(to), 303)
    return HTMLResponse(render("login", is_wrong=False))


@router.post("/login")
async def login(request: Request, to: str = "") -> Response:
    form = parse_qs((await request.body()).decode(errors="replace"))
    state, key = request.app.state, form.get("key", [""])[0].strip()
    token = await asyncio.to_thread(start_session, state.threads.journal.sessions, state.users, key)
    if token is None:
        return HTMLResponse(render("login", is_wrong=True), 401)
    await asyncio.to_thread(_end_session, request)
    response = RedirectResponse(_own_page(to), 303)
    is_tls = request.url.scheme == "https"
    response.set_cookie(COOKIE, token, SESSION_SECONDS, secure=is_tls, httponly=True)
    return response


@router.post("/logout")
def logout(request: Request) -> Response:
    _end_session(request)
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response


def _end_session(request: Request) -> None:
    if token := request.cookies.get(COOKIE):
        request.app.state.threads.journal.sessions.remove(token)
