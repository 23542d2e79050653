"""A page's filters, kept as they were typed if they make no search."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import ValidationError

from worker.web.filters import Form, Search


@dataclass(frozen=True)
class Typed[F: Form]:
    by: F
    """With any `problems`, it is only fit to fill the form again."""
    problems: list[str]


def _sentence(error: Any) -> str:
    message = error["msg"].removeprefix("Value error, ").removesuffix(".")
    if not error["loc"]:
        return f"{message[0].upper()}{message[1:]}."
    return f"{error['loc'][0].replace('_', ' ').capitalize()}: {message}."


def typed[F: Form](form: type[F], request: Request) -> Typed[F]:
    query = request.query_params
    values: dict[str, Any] = {**query, "range": query.getlist("range")}
    try:
        return Typed(form.model_validate(values), [])
    except ValidationError as error:
        fields = {name: value for name, value in values.items() if name in form.model_fields}
        return Typed(form.model_construct(**fields), list(map(_sentence, error.errors())))


def _search(request: Request) -> Typed[Search]:
    return typed(Search, request)


TypedSearch = Annotated[Typed[Search], Depends(_search)]
