"""Logging in and out."""

import ipaddress
import re
from datetime import timedelta
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from db import chain, users
from db.tables import User
from worker.settings.web import Web
from worker.web.access import COOKIE, Anyone, CurrentSite
from worker.web.passwords import password_matches
from worker.web.rendering import page

router = APIRouter(include_in_schema=False)

Text = Annotated[str, Form(max_length=1000, pattern=r"^[^\x00]*$")]
Target = Annotated[str, Query(alias="next")]
OWN_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")
"""Browsers read `//` and a backslash as the start of another host, and skip tabs and newlines."""


def page_for(request: Request) -> str:
    """The login page that leads back to this request, if it is one that a link can repeat."""
    query = request.scope["query_string"].decode("latin-1")
    target = quote(request.scope["path"]) + (f"?{query}" if query else "")
    return _login_url(target if request.method == "GET" else "/")


def _own(target: str) -> str:
    return target if OWN_PATH.fullmatch(target) else "/"


def _login_url(target: str) -> str:
    return "/login" if _own(target) == "/" else f"/login?{urlencode({'next': target}, safe='/')}"


def _form(request: Request, target: str, status: int = 200, problem: str | None = None) -> Response:
    return page(request, "login.html", status, action=_login_url(target), problem=problem)


def from_proxy(request: Request, web: Web) -> bool:
    return bool(
        web.tls_proxy
        and request.client
        and ipaddress.ip_address(request.client.host) in web.tls_proxy
    )


def _address(request: Request, web: Web) -> str:
    if from_proxy(request, web):
        return request.headers.get("x-forwarded-for", "").rpartition(",")[2].strip()
    return request.client.host if request.client else ""


@router.get("/login")
def login_page(request: Request, target: Target = "/") -> Response:
    return _form(request, target)


@router.post("/login")
def log_in(
    request: Request, site: CurrentSite, name: Text, password: Text, target: Target = "/"
) -> Response:
    web = site.settings.web
    with site.database.write() as session:
        attempts = users.count_attempt(session, name, _address(request, web))
        user = session.get(User, name)
    if attempts is None:
        minutes = users.LOCK_OUT // timedelta(minutes=1)
        problem = f"Too many failed logins. Try again in {minutes} minutes."
        return _form(request, target, 429, problem)
    checked, token = user.password_hash if user else None, None
    matches = password_matches(checked, password)
    with site.database.write() as session:
        if matches and checked:
            duration = timedelta(minutes=web.session_minutes)
            token = users.log_in(session, name, checked, attempts, duration)
        if token is None:
            # What was typed as an unknown name may well be a password.
            chain.append(session, "login_failed", name if user else "unknown")
    if token is None:
        return _form(request, target, 401, "The name or the password is wrong.")
    response = RedirectResponse(_own(target), 303)
    secure = bool(web.tls or web.tls_proxy)
    response.set_cookie(COOKIE, token, httponly=True, samesite="lax", secure=secure)
    return response


@router.post("/logout")
def log_out(request: Request, site: CurrentSite, login: Anyone) -> Response:
    with site.database.write() as session:
        users.log_out(session, request.cookies.get(COOKIE, ""), login.name)
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response
