"""Who is asking, and whether they may."""

import secrets
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from db import users
from worker.site import Site
from worker.web.authentication import recheck
from worker.web.directory import DirectoryAway

COOKIE = "cinebeat_session"
AWAY = "The directory cannot be reached, so only local accounts work. Try again later."


class LoginNeeded(Exception):
    pass


def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


CurrentSite = Annotated[Site, Depends(_site)]


Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _login(request: Request, site: CurrentSite, bearer: Bearer) -> users.Login:
    def find() -> users.Login:
        with site.database.read() as session:
            login = users.find_token(session, bearer.credentials) if bearer else None
            # A proxy may add a bearer token of its own to a browser's requests.
            login = login or users.find_login(session, request.cookies.get(COOKIE, ""))
        if login is None:
            raise LoginNeeded
        return login

    login = find()
    if login.in_directory and _rechecked(site, login.name):
        login = find()
    request.state.login = login
    return login


def _rechecked(site: Site, name: str) -> bool:
    if (directory := site.settings.web.directory) is None:
        raise LoginNeeded
    try:
        return recheck(site, directory, name)
    except DirectoryAway as error:
        raise HTTPException(503, AWAY) from error


Viewer = Annotated[users.Login, Depends(_login)]


class Role:
    """A request needs one of these roles. To change something, a session needs its CSRF token."""

    def __init__(self, *roles: str) -> None:
        self.roles = roles

    async def __call__(self, request: Request, login: Viewer) -> users.Login:
        if login.role not in self.roles:
            raise HTTPException(403, f"This needs the role {' or '.join(self.roles)}.")
        if login.csrf is None or request.method == "GET":
            return login
        token = request.headers.get("x-csrf-token") or (await request.form()).get("csrf")
        if not secrets.compare_digest(str(token).encode(), login.csrf.encode()):
            raise HTTPException(403, "The page is out of date. Reload it and try again.")
        return login


Anyone = Annotated[users.Login, Depends(Role(*users.ROLES))]
Reviewer = Annotated[users.Login, Depends(Role("reviewer"))]
Operator = Annotated[users.Login, Depends(Role("reviewer", "administrator"))]
Administrator = Annotated[users.Login, Depends(Role("administrator"))]
Id = Annotated[int, Path(ge=1, le=2**31 - 1)]
