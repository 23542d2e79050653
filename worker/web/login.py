"""Logging in and out."""

import ipaddress
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from db import chain, users
from db.tables import User
from worker.settings.web import Web
from worker.web.access import COOKIE, Anyone, CurrentSite
from worker.web.passwords import password_matches
from worker.web.rendering import page

router = APIRouter(include_in_schema=False)

Text = Annotated[str, Form(max_length=1000, pattern=r"^[^\x00]*$")]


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
def login_page(request: Request) -> Response:
    return page(request, "login.html", problem=None)


@router.post("/login")
def log_in(request: Request, site: CurrentSite, name: Text, password: Text) -> Response:
    web = site.settings.web
    with site.database.write() as session:
        attempts = users.count_attempt(session, name, _address(request, web))
        user = session.get(User, name)
    if attempts is None:
        minutes = users.LOCK_OUT // timedelta(minutes=1)
        problem = f"Too many failed logins. Try again in {minutes} minutes."
        return page(request, "login.html", 429, problem=problem)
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
        return page(request, "login.html", 401, problem="The name or the password is wrong.")
    response = RedirectResponse("/", 303)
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
