"""Which result stands. `judge` alone decides what becomes current and what is sent.

It is pure: a study's `History` and one new fact go in, and a `Verdict` comes out. Its rules are
in docs/development.md.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from db.database import Conflict
from db.queue.requests import Analyse, Live
from db.states import ReviewState

NO_CINE = "no_cine"
"""The refusal of a study that is not cardiac: nobody waits for it."""
MAIN_VALUES = (
    "lv_edv_ml",
    "lv_esv_ml",
    "lv_ef_percent",
    "lv_mass_g",
    "rv_edv_ml",
    "rv_ef_percent",
)


@dataclass(frozen=True, kw_only=True)
class Method:
    """What, besides the input, determines a result."""

    model: str
    software: str
    settings: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Revision:
    """A prediction. A corrected one has the fingerprint and the method of the one it corrects."""

    id: int
    fingerprint: str
    identity: Mapping[str, str] | None
    method: Method
    refusal_code: str | None = None
    corrected: bool = False
    review_state: ReviewState = ReviewState.UNREVIEWED
    main_values: frozenset[str] = frozenset()
    moved: bool = False
    """Its images have since arrived under another patient."""
    expired: bool = False
    """Some of its images are no longer kept."""
    images_rejected: bool = False
    """It is a result, and the PACS has since taken some of its images out of use."""

    @property
    def untouched(self) -> bool:
        return not self.corrected and self.review_state is ReviewState.UNREVIEWED


@dataclass(frozen=True, kw_only=True)
class History:
    revisions: tuple[Revision, ...] = ()
    current: Revision | None = None
    proposed: Revision | None = None
    """It waits beside the current one, for a reviewer."""
    latest_review: int = 0
    decision: int | None = None
    """The review in force. Dismissing a proposed revision leaves it as it is."""
    unmeasured: bool = False
    """Images have arrived that no job has finished with."""
    correcting: bool = False
    reporting: bool = False
    """A decision's report is still to be written."""
    last_posted: Revision | None = None
    """The one whose objects a destination got last, or is about to get."""
    current_is_posted: bool = False
    exposed: bool = False
    """A destination may hold objects that no withdrawal has followed."""
    hold: bool = False
    """The site sends no result before it is accepted."""

    @property
    def open(self) -> tuple[Revision, ...]:
        """Those that a reviewer can act on."""
        return tuple(filter(None, (self.current, self.proposed)))

    def revision(self, prediction_id: int) -> Revision:
        return next(revision for revision in self.revisions if revision.id == prediction_id)


@dataclass(frozen=True, kw_only=True)
class Measured:
    new: Revision
    request: Analyse
    overtaken: bool = False
    """More images arrived after its job was made, so another job follows."""


@dataclass(frozen=True, kw_only=True)
class CorrectionAsked:
    base: Revision
    seen_review: int | None


@dataclass(frozen=True, kw_only=True)
class Corrected:
    base: Revision
    seen_state: str
    refused: bool


@dataclass(frozen=True, kw_only=True)
class Decided:
    on: Revision
    accepted: bool
    seen_review: int | None
    confirm_missing_values: bool = False


@dataclass(frozen=True, kw_only=True)
class Reported:
    """A decision's report has been written or, with no `review`, a refusal's."""

    on: Revision
    review: int | None


@dataclass(frozen=True, kw_only=True)
class ResendAsked:
    of: Revision


@dataclass(frozen=True, kw_only=True)
class Moved:
    revision: Revision


Fact = Measured | CorrectionAsked | Corrected | Decided | Reported | ResendAsked | Moved


class Place(Enum):
    """Where the fact puts its revision."""

    UNCHANGED = auto()
    """One that is new is not stored."""
    CURRENT = auto()
    PROPOSED = auto()
    SUPERSEDED = auto()


class Cancel(Enum):
    """Which of the study's unsent objects are no longer to go."""

    NOTHING = auto()
    ALL_BUT_WITHDRAWAL = auto()
    ALL = auto()


class Send(Enum):
    """Which of the revision's objects go."""

    NOTHING = auto()
    MISSING = auto()
    """Those that a destination does not have yet."""
    REPORT = auto()
    """Its withdrawal, or the report of its refusal."""
    ALL = auto()


@dataclass(frozen=True)
class Verdict:
    place: Place = Place.UNCHANGED
    cancel: Cancel = Cancel.NOTHING
    send: Send = Send.NOTHING
    retires_proposed: bool = False


