"""Writes an exam's short-axis cine as a scanner would: the demo's study, labelled as synthetic."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from dicom_io.writing.datasets import filled
from pipeline.types import Exam

BREATH_HOLD = timedelta(seconds=20)


def _decimals(values: np.ndarray | tuple[float, ...]) -> list[str]:
    return [f"{value:.6f}" for value in np.ravel(values)]


def _series_header(exam: Exam, axes: np.ndarray, start: datetime) -> dict[str, object]:
    subject, cine = exam.subject, exam.short_axis
    phases, _, rows, columns = cine.pixels.shape
    return {
        "SpecificCharacterSet": "ISO_IR 192",
        "SOPClassUID": MRImageStorage,
        "PatientName": "SYNTHETIC^PHANTOM",
        "PatientID": "SYNTHETIC",
        "PatientBirthDate": "",
        "PatientSex": subject.sex or "",
        "PatientSize": subject.height_cm and round(subject.height_cm / 100, 3),
        "PatientWeight": subject.weight_kg,
        "StudyInstanceUID": generate_uid(None),
        "StudyDate": f"{start:%Y%m%d}",
        "StudyTime": f"{start:%H%M%S}",
        "StudyID": "1",
        "StudyDescription": "Synthetic phantom, not a patient",
        "AccessionNumber": "",
        "ReferringPhysicianName": "",
        "SeriesInstanceUID": generate_uid(None),
        "SeriesNumber": 1,
        "SeriesDescription": "Synthetic short-axis cine",
        "FrameOfReferenceUID": generate_uid(None),
        "PositionReferenceIndicator": "",
        "Modality": "MR",
        "Manufacturer": "Synthetic",
        "BodyPartExamined": "HEART",
        "PatientPosition": "HFS",
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "ScanningSequence": "GR",
        "SequenceVariant": "SS",
        "ScanOptions": "CG",
        "MRAcquisitionType": "2D",
        "RepetitionTime": 3,
        "EchoTime": 1.5,
        "EchoTrainLength": 1,
        "FlipAngle": 50,
        "SliceThickness": round(0.8 * cine.slice_spacing_mm, 2),
        "CardiacNumberOfImages": phases,
        "NominalInterval": subject.heart_rate_bpm and round(60_000 / subject.heart_rate_bpm),
        "ImageOrientationPatient": _decimals(axes[[2, 1]]),
        "PixelSpacing": _decimals(cine.spacing_mm),
        "Rows": rows,
        "Columns": columns,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
    }


def cine_datasets(exam: Exam) -> list[Dataset]:
    """One MR image for each slice and phase, in that order, in a new study."""
    cine = exam.short_axis
    if cine.orientation is None or cine.phase_times_ms is None:
        raise ValueError("the cine needs an orientation and phase times")
    start = datetime.now().replace(microsecond=0)
    header = _series_header(exam, cine.orientation, start)
    corner = -(np.array(cine.pixels.shape[2:]) - 1) / 2 * cine.spacing_mm @ cine.orientation[1:]
    datasets: list[Dataset] = []
    for index, depth_mm in enumerate(cine.slice_positions_mm):
        for phase, time_ms in enumerate(cine.phase_times_ms):
            dataset = filled(Dataset(), header)
            dataset.SOPInstanceUID = generate_uid(None)
            dataset.InstanceNumber = len(datasets) + 1
            dataset.AcquisitionDateTime = f"{start + index * BREATH_HOLD:%Y%m%d%H%M%S}"
            dataset.TriggerTime = round(float(time_ms), 3)
            dataset.ImagePositionPatient = _decimals(corner + depth_mm * cine.orientation[0])
            dataset.add_new("PixelData", "OW", cine.pixels[phase, index].astype("<u2").tobytes())
            dataset.file_meta = FileMetaDataset()
            dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
            datasets.append(dataset)
    return datasets


def write_cine(exam: Exam, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for dataset in cine_datasets(exam):
        paths.append(folder / f"{dataset.InstanceNumber:04}.dcm")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths
