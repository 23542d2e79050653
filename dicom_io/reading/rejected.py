"""Leaves out the images that a rejection note in their own study lists."""

from dataclasses import replace

from dicom_io.reading.frames import Contents, SourceFile
from dicom_io.reading.rejections import REASONS
from pipeline.types import Refusal


def _study(file: SourceFile) -> tuple[str, str]:
    return file.identity.study_uid, file.identity.patient_id


def without_rejected(contents: Contents) -> tuple[Contents, Refusal | None]:
    """With the refusal to give if the rest are not enough; `None` if nothing was left out."""
    codes = {
        (_study(file), sop_uid): note.code
        for file, note in contents.notes.items()
        for sop_uid in note.sop_uids
    }
    files = dict.fromkeys(frame.instance for frame in contents.frames) if codes else {}
    reasons = {f: REASONS[code] for f in files if (code := codes.get((_study(f), f.sop_uid)))}
    listed = {sop_uid for _, sop_uid in codes}
    left = replace(
        contents,
        frames=[frame for frame in contents.frames if frame.instance not in reasons],
        damaged=[file for file in contents.damaged if file.sop_uid not in listed],
        passed_over=contents.passed_over | {file.series: why for file, why in reasons.items()},
    )
    if not reasons:
        return left, None
    count, why = len({file.sop_uid for file in reasons}), "; ".join(sorted({*reasons.values()}))
    return left, Refusal(
        "images_rejected",
        f"{count} image(s) were {why}, and the rest cannot be measured. "
        "Do not use any earlier cinebeat result in this study.",
    )
