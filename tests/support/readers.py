"""Other people's programs, run on the objects that we write."""

import json
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np

from dicom_io.writing.images import STRUCTURES
from tests.support.servers import program

CODES = {name: code for code, (name, _) in STRUCTURES.items()}


def errors_in(folder):
    outputs = [
        subprocess.run([program("dciodvfy"), f], capture_output=True, text=True, errors="replace")
        for f in folder.glob("*.dcm")
    ]
    assert len(outputs) >= 6
    return [
        line for done in outputs for line in done.stderr.splitlines() if line.startswith("Error")
    ]


def pdf_pages(pdf):
    """The text of each page, by poppler, on one line."""
    command = [program("pdftotext"), "-layout", "-", "-"]
    text = subprocess.run(command, input=pdf, check=True, capture_output=True).stdout.decode()
    return [" ".join(page.split()) for page in text.split("\f")[:-1]]


def labels_by_dcmqi(seg_path, exam, output, suffix=""):
    """The SEG through 3D Slicer's importer, put back on the cine's grid by patient coordinates."""
    tool = Path(sys.executable).parent / "segimage2itkimage"
    output.mkdir()
    command = [tool, "--inputDICOM", seg_path, "--outputDirectory", output, "-t", "nifti"]
    subprocess.run(command, check=True, capture_output=True)
    cine, grid = exam.short_axis, exam.grid
    normal, first = cine.orientation[0], exam.frames[0][0].position_mm
    labels = np.zeros(cine.pixels.shape[1:], np.uint8)
    for group in json.loads((output / "meta.json").read_text())["segmentAttributes"]:
        if not group[0]["SegmentLabel"].endswith(suffix):
            continue
        image = nibabel.load(output / f"{group[0]['labelID']}.nii.gz")
        points = nibabel.affines.apply_affine(image.affine, np.argwhere(image.dataobj)) * [
            -1,
            -1,
            1,
        ]
        in_plane = (points - grid.origin_mm) @ np.linalg.pinv(grid.steps_mm)
        index = np.c_[(points - first) @ normal / cine.slice_spacing_mm, in_plane]
        assert np.abs(index - index.round()).max() < 0.1
        labels[tuple(index.round().astype(int).T)] = CODES[
            group[0]["SegmentLabel"].removesuffix(suffix)
        ]
    return labels
