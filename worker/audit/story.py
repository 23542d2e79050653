"""A study's history as a person reads it: what was done, what left, and who looked."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from db.audit.log import TOPICS
from db.audit.queries import Row
from pipeline.measurements import MEASUREMENTS, PATTERNS, SEGMENT_NAMES
from pipeline.types import Result
from worker.audit import changes
from worker.audit.views import ONE_VISIT
from worker.audit.wording import sentence
from worker.report.result import from_json


@dataclass(frozen=True, kw_only=True)
class Entry:
    event: Row
    text: str
    notes: list[str] = field(default_factory=list)
    """What a correction changed or a reviewer wrote."""
    effect: list[str] = field(default_factory=list)
    compared: tuple[int, int] | None = None
    """A correction's result, and the one that it corrects."""


@dataclass(frozen=True, kw_only=True)
class Visitor:
    name: str
    views: int
    listings: int
    first: datetime
    last: datetime


@dataclass(frozen=True, kw_only=True)
class Story:
    steps: list[Entry]
    exports: list[Entry]
    visitors: list[Visitor]


def _signed(review: Row, prediction: Row) -> Iterator[str]:
    if review["accepted"] and (label := review["label"]):
        suggested = prediction["label"] or "none"
        yield f"Signed as {PATTERNS[label]} ({label}); suggested: {suggested}."
    if review["impression"]:
        yield f"Impression: {review['impression']}"
    if review["wall_motion"]:
        scores = zip(SEGMENT_NAMES, review["wall_motion"], strict=True)
        scored = [f"{name} {score}" for name, score in scores if score not in (None, "normal")]
        normal = changes.counted(review["wall_motion"].count("normal"), "segment")
        yield f"Wall motion: {'; '.join([*scored, f'{normal} normal'])}."
    if review["comment"]:
        yield f"Comment: {review['comment']}"


def decision(review: Row, prediction: Row) -> list[str]:
    """Who made it and when, and what they wrote."""
    verb = "Accepted" if review["accepted"] else "Dismissed" if review["dismissal"] else "Rejected"
    who = f"{verb} by {review['reviewer']}, {review['created_at']:%Y-%m-%d %H:%M} UTC."
    return [who, *_signed(review, prediction)]


def last_decision(prediction: Row) -> list[str]:
    return decision(prediction["reviews"][-1], prediction) if prediction["reviews"] else []


def _outcome(result: Result) -> str:
    if result.refusal:
        return result.refusal.message
    ef = MEASUREMENTS["lv_ef_percent"]
    value = result.values[ef.key]
    return "LV EF not given." if value is None else f"LV EF {ef.text(value)} %."


class _Teller:
    def __init__(self, history: Row) -> None:
        self._predictions = {each["id"]: each for each in history["predictions"]}
        self._results = {n: from_json(each["result"]) for n, each in self._predictions.items()}

    def entry(self, event: Row) -> Entry:
        kind, text = event["kind"], sentence(event)
        prediction = self._predictions.get(event["details"].get("prediction"))
        if prediction is None:
            return Entry(event=event, text=text)
        number, result = prediction["id"], self._results[prediction["id"]]
        text = text.replace(
            f"result {number}", f"revision {prediction['revision']} (result {number})", 1
        )
        if kind == "corrected":
            base = self._results[prediction["corrects"]]
            return Entry(
                event=event,
                text=text,
                notes=list(changes.what_changed(prediction["changes"], base)),
                effect=list(changes.effect(base, result)),
                compared=(number, prediction["corrects"]),
            )
        notes = [_outcome(result)] if kind in ("analysed", "refused") else []
        for review in prediction["reviews"]:
            if kind == "reviewed" and review["id"] == event["details"].get("review"):
                notes += _signed(review, prediction)
        return Entry(event=event, text=text, notes=notes)


def _visits(events: list[Row]) -> Iterator[Row]:
    """The first release also logged each file that a page fetched."""
    latest: dict[str, datetime] = {}
    for view in (event for event in events if event["kind"] == "viewed"):
        earlier, latest[view["actor"]] = latest.get(view["actor"], datetime.min), view["at"]
        if "file" not in view["details"] or view["at"] - earlier >= ONE_VISIT:
            yield view


def _visitors(history: Row) -> Iterator[Visitor]:
    listings = {each["actor"]: each for each in history["listings"]}
    views = list(_visits(history["events"]))
    for name in sorted({*listings, *(view["actor"] for view in views)}):
        own, listed = [view["at"] for view in views if view["actor"] == name], listings.get(name)
        times = [*own, *((listed["first"], listed["last"]) if listed else ())]
        yield Visitor(
            name=name,
            views=len(own),
            listings=listed["count"] if listed else 0,
            first=min(times),
            last=max(times),
        )


def story(history: Row) -> Story:
    """Views are counted by person, so that no number of them crowds out anything else."""
    teller = _Teller(history)
    entries = [teller.entry(event) for event in history["events"] if event["kind"] != "viewed"]
    return Story(
        steps=[entry for entry in entries if entry.event["kind"] not in TOPICS["exports"]],
        exports=[entry for entry in entries if entry.event["kind"] in TOPICS["exports"]],
        visitors=list(_visitors(history)),
    )
