"""Logging in and out."""

import ipaddress
import re
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from db import users
from db.users.attempts import LOCK_OUT_MINUTES
from worker.settings.web import Web
from worker.site import Site
from worker.web import authentication
from worker.web.access import AWAY, COOKIE, Anyone, CurrentSite
from worker.web.authentication import Denial, Denied
from worker.web.rendering import page

router = APIRouter(include_in_schema=False)

Text = Annotated[str, Form(max_length=1000, pattern=r"^[^\x00]*$")]
Target = Annotated[str, Query(alias="next")]
OWN_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")
"""Browsers read `//` and a backslash as the start of another host, and skip tabs and newlines."""
WRONG = 401, "The name or the password is wrong."
ANSWERS = {
    Denial.LOCKED_OUT: (429, f"Too many failed logins. Try again in {LOCK_OUT_MINUTES} minutes."),
    Denial.DIRECTORY_AWAY: (503, AWAY),
    Denial.NO_ROLE: (403, "The directory gives you no role here. Ask your PACS administrator."),
    Denial.NAME_TAKEN: (403, "A local account has your name. Ask your PACS administrator."),
}


def page_for(request: Request) -> str:
    """The login page that leads back to this request, or to the page that a form was on."""
    path, query = quote(request.scope["path"]), request.scope["query_string"].decode("latin-1")
    if request.method == "GET":
        return _login_url(f"{path}?{query}" if query else path)
    with_form = re.match(r"/results/\d+|/admin", path)
    return _login_url(with_form[0] if with_form else "/")


def _own(target: str) -> str:
    return target if OWN_PATH.fullmatch(target) else "/"


def _login_url(target: str) -> str:
    return "/login" if _own(target) == "/" else f"/login?{urlencode({'next': target}, safe='/')}"


def _form(
    request: Request, site: Site, target: str, status: int = 200, problem: str = "", name: str = ""
) -> Response:
    values = {"action": _login_url(target), "directory": bool(site.settings.web.directory)}
    return page(request, "login.html", status, problem=problem, typed=name, **values)


def from_proxy(request: Request, web: Web) -> bool:
    return bool(
        web.tls_proxy
        and request.client
        and ipaddress.ip_address(request.client.host) in web.tls_proxy
    )


def _address(request: Request, web: Web) -> str:
    if from_proxy(request, web):
        return request.headers.get("x-forwarded-for", "").rpartition(",")[2].strip()[:64]
    return request.client.host if request.client else ""


@router.get("/login")
def login_page(request: Request, site: CurrentSite, target: Target = "/") -> Response:
    return _form(request, site, target)


@router.post("/login")
def log_in(
    request: Request, site: CurrentSite, name: Text = "", password: Text = "", target: Target = "/"
) -> Response:
    web = site.settings.web
    try:
        token = authentication.log_in(site, name.strip(), password, _address(request, web))
    except Denied as denied:
        return _form(request, site, target, *ANSWERS.get(denied.denial, WRONG), name=name)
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
