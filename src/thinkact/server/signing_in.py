"""Signing in to the page, and out."""

import asyncio
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from thinkact.server.users import COOKIE, SESSION_SECONDS, start_session
from thinkact.views.render import render

router = APIRouter(include_in_schema=False)


@router.get("/login")
def login_form(request: Request) -> Response:
    if not request.app.state.users:
        return RedirectResponse("/", 303)
    return HTMLResponse(render("login", is_wrong=False))


@router.post("/login")
async def login(request: Request, to: str = "") -> Response:
    form = parse_qs((await request.body()).decode(errors="replace"))
    state, key = request.app.state, form.get("key", [""])[0].strip()
    token = await asyncio.to_thread(start_session, state.threads.journal.sessions, state.users, key)
    if token is None:
        return HTMLResponse(render("login", is_wrong=True), 401)
    await asyncio.to_thread(_end_session, request)
    response = RedirectResponse(to if to.startswith(("/threads/", "/inbox")) else "/", 303)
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
