"""Heights and weights from a CSV file, as spreadsheets save it, and whose each is."""

import codecs
import csv
import io
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pipeline.types import Subject
from worker.cohort.members import Member

MAX_BYTES = 32 << 20
SEPARATORS = ",;\t|"
HEIGHT = re.compile(
    r"(?:patients?|body|korper)?"
    r"(?:height|ht|stature|size|grosse|groesse|taille|lengte|altura|estatura|altezza|talla)"
    r"(?:in)?(?:cm|m|met(?:er|re)s|inch|inches)?"
)
WEIGHT = re.compile(
    r"(?:(?:patients?|body|korper)?(?:weight|wt|gewicht|poids|peso)|bodymass)"
    r"(?:in)?(?:kg|lbs?|pounds)?"
)
STUDY_HEADINGS = {
    "study_uid": ("studyuid", "studyinstanceuid"),
    "accession": ("accession", "accessionnumber", "accessionno"),
    "path": ("path", "folder", "directory", "file", "filename"),
    "patient": (
        *("patientid", "patientenid", "patid", "idpatient", "idpaciente", "idpaziente", "mrn"),
        *("subjectid", "participantid", "caseid", "studyid", "recordid", "id"),
        *("patient", "paciente", "paziente", "subject", "participant", "case", "study", "name"),
    ),
}
"""Of each kind, the first that the file has is used."""
CM_PER_INCH, KG_PER_POUND = 2.54, 0.45359237
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "?", "."}
NUMBER = re.compile(r"([0-9]+(?:[.,][0-9]*)?)\s*(cm|m|kg)?", re.IGNORECASE)


class SizesError(Exception):
    """The file cannot be used. The message says where, and why."""


class BodySize(NamedTuple):
    height_cm: float | None = None
    weight_kg: float | None = None


@dataclass(frozen=True, kw_only=True)
class SizeRow:
    line: int
    names: Mapping[str, str]
    """By kind of `STUDY_HEADINGS`, what the row calls its study."""
    size: BodySize


@dataclass(frozen=True, kw_only=True)
class _Heading:
    columns: int
    names: Mapping[str, int]
    factors: Mapping[str, tuple[int, float]]
    """For each field of `BodySize` that is given: its column, and what turns that into its unit."""