def judge(history: History, fact: Fact) -> Verdict:
    """Raises `Conflict`, with the reason, if a person asks for what the rules forbid."""
    match fact:
        case Measured():
            return _measured(history, fact)
        case CorrectionAsked():
            _check_seen(history, fact.base, fact.seen_review)
            _check_usable(fact.base)
            return Verdict()
        case Corrected():
            return _corrected(history, fact)
        case Decided():
            return _decided(history, fact)
        case Reported():
            return _reported(history, fact)
        case ResendAsked():
            return _resend(history, fact.of)
        case Moved():
            is_current = fact.revision == history.current
            return Verdict(cancel=Cancel.ALL_BUT_WITHDRAWAL if is_current else Cancel.NOTHING)


def _measured(history: History, fact: Measured) -> Verdict:
    new, old, request = fact.new, history.current, fact.request
    if _lacks_images(history, new):
        known = any(new.fingerprint == other.fingerprint for other in history.revisions)
        return Verdict(Place.UNCHANGED if known else Place.SUPERSEDED)
    has_human_work = history.decision or history.correcting or (old and old.corrected)
    if old and has_human_work and not request.replace_reviewed:
        return _beside(history, fact)
    delivers = request.deliver and not new.moved and (new.refusal_code or not history.hold)
    if old and _repeats(old, fact):
        if delivers and _is_owed(history, old, request):
            return Verdict(cancel=Cancel.ALL, send=Send.MISSING)
        return Verdict()
    if fact.overtaken:
        return Verdict(Place.SUPERSEDED)
    send = Send.MISSING if delivers and not new.refusal_code else Send.NOTHING
    # Unless this takes its place in the PACS, what a person or a live study was owed still goes.
    replaces = send is Send.MISSING or (request.deliver and not history.decision)
    cancel = Cancel.ALL if replaces else Cancel.NOTHING
    return Verdict(Place.CURRENT, cancel, send, retires_proposed=True)


def _lacks_images(history: History, new: Revision) -> bool:
    """Whether this is a refusal that says only that earlier images are gone."""
    if new.refusal_code == NO_CINE:
        return any(other.refusal_code != NO_CINE for other in history.open)
    expired = any(other.expired and not other.refusal_code for other in history.open)
    return bool(new.refusal_code) and expired


def _same_input(one: Revision, other: Revision) -> bool:
    return (one.fingerprint, one.identity) == (other.fingerprint, other.identity)


def _repeats(old: Revision, fact: Measured) -> bool:
    """Only a re-analysis, or the retry of a refusal, asks what another method would say."""
    new = fact.new
    if old.expired or old.images_rejected or not _same_input(old, new):
        return False
    return old.method == new.method or (isinstance(fact.request, Live) and not old.refusal_code)


def _is_owed(history: History, old: Revision, request: Analyse) -> bool:
    """A stray image must not deliver a re-analysis that was run without delivery."""
    posted = history.last_posted
    if not old.untouched or old.moved or history.current_is_posted:
        return False
    answered = posted and posted != old and _same_input(posted, old)
    return not (answered and isinstance(request, Live))


def _beside(history: History, fact: Measured) -> Verdict:
    """What the machine may do in a study that a person has worked on: nothing that is sent.

    A proposal that nobody has touched follows the input, so it never offers what the PACS has
    since corrected.
    """
    new, proposed = fact.new, history.proposed
    outdated = bool(proposed and proposed.untouched and not _same_input(proposed, new))
    standing = [other for other in history.open if not (outdated and other == proposed)]
    usable = (other for other in history.revisions if not other.images_rejected)
    same = [other for other in usable if other.fingerprint == new.fingerprint]
    if not any(other in standing or not other.untouched for other in same):
        place = Place.SUPERSEDED if fact.overtaken else Place.PROPOSED
        return Verdict(place, retires_proposed=not fact.overtaken)
    known = isinstance(fact.request, Live) or any(other.method == new.method for other in same)
    return Verdict(Place.UNCHANGED if known else Place.SUPERSEDED, retires_proposed=outdated)


