"""What stands on every page and at the top of the first: who, which study, and who has signed."""

import textwrap
from datetime import date
from typing import Any

from dicom_io.writing.edition import Edition
from pipeline.measurements import DISCLAIMER
from pipeline.types import Subject
from worker.report.particulars import Particulars

UNKNOWN = "not recorded"
SEXES = {"M": "male", "F": "female"}
MOST_CHARACTERS = 200
"""Of one header value. DICOM allows a name 64 in each of three scripts."""


def person(name: str) -> str:
    scripts = (" ".join(script.replace("^", " ").split()) for script in name.split("="))
    return " / ".join(filter(None, scripts))


def _day(text: str) -> str:
    return str(date.fromisoformat(text)) if text else ""


def _cut(text: str, length: int = MOST_CHARACTERS) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _breakable(text: str) -> str:
    """A word that is wider than its column would run over the next."""
    return " ".join("\N{ZERO WIDTH SPACE}".join(textwrap.wrap(word, 34)) for word in text.split())


def _listed(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def signature(edition: Edition) -> str:
    if review := edition.review:
        action = "Signed electronically" if review.accepted else "Withdrawn"
        return f"{action} by {person(review.reviewer)} on {review.at:%Y-%m-%d at %H:%M %Z}."
    if edition.corrected:
        return "Not signed. This is an algorithm's output, with corrections that nobody has signed."
    return "Not signed. This is an algorithm's output, which no reader has reviewed."


def amendment(edition: Edition) -> str:
    """For a referrer who may hold an earlier report."""
    if edition.revision == 1:
        return ""
    how = ", with a reviewer's corrections" if edition.corrected else ""
    return f"This is revision {edition.revision}{how}. It replaces any earlier one of this study."


def _body(subject: Subject) -> dict[str, str]:
    years = subject.age_years
    age = f"age {UNKNOWN}"
    if years is not None:
        age = f"{int(years)} years" if years >= 2 else f"{int(12 * years)} months"
    sex = SEXES.get(subject.sex or "", "sex not given")
    size = _listed(
        subject.height_cm and f"{subject.height_cm:.0f} cm",
        subject.weight_kg and f"{subject.weight_kg:.4g} kg",
    )
    return {
        "Sex, age": f"{sex}, {age}" if subject.sex or years is not None else "",
        "Body size": size,
    }


def frame(
    about: Particulars,
    edition: Edition,
    organisation: str,
    *,
    body: bool = True,
    stamp: str | None = None,
) -> dict[str, Any]:
    identity = about.identity
    patient: dict[str, str] = {}
    study: dict[str, str] = {}
    running = []
    if identity:
        issuer = identity.issuer and f" ({identity.issuer})"
        patient = {
            "Patient": person(identity.patient_name),
            "ID": identity.patient_id and identity.patient_id + issuer,
            "Born": _day(identity.birth_date),
        }
        study = {
            "Study": _listed(_day(identity.study_date), about.description),
            "Accession": identity.accession,
            "Referrer": person(about.referrer),
        }
        named = {"": patient["Patient"], "ID ": identity.patient_id, "born ": patient["Born"]}
        named["study "] = _day(identity.study_date)
        running = [label + _cut(text, 64) for label, text in named.items() if text]
    if body:
        patient |= _body(about.subject)
        study["Scanner"] = about.scanner
    return {
        "organisation": organisation,
        "particulars": [
            [[name, _breakable(_cut(text)) or UNKNOWN] for name, text in column.items()]
            for column in (patient, study)
        ],
        "patient": running or ["No patient is named"],
        "stamp": stamp,
        "signed": edition.review is not None,
        "state": {"reviewed": "Signed", "withdrawn": "Withdrawn"}.get(
            edition.state, "Not reviewed"
        ),
        "footer": f"{DISCLAIMER}. cinebeat {edition.software}, model {edition.model[:12]}, "
        f"revision {edition.revision}.",
    }
