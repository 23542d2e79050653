"""The report as an Encapsulated PDF, and the movie as a multi-frame Secondary Capture."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import highdicom as hd
from PIL import Image
from pydicom import dcmread, uid
from pydicom.dataset import Dataset
from pydicom.encaps import encapsulate
from pydicom.tag import Tag

from dicom_io.reading.frames import SourceFile
from dicom_io.tolerance import tolerant
from dicom_io.writing.datasets import filled, item
from dicom_io.writing.edition import Edition, Written, patient_and_study, save

DOCUMENT = "document.dcm"
JPEG_QUALITY = 85


def _instance(
    source: SourceFile, edition: Edition, title: str, series: int, **kind: Any
) -> Dataset:
    patient = patient_and_study(source)
    dataset = hd.SOPClass(
        study_instance_uid=patient.StudyInstanceUID, **kind, **edition.new_object(title, series)
    )
    dataset.update(patient)
    dataset.ConversionType = "WSD"
    return dataset


@tolerant()
def write_document(source: SourceFile, pdf: bytes, edition: Edition, folder: Path) -> Written:
    dataset = _instance(
        source,
        edition,
        "PDF report",
        3,
        sop_class_uid=uid.EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
    )
    kind = item(CodeValue="25056-3", CodingSchemeDesignator="LN", CodeMeaning="MRI Report")
    values = {
        "AcquisitionDateTime": "",
        "BurnedInAnnotation": "YES",
        "DocumentTitle": f"Cardiac MRI report. {edition.notice}",
        "ConceptNameCodeSequence": [kind],
        "VerificationFlag": "VERIFIED" if edition.review else "UNVERIFIED",
        "MIMETypeOfEncapsulatedDocument": "application/pdf",
        "EncapsulatedDocument": pdf,
        "EncapsulatedDocumentLength": len(pdf),
    }
    return save(filled(dataset, values), folder, "pdf", DOCUMENT)


@tolerant()
def read_document(path: Path) -> bytes:
    dataset = dcmread(path)
    return bytes(dataset.EncapsulatedDocument[: dataset.EncapsulatedDocumentLength])


@tolerant()
def write_movie(
    source: SourceFile,
    pictures: Iterable[Image.Image],
    frame_ms: float,
    edition: Edition,
    folder: Path,
) -> Written:
    """In JPEG Baseline, which is the compression that viewers and archives most widely take."""
    frames = []
    for picture in pictures:
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=JPEG_QUALITY, subsampling="4:2:2")
        frames.append(jpeg.getvalue())
    dataset = _instance(
        source,
        edition,
        "movie",
        4,
        sop_class_uid=uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
        modality="OT",
        transfer_syntax_uid=uid.JPEGBaseline8Bit,
    )
    ratio = 3 * picture.width * picture.height * len(frames) / sum(map(len, frames))
    values = {
        "ImageType": ["DERIVED", "SECONDARY"],
        "ImageComments": edition.notice,
        "BurnedInAnnotation": "NO",
        "PatientOrientation": [],
        "NumberOfFrames": len(frames),
        "FrameIncrementPointer": Tag("FrameTime"),
        "FrameTime": round(frame_ms, 2),
        "RecommendedDisplayFrameRate": max(round(1000 / frame_ms), 1),
        "Rows": picture.height,
        "Columns": picture.width,
        "SamplesPerPixel": 3,
        "PhotometricInterpretation": "YBR_FULL_422",
        "PlanarConfiguration": 0,
        "BitsAllocated": 8,
        "BitsStored": 8,
        "HighBit": 7,
        "PixelRepresentation": 0,
        "LossyImageCompression": "01",
        "LossyImageCompressionRatio": round(ratio, 1),
        "LossyImageCompressionMethod": "ISO_10918_1",
        "PixelData": encapsulate(frames),
    }
    return save(filled(dataset, values), folder, "movie", "movie.dcm")
