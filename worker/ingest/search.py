"""Finds studies in a source, and which of their series are worth fetching."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta

from pydicom import uid

from dicom_io import MANUFACTURER
from dicom_io.network.archive import Archive, nothing
from dicom_io.network.dimse import RETRIEVED_CLASSES
from dicom_io.network.send import Rejected
from dicom_io.reading.header import Header
from dicom_io.reading.kinds import why_not_cine

STUDY_FIELDS = (
    *("StudyInstanceUID", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "AccessionNumber"),
    *("StudyDate", "StudyDescription", "ModalitiesInStudy", "NumberOfStudyRelatedInstances"),
)
SERIES_FIELDS = (
    *("SeriesInstanceUID", "Modality", "SeriesDescription", "BodyPartExamined"),
    "NumberOfSeriesRelatedInstances",
)
PLAIN_FIELDS = ("SOPInstanceUID", "SOPClassUID")
IMAGE_FIELDS = (
    *PLAIN_FIELDS,
    *("ImageType", "ScanningSequence", "ScanOptions", "InversionTime", "CardiacNumberOfImages"),
)
MAX_KEY_CHARACTERS = 64
NOTES = "KO"
"""The modality of rejection notes."""
_CARDIAC = re.compile(r"(?<![a-z])(cine|card|heart|cmr|sax|short.?axis)", re.IGNORECASE)
_UID = re.compile(r"[0-9A-Za-z][0-9A-Za-z._-]{0,63}")
"""Looser than the standard, as real ones are, but safe in a URL's path and as a matching key."""


def is_plain(value: str) -> bool:
    """Whether it matches only itself. An empty key, or one with a wildcard, matches many."""
    return 0 < len(value) <= MAX_KEY_CHARACTERS and value.isprintable() and not {*value} & {*"*?\\"}


@dataclass(frozen=True, kw_only=True)
class Query:
    study_uid: str | None = None
    accession: str | None = None
    patient_id: str | None = None
    days: tuple[date, date] | None = None
    """The first and the last."""

    @property
    def exact(self) -> dict[str, str]:
        given = {
            "StudyInstanceUID": self.study_uid,
            "AccessionNumber": self.accession,
            "PatientID": self.patient_id,
        }
        return {keyword: value for keyword, value in given.items() if value is not None}

    @property
    def words(self) -> str:
        """For the audit log, so they name no patient."""
        kinds = {
            "a study UID": self.study_uid,
            "an accession number": self.accession,
            "a patient id": self.patient_id,
        }
        days = ["the days {} to {}".format(*self.days)] if self.days else []
        return ", ".join([kind for kind, value in kinds.items() if value] + days)

    @property
    def names_a_study(self) -> bool:
        return bool(self.study_uid or self.accession)

    @property
    def match(self) -> dict[str, str]:
        dates = {"StudyDate": "{:%Y%m%d}-{:%Y%m%d}".format(*self.days)} if self.days else {}
        return self.exact | dates | ({} if self.names_a_study else {"ModalitiesInStudy": "MR"})

    def fits(self, study: Header) -> bool:
        """Archives ignore keys, fold case, and read some characters as wildcards or lists."""
        # As text, because anonymisers leave dates such as 20120000.
        day = re.sub(r"\D", "", study.text("StudyDate"))
        in_range = not self.days or f"{self.days[0]:%Y%m%d}" <= day <= f"{self.days[1]:%Y%m%d}"
        return in_range and all(study.text(key) == value for key, value in self.exact.items())


@dataclass(frozen=True, kw_only=True)
class ListedStudy:
    uid: str
    patient_id: str
    issuer: str
    birth_date: str
    accession: str
    day: date | None
    description: str
    instances: str
    """As the archive counts them; empty if it does not."""


@dataclass(frozen=True, kw_only=True)
class ListedSeries:
    uid: str
    sop_uids: frozenset[str]
    """Those that are of use."""
    exact: bool
    """The archive listed its instances, and as many as it counts."""
    count: float | None
    is_note: bool
    cardiac: bool
    """Something says that it is a cine of the heart."""


