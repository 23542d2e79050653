"""What a request gets when it cannot be done: a page for a browser, and JSON for a program."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from db.database import Conflict
from worker.web import login
from worker.web.access import LoginNeeded
from worker.web.rendering import page

HEADINGS = {
    403: "That is not allowed",
    404: "There is nothing here",
    409: "Something has changed",
    500: "cinebeat has failed",
    503: "cinebeat is not available",
}
NO_PAGE = "No page has this address."


def _from_browser(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def _study_page(request: Request) -> str | None:
    """The page that a request about a study came from."""
    number = request.path_params.get("job_id", "")
    return f"/results/{number}" if number.isdecimal() else None


def answer(request: Request, status: int, message: str) -> Response:
    if not _from_browser(request):
        return JSONResponse({"detail": message}, status)
    study = _study_page(request)
    return page(
        request,
        "problem.html",
        status,
        heading=HEADINGS.get(status, "That could not be done"),
        message=message,
        study=None if study == request.url.path else study,
    )


def _ask_for_login(request: Request, _: LoginNeeded) -> Response:
    if not _from_browser(request):
        response = answer(request, 401, "Log in first, or send a valid token.")
        response.headers["WWW-Authenticate"] = "Bearer"
        return response
    return RedirectResponse(login.page_for(request), 303)


def _conflict(request: Request, error: Conflict) -> Response:
    return answer(request, 409, str(error))


def _refused(request: Request, error: HTTPException) -> Response:
    unrouted = error.detail in (HTTPStatus.NOT_FOUND.phrase, HTTPStatus.METHOD_NOT_ALLOWED.phrase)
    response = answer(request, error.status_code, NO_PAGE if unrouted else error.detail)
    response.headers.update(error.headers or {})
    return response


def _invalid(request: Request, error: RequestValidationError) -> Response:
    if _from_browser(request) and any(e["loc"][0] == "path" for e in error.errors()):
        return page(
            request, "problem.html", 404, heading=HEADINGS[404], message=NO_PAGE, study=None
        )
    causes = [
        f"{'.'.join(map(str, e['loc'][1:]))}: {e['msg']}".removeprefix(": Value error, ")
        for e in error.errors()
    ]
    return answer(request, 422, "; ".join(causes))


def crashed(request: Request, error: Exception) -> Response:
    """The error's own text may name a patient or a password, so only the log has its cause."""
    if isinstance(error, OperationalError):
        return answer(request, 503, "The database does not answer. Try again in a minute.")
    return answer(request, 500, "Try again. If it fails again, the server's log has the cause.")


HANDLERS: dict[type[Exception], Callable[[Request, Any], Response]] = {
    LoginNeeded: _ask_for_login,
    Conflict: _conflict,
    HTTPException: _refused,
    RequestValidationError: _invalid,
}
