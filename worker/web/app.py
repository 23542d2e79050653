"""The application, with the guards that every request passes."""

from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from db.audit.statistics import Ledger
from worker import __version__
from worker.site import Site
from worker.web import (
    actions,
    admin,
    admin_actions,
    audit,
    health,
    log,
    login,
    problems,
    report,
    results,
    reviews,
    statistics,
    worklist,
)
from worker.web.rendering import FOLDER, STATIC

ROUTED = (
    worklist,
    audit,
    log,
    statistics,
    results,
    report,
    reviews,
    actions,
    admin,
    admin_actions,
    health,
    login,
)
MAX_BODY_BYTES = 4_000_000
PROBES = ("/healthz", "/readyz", "/metrics")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'; object-src 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def _turned_away(request: Request, site: Site) -> Response | None:
    web = site.settings.web
    if web.tls_proxy and request.url.path not in PROBES and not login.from_proxy(request, web):
        return problems.answer(request, 403, "Use the address of the proxy.")
    if request.method != "POST":
        return None
    if request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        return problems.answer(request, 403, "Another site may not post here.")
    if (
        "transfer-encoding" in request.headers
        or int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES
    ):
        return problems.answer(
            request, 413, f"A request needs a length, of at most {MAX_BODY_BYTES} bytes."
        )
    return None


def make_app(site: Site) -> FastAPI:
    app = FastAPI(title="cinebeat", version=__version__, openapi_url=None)
    app.state.site = site
    app.state.ledger = Ledger(site.database)
    for module in ROUTED:
        app.include_router(module.router)
    for path in (STATIC, "/static"):
        app.mount(path, StaticFiles(directory=FOLDER / "static"))

    @app.middleware("http")
    async def guard(
        request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = _turned_away(request, site) or await proceed(request)
        response.headers.update(HEADERS)
        if request.url.path.startswith(f"{STATIC}/") and response.status_code in (200, 304):
            response.headers["Cache-Control"] = "max-age=31536000, immutable"
        return response

    for kind, handler in problems.HANDLERS.items():
        app.add_exception_handler(kind, handler)

    @app.exception_handler(Exception)
    def crashed(request: Request, error: Exception) -> Response:
        """Starlette calls this from outside the guard, and then has the error logged."""
        response = problems.crashed(request, error)
        response.headers.update(HEADERS)
        return response

    return app