def _studies(archive: Archive, query: Query) -> list[Header]:
    """An archive may refuse a query with many matches, so a span of days is then halved."""
    try:
        return [*map(Header, archive.find("STUDY", query.match, STUDY_FIELDS))]
    except Rejected:
        if not query.days or query.days[0] == query.days[1]:
            raise
    archive.find("STUDY", nothing(), ())  # or it refuses every query
    first, last = query.days
    middle = first + (last - first) // 2
    halves = (first, middle), (middle + timedelta(days=1), last)
    return [study for days in halves for study in _studies(archive, replace(query, days=days))]


def find_studies(
    archive: Archive, query: Query, description: re.Pattern[str] | None = None
) -> list[ListedStudy]:
    """Oldest first. `description` narrows a search that names no single study."""
    found = {}
    for header in filter(query.fits, _studies(archive, query)):
        birth = header.day("PatientBirthDate")
        study = ListedStudy(
            uid=header.text("StudyInstanceUID"),
            patient_id=header.text("PatientID"),
            issuer=header.text("IssuerOfPatientID"),
            birth_date=birth.isoformat().replace("-", "") if birth else "",
            accession=header.text("AccessionNumber"),
            day=header.day("StudyDate"),
            description=header.text("StudyDescription"),
            instances=header.text("NumberOfStudyRelatedInstances"),
        )
        is_mr = "MR" in (header.text("ModalitiesInStudy") or "MR")
        wanted = is_mr and (description is None or description.search(study.description))
        if _UID.fullmatch(study.uid) and (query.names_a_study or wanted):
            found[study.uid] = study
    return sorted(found.values(), key=lambda study: (study.day or date.min, study.uid))


def _images(archive: Archive, series: Mapping[str, str]) -> list[Header]:
    """Some archives refuse keys that they do not index, and some the whole level."""
    for fields in (IMAGE_FIELDS, PLAIN_FIELDS):
        try:
            return [*map(Header, archive.find("IMAGE", series, fields))]
        except Rejected:
            continue
    return []


def _is_of_use(image: Header) -> bool:
    return image.uid("SOPClassUID") in ("", *RETRIEVED_CLASSES)


def _may_be_cine(image: Header) -> bool:
    """By the rule that selects the images. Each frame of a multi-frame object has its own say."""
    single_frame = image.uid("SOPClassUID") == uid.MRImageStorage
    return not (single_frame and why_not_cine(image))


def list_series(archive: Archive, study: ListedStudy) -> list[ListedSeries]:
    """Those that may be cines, with any rejection notes. Empty if none may be a cine."""
    listed, place = [], {"StudyInstanceUID": study.uid}
    for header in map(Header, archive.find("SERIES", place, SERIES_FIELDS)):
        series_uid, modality, name = map(header.text, SERIES_FIELDS[:3])
        is_own = name.startswith(f"{MANUFACTURER} ")
        if modality not in ("", "MR", NOTES) or is_own or not _UID.fullmatch(series_uid):
            continue
        images = _images(archive, place | {"SeriesInstanceUID": series_uid})
        count = header.number("NumberOfSeriesRelatedInstances")
        uids = {image.uid("SOPInstanceUID") for image in images}
        exact = bool(uids) and "" not in uids and count in (None, len(uids))
        useful = [*filter(_is_of_use, images)]
        if exact and not any(map(_may_be_cine, useful)):
            continue
        words = f"{study.description} {name} {header.text('BodyPartExamined')}"
        gated = any((image.number("CardiacNumberOfImages") or 0) > 1 for image in useful)
        listed.append(
            ListedSeries(
                uid=series_uid,
                sop_uids=frozenset({image.uid("SOPInstanceUID") for image in useful} - {""}),
                exact=exact,
                count=count,
                is_note=modality == NOTES,
                cardiac=gated or bool(_CARDIAC.search(words)),
            )
        )
    has_images = not all(series.is_note for series in listed)
    return sorted(listed, key=lambda series: series.uid) if has_images else []