def _text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise SizesError(f"it is larger than {MAX_BYTES >> 20} MB.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise SizesError("it is a workbook. Save it as CSV.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _factor(word: str) -> float:
    if re.search("(in|inch|inches)$", word):
        return CM_PER_INCH
    return KG_PER_POUND if re.search("(lbs?|pounds)$", word) else 1


def _heading(cells: Sequence[str]) -> _Heading | None:
    words = [re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKD", c.casefold())) for c in cells]
    names = {
        kind: found[0]
        for kind, headings in STUDY_HEADINGS.items()
        if (found := [words.index(heading) for heading in headings if heading in words])
    }
    factors = {}
    for field, pattern in zip(BodySize._fields, (HEIGHT, WEIGHT), strict=True):
        if found := [index for index, word in enumerate(words) if pattern.fullmatch(word)]:
            factors[field] = found[0], _factor(words[found[0]])
    return _Heading(columns=len(cells), names=names, factors=factors) if names and factors else None


def _comparable(name: str) -> str:
    """Spreadsheets drop the zeros that lead a number, and `results.csv` may add an apostrophe."""
    name = name.strip().removeprefix("'").replace("\\", "/").rstrip("/").removeprefix("./")
    return (name.lstrip("0") or "0") if name.isdecimal() else name.casefold()


def _size(cells: Sequence[str], heading: _Heading) -> BodySize:
    values = {}
    for field, (column, factor) in heading.factors.items():
        if (cell := cells[column].strip()).casefold() in MISSING:
            continue
        if not (number := NUMBER.fullmatch(cell)):
            raise ValueError(f"{cell[:40]!r} is not a number")
        if value := float(number[1].replace(",", ".")) * (1 if number[2] else factor):
            in_metres = field == "height_cm" and value < 3
            values[field] = round(100 * value if in_metres else value, 2)
    size = BodySize(**values)
    body = Subject(height_cm=size.height_cm, weight_kg=size.weight_kg, age_years=0)
    if all(size) and body.body_surface_m2 is None:
        raise ValueError(f"{size.height_cm:g} cm with {size.weight_kg:g} kg is not plausible")
    return size


def _row(line: int, cells: list[str], heading: _Heading) -> SizeRow:
    if any(cell.strip() for cell in cells[heading.columns :]):
        raise ValueError("it has more cells than the heading. Put decimal commas in quotes")
    cells += [""] * heading.columns
    names = {k: name for k, at in heading.names.items() if (name := _comparable(cells[at]))}
    return SizeRow(line=line, names=names, size=_size(cells, heading))


def _rows(text: str, separator: str) -> Iterator[SizeRow]:
    """A later line of headings replaces an earlier one, which may have been a title."""
    reader, heading = csv.reader(io.StringIO(text, newline=""), delimiter=separator), None
    try:
        for cells in reader:
            if found := _heading(cells):
                heading = found
            elif heading and any((row := _row(reader.line_num, cells, heading)).size):
                yield row
    except (csv.Error, ValueError) as error:
        raise SizesError(f"line {reader.line_num}: {error}.") from None


def _last_heading(text: str, separator: str) -> int:
    """Its line, or 0. A title can pass for headings under a separator that is not the file's."""
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=separator), 0
    with suppress(csv.Error):  # `_rows` reports it, if this is the file's separator
        for _ in filter(_heading, reader):
            line = reader.line_num
    return line


def read_sizes(path: Path) -> list[SizeRow]:
    text = _text(path)
    separator = max(SEPARATORS, key=lambda each: _last_heading(text, each))
    if rows := list(_rows(text, separator)):
        return rows
    raise SizesError(
        "no line holds the headings, or none below them a size. They are height, weight, and one "
        "of patient_id, path, accession and study_uid."
    )


def _paths_of(member: Member) -> Iterator[str]:
    yield from (str(member.folder), *member.folder.parts, member.path.parent.name)
    for path in (member.path, *member.aliases):
        parts = Path(os.path.abspath(path)).parts
        yield from (str(path), *(str(Path(*parts[start:])) for start in range(len(parts))))
        yield re.sub(r"(_4d)?\.nii(\.gz)?$", "", path.name, flags=re.IGNORECASE)


def _names_of(member: Member) -> Iterator[tuple[str, str]]:
    """Inside a DICOM study's own folder, a number is that of a visit or a series."""
    inner = {path.name for path in member.aliases[1:] if member.identity and path.name.isdecimal()}
    for name in _paths_of(member):
        yield "path", name
        if name not in inner:
            yield "patient", name
    if identity := member.identity:
        yield from (("study_uid", identity.study_uid), ("accession", identity.accession))
        yield "patient", identity.patient_id


def match_sizes(
    rows: Sequence[SizeRow], members: Sequence[Member]
) -> tuple[list[BodySize], list[int]]:
    """A size for each member, and the lines that are nobody's. Doubt about whose is an error."""
    called = defaultdict(set)
    for index, member in enumerate(members):
        for kind, name in _names_of(member):
            called[kind, _comparable(name)].add(index)
    chosen: dict[int, SizeRow] = {}
    unused = []
    for row in rows:
        # Beside a path or a UID, a lab's own code for the patient need not be in the files.
        named = [called[n] for n in row.names.items() if called[n] or n[0] != "patient"]
        meant = sorted(set.intersection(*named)) if named else []
        whose = {
            (m.identity and m.identity.patient_id) or m.path for m in (members[i] for i in meant)
        }
        if len(whose) > 1:
            first, second = (members[index].path for index in (meant[0], meant[-1]))
            raise SizesError(f"line {row.line} fits both {first} and {second}. Add a path column.")
        for index in meant:
            if (earlier := chosen.setdefault(index, row)).size != row.size:
                raise SizesError(
                    f"lines {earlier.line} and {row.line} give {members[index].path} different "
                    "sizes. Remove one, or add a path column."
                )
        unused += [] if meant else [row.line]
    if not chosen:
        raise SizesError("none of its rows gives a size for any of these studies.")
    return [chosen[i].size if i in chosen else BodySize() for i in range(len(members))], unused
