"""The application, with the guards that every request passes."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from db.database import Conflict
from worker import __version__
from worker.site import Site
from worker.web import actions, audit, health, login, report, results, reviews, statistics, worklist
from worker.web.access import LoginNeeded
from worker.web.rendering import FOLDER, page

ROUTED = (worklist, audit, statistics, results, report, reviews, actions, health, login)
MAX_BODY_BYTES = 4_000_000
PROBES = ("/healthz", "/readyz", "/metrics")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'; object-src 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def _problem(request: Request, status: int, message: str) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        return page(request, "problem.html", status, message=message)
    return JSONResponse({"detail": message}, status)


def _turned_away(request: Request, site: Site) -> Response | None:
    web = site.settings.web
    if web.tls_proxy and request.url.path not in PROBES and not login.from_proxy(request, web):
        return _problem(request, 403, "Use the address of the proxy.")
    if request.method != "POST":
        return None
    if request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        return _problem(request, 403, "Another site may not post here.")
    if (
        "transfer-encoding" in request.headers
        or int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES
    ):
        return _problem(
            request, 413, f"A request needs a length, of at most {MAX_BODY_BYTES} bytes."
        )
    return None


def make_app(site: Site) -> FastAPI:
    app = FastAPI(title="cinebeat", version=__version__, openapi_url=None)
    app.state.site = site
    for module in ROUTED:
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=FOLDER / "static"))

    @app.middleware("http")
    async def guard(
        request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = _turned_away(request, site) or await proceed(request)
        response.headers.update(HEADERS)
        return response

    @app.exception_handler(LoginNeeded)
    def ask_for_login(request: Request, _: Exception) -> Response:
        if "text/html" in request.headers.get("accept", ""):
            return RedirectResponse(login.page_for(request), 303)
        response = _problem(request, 401, "Log in first, or send a valid token.")
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    @app.exception_handler(Conflict)
    def conflict(request: Request, error: Conflict) -> Response:
        return _problem(request, 409, str(error))

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return _problem(request, error.status_code, error.detail)

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        causes = [
            f"{'.'.join(map(str, e['loc'][1:]))}: {e['msg']}".removeprefix(": Value error, ")
            for e in error.errors()
        ]
        return _problem(request, 422, "; ".join(causes))

    return app
