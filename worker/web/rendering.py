"""Jinja, with everything escaped."""

import hashlib
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pipeline import measurements
from worker.report import table, wording

FOLDER = Path(__file__).parent
_contents = (path.read_bytes() for path in sorted(FOLDER.glob("static/**/*.*")))
STATIC = f"/static/{hashlib.sha256(b''.join(_contents)).hexdigest()[:16]}"
"""The static files again, at an address that changes with them, so that a browser may keep them."""

_templates = Environment(
    loader=FileSystemLoader(FOLDER / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals["static"] = STATIC
_templates.globals["table"] = measurements
_templates.globals["ventricles"] = table
_templates.globals["phrases"] = wording
_templates.filters["colour"] = lambda colour: f"#{bytes(colour).hex()}"
_templates.filters["person"] = lambda name: name.replace("^", " ")
_templates.filters["day"] = lambda text: f"{text[:4]}-{text[4:6]}-{text[6:]}" if text else ""
_templates.filters["moment"] = lambda moment: f"{moment:%Y-%m-%d %H:%M}"
_templates.filters["utc"] = lambda moment: f"{moment:%Y-%m-%dT%H:%M:%S}Z"


def page(request: Request, name: str, status_code: int = 200, **values: Any) -> HTMLResponse:
    login = getattr(request.state, "login", None)
    text = _templates.get_template(name).render(request=request, login=login, **values)
    return HTMLResponse(text, status_code)
