"""`cinebeat audit replay`: makes a prediction again from what was stored, and compares."""

import math
from collections.abc import Iterator
from typing import Any

from db import chain
from db.database import Conflict
from db.tables import Document, Job, Prediction, Study
from pipeline.networks.model_folder import ModelError, ModelFolder
from worker import steps
from worker.compute import load_models
from worker.jobs.recipe import recipe_of
from worker.report.result import from_json, to_json
from worker.settings.report import Report
from worker.site import Site

NOT_COMPARED = ("timings_s", "series", "provenance")
TOLERANCE = 1e-4
"""For unrounded numbers, whose last bits depend on the processor and the thread count."""

Place = tuple[str | int, ...]


def _unequal(stored: Any, now: Any, place: Place = ()) -> Iterator[tuple[Place, Any, Any]]:
    if isinstance(stored, dict) and isinstance(now, dict):
        for key in dict.fromkeys([*stored, *now]):
            if place or key not in NOT_COMPARED:
                yield from _unequal(stored.get(key), now.get(key), (*place, key))
    elif isinstance(stored, list) and isinstance(now, list) and len(stored) == len(now):
        for index, pair in enumerate(zip(stored, now, strict=True)):
            yield from _unequal(*pair, place=(*place, index))
    elif stored != now and not (
        isinstance(stored, float)
        and isinstance(now, float)
        and math.isclose(stored, now, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    ):
        yield place, stored, now


def _named(place: Place) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)[1:]


def _line(place: Place, stored: Any, now: Any) -> str:
    return f"{_named(place)}: stored {stored!r}, now {now!r}"


def _absent_part(document: Any, place: Place) -> Place | None:
    for depth, step in enumerate(place, 1):
        if isinstance(document, dict) and step not in document:
            return place[:depth]
        document = document[step]
    return None


def differences(document: dict[str, Any], replayed: dict[str, Any]) -> list[str]:
    """What an earlier release did not store at all shares a line, lest it bury the rest."""
    lines, added = [], []
    for place, stored, now in _unequal(to_json(from_json(document)), replayed):
        if part := _absent_part(document, place):
            added.append(_named(part))
        else:
            lines.append(_line(place, stored, now))
    if added:
        lines.append(f"Not stored, but given now: {', '.join(dict.fromkeys(added))}")
    return lines


def replay(site: Site, prediction_id: int, actor: str) -> tuple[list[str], list[str]]:
    """How the results differ, and how the software or device does. `Conflict` if it cannot run."""
    with site.database.read() as session:
        prediction = session.get(Prediction, prediction_id)
        if prediction is None:
            raise Conflict(f"There is no prediction {prediction_id}.")
        if session.get_one(Study, prediction.study_id).erased:
            raise Conflict("The images of this prediction have been erased.")
        document = session.get_one(Document, prediction_id)
        recipe = recipe_of(session, session.get_one(Job, prediction_id))
    needed = [*recipe.inputs, *filter(None, [recipe.base_overlays])]
    if problems := [f"{sha} {problem}" for sha in needed if (problem := site.store.problem(sha))]:
        raise Conflict(f"{len(problems)} input file(s) cannot be used: {'; '.join(problems[:5])}.")
    try:
        folder = ModelFolder(site.store.model_path(prediction.model))
        folder.verify()
    except ModelError as error:
        raise Conflict(f"Model {prediction.model} is missing or damaged: {error}") from error
    models, report = load_models(site.settings, folder), Report(**document.settings)
    reading = recipe.read(site.store)
    analysis = steps.analyse(reading, models, report, recipe.correction(reading, site.store))
    result = to_json(steps.write(reading, analysis, models, report)[0])
    found = differences(document.result, result)
    with site.database.write() as session:
        chain.append(
            session,
            "replayed",
            actor,
            prediction.study_id,
            prediction=prediction_id,
            differences=len(found),
        )
    changed = _unequal(document.result["provenance"], result["provenance"], ("provenance",))
    return found, [_line(*each) for each in changed]