def _corrected(history: History, fact: Corrected) -> Verdict:
    """A correction is sent once it is accepted."""
    base = fact.base
    as_seen = base in history.open and base.review_state == fact.seen_state and not base.moved
    if not as_seen or (fact.refused and not base.refusal_code):
        return Verdict(Place.SUPERSEDED)
    if base == history.proposed:
        return Verdict(Place.PROPOSED, retires_proposed=True)
    return Verdict(Place.CURRENT, Cancel.NOTHING if history.decision else Cancel.ALL)


def _check_seen(history: History, revision: Revision, seen_review: int | None) -> None:
    if revision not in history.open:
        raise Conflict("A newer result has replaced this one. Open it, and decide again.")
    if history.latest_review > (seen_review or 0):
        raise Conflict(
            f"Someone has reviewed this meanwhile (decision {history.latest_review}), and you have "
            "not seen that."
        )
    if history.correcting:
        raise Conflict("A correction of this result is being computed. Reload in a moment.")


def _check_usable(revision: Revision) -> None:
    if revision.moved:
        raise Conflict(
            "These images have moved to another patient, so this result can only be withdrawn."
        )
    if revision.images_rejected:
        raise Conflict(
            "The PACS has rejected images of this result, so it can only be withdrawn or replaced."
        )
    if revision.expired:
        raise Conflict("This result's images have expired. Have the PACS send the study again.")


def missing_values(history: History, revision: Revision) -> list[str]:
    """What a reviewer is asked about before accepting: all of them, or those that the PACS has."""
    posted = history.last_posted
    shown = posted.main_values if posted and history.exposed else frozenset()
    wanted = shown if revision.main_values else MAIN_VALUES
    return [key for key in MAIN_VALUES if key in wanted and key not in revision.main_values]


def _decided(history: History, fact: Decided) -> Verdict:
    revision = fact.on
    _check_seen(history, revision, fact.seen_review)
    if fact.accepted:
        _check_acceptable(history, fact)
    elif revision == history.proposed:
        return Verdict(Place.SUPERSEDED)
    return Verdict(Place.CURRENT, Cancel.ALL_BUT_WITHDRAWAL)


def _check_acceptable(history: History, fact: Decided) -> None:
    if fact.on.refusal_code:
        raise Conflict("A refusal has no result to accept.")
    if history.unmeasured:
        raise Conflict(
            "More images have arrived, and may change this result. Wait until they are measured, "
            "or retry their job if it has failed."
        )
    _check_usable(fact.on)
    if (missing := missing_values(history, fact.on)) and not fact.confirm_missing_values:
        raise Conflict(
            f"This result has no {', '.join(missing)}, and its report would replace any that has. "
            "To sign it all the same, confirm the missing values (confirm_missing_values)."
        )


def _reported(history: History, fact: Reported) -> Verdict:
    revision, posted = fact.on, history.last_posted
    if fact.review != history.decision:
        return Verdict()
    if fact.review is None:
        stands = revision == history.current and not (revision.moved or history.unmeasured)
        return Verdict(cancel=Cancel.ALL, send=Send.REPORT) if stands else Verdict()
    if posted and posted.untouched and posted.id > revision.id:
        return Verdict()  # an administrator has had it replaced, in the PACS too
    moved = revision.moved or bool(history.current and history.current.moved)
    if revision.review_state is ReviewState.ACCEPTED:
        void = moved or revision.images_rejected
        return Verdict() if void else Verdict(cancel=Cancel.ALL, send=Send.MISSING)
    needless = moved and not history.exposed
    return Verdict() if needless else Verdict(cancel=Cancel.ALL, send=Send.REPORT)


def _resend(history: History, revision: Revision) -> Verdict:
    name = f"Prediction {revision.id}"
    if revision != history.current:
        raise Conflict(f"{name} is not the current one, so it is not sent.")
    if history.reporting:
        raise Conflict("The reviewer's report is still being written. It is sent when it is ready.")
    if revision.review_state is ReviewState.REJECTED:
        return Verdict(cancel=Cancel.ALL, send=Send.REPORT)
    if revision.moved:
        raise Conflict(f"{name} is not sent, because its images have moved to another patient.")
    if revision.images_rejected:
        raise Conflict(f"{name} is not sent, because the PACS has rejected some of its images.")
    waits = revision.corrected or (history.hold and not revision.refusal_code)
    if waits and revision.review_state is ReviewState.UNREVIEWED:
        raise Conflict(f"{name} is held until a reviewer accepts it.")
    return Verdict(cancel=Cancel.ALL, send=Send.ALL)
