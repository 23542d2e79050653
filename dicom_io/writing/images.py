"""Segmentations, saliency maps and the summary as DICOM images."""

from pathlib import Path

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import dcmread
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dicom_io import MANUFACTURER
from dicom_io.reading.frames import SourceFile
from dicom_io.selection.assemble import DicomExam
from dicom_io.tolerance import tolerant
from dicom_io.writing.edition import Edition, Written, patient_and_study, rename, save
from dicom_io.writing.sources import Sources
from pipeline.measurements import STRUCTURE_COLOURS
from pipeline.types import LV, MYOCARDIUM, RV, Analysis

STRUCTURES = {
    RV: ("RV cavity", Code("53085002", "SCT", "Right ventricle")),
    MYOCARDIUM: ("LV myocardium", Code("49848007", "SCT", "Left ventricle myocardium")),
    LV: ("LV cavity", Code("87878005", "SCT", "Left ventricle")),
}
SALIENCY_LEVELS = 4095


def segment_number(analysis: Analysis, label: int) -> int:
    """Segments count from 1 without gaps, and a structure that failed its checks is left out."""
    return analysis.trusted_labels.index(label) + 1


def _phase_name(analysis: Analysis, phase: int) -> str:
    return analysis.result.measured_phases.get(phase, f"phase {phase + 1}")


def _file_name(kind: str, analysis: Analysis, phase: int) -> str:
    name = analysis.result.measured_phases.get(phase, f"{phase:03}")
    return f"{kind}_{name.lower().replace(' ', '_')}.dcm"


@tolerant()
def write_segmentation(
    exam: DicomExam, analysis: Analysis, phase: int, edition: Edition, folder: Path
) -> Written:
    """One binary SEG for one phase: common readers merge the phases of a 4D one."""
    sources = Sources(exam, phase)
    algorithm = hd.AlgorithmIdentificationSequence(
        name=MANUFACTURER,
        family=codes.DCM.ArtificialIntelligence,
        version=f"{edition.software}, model {edition.model[:16]}",
    )
    descriptions = [
        hd.seg.SegmentDescription(
            segment_number=segment_number(analysis, label),
            segment_label=STRUCTURES[label][0],
            segmented_property_category=codes.SCT.AnatomicalStructure,
            segmented_property_type=STRUCTURES[label][1],
            algorithm_type="SEMIAUTOMATIC" if edition.corrected else "AUTOMATIC",
            algorithm_identification=algorithm,
            display_color=hd.color.CIELabColor.from_rgb(*STRUCTURE_COLOURS[label]),
        )
        for label in analysis.trusted_labels
    ]
    numbers = np.zeros(LV + 1, np.uint8)
    numbers[list(analysis.trusted_labels)] = np.arange(len(descriptions)) + 1
    title = f"SEG {_phase_name(analysis, phase)}"
    seg = hd.seg.Segmentation(
        source_images=sources.stand_ins(),
        pixel_array=numbers[sources.placed(analysis.labels[phase])],
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=descriptions,
        content_label=title.upper().replace(" ", "_"),
        content_description=f"{title}, phase {phase + 1} of {len(analysis.labels)}",
        **edition.new_object(title, 100 + phase),
    )
    seg.ImageComments = edition.notice
    sources.link(seg)
    return save(seg, folder, "seg", _file_name("seg", analysis, phase), phase)


@tolerant()
def write_saliency(
    exam: DicomExam,
    analysis: Analysis,
    saliency: NDArray[np.float32],
    phase: int,
    edition: Edition,
    folder: Path,
) -> Written:
    sources = Sources(exam, phase)
    slope = max(float(saliency.max()), 1e-6) / SALIENCY_LEVELS
    title = f"saliency {_phase_name(analysis, phase)}"
    parametric = hd.pm.ParametricMap(
        source_images=sources.stand_ins(),
        pixel_array=sources.placed((saliency / slope).round().astype(np.uint16)),
        contains_recognizable_visual_features=False,
        real_world_value_mappings=[
            hd.pm.RealWorldValueMapping(
                lut_label="STSalmap",
                lut_explanation="Spatio-temporal motion saliency",
                unit=codes.UCUM.NoUnits,
                value_range=(0, SALIENCY_LEVELS),
                slope=slope,
                intercept=0,
                quantity_definition=Code("MOTION_SALIENCY", "99CINEBEAT", "Motion saliency"),
            )
        ],
        voi_lut_transformations=[
            hd.VOILUTTransformation(window_center=SALIENCY_LEVELS / 2, window_width=SALIENCY_LEVELS)
        ],
        content_label="SALIENCY",
        content_description=f"Motion {title}",
        **edition.new_object(title, 300 + phase),
    )
    parametric.ImageComments = edition.notice
    sources.link(parametric)
    return save(parametric, folder, "map", _file_name("saliency", analysis, phase), phase)


@tolerant()
def write_summary(
    source: SourceFile, picture: NDArray[np.uint8], edition: Edition, folder: Path
) -> Written:
    """The figure holds no name, unless a reviewer has typed one into the impression."""
    patient = patient_and_study(source)
    capture = hd.sc.SCImage(
        pixel_array=picture,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=patient.StudyInstanceUID,
        **edition.new_object("summary", 2),
    )
    capture.update(patient)
    capture.PatientOrientation = []
    capture.ImageComments = edition.notice
    capture.BurnedInAnnotation = "YES" if edition.review and edition.review.impression else "NO"
    return save(capture, folder, "summary", "summary.dcm")


@tolerant()
def write_again(stored: Path, old: Written, edition: Edition, folder: Path) -> Written:
    """The same image as a new instance, which states `edition`'s review."""
    dataset = dcmread(stored)
    rename(dataset, f"{dataset.SeriesDescription.rpartition(' (')[0]} ({edition.state})")
    dataset.ImageComments = edition.notice
    return save(dataset, folder, old.kind, old.name, old.phase)
