"""Reads a SEG back with plain pydicom, and the experts' contours to compare it with."""

import numpy as np
import pydicom
from skimage.draw import polygon2mask


def frames(seg):
    """The segment's label, the source reference, the position and the mask of each frame."""
    labels = {segment.SegmentNumber: segment.SegmentLabel for segment in seg.SegmentSequence}
    masks = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns) > 0
    for group, mask in zip(seg.PerFrameFunctionalGroupsSequence, masks, strict=True):
        label = labels[group.SegmentIdentificationSequence[0].ReferencedSegmentNumber]
        source = group.DerivationImageSequence[0].SourceImageSequence[0]
        yield (
            label,
            source,
            np.array(group.PlanePositionSequence[0].ImagePositionPatient, float),
            mask,
        )


def lv_dice(study, segs):
    """Over the images that have both an expert's contour and a SEG for their phase."""
    headers = [pydicom.dcmread(path, stop_before_pixels=True) for path in study.rglob("*.dcm")]
    uids = {int(header.InstanceNumber): header.SOPInstanceUID for header in headers}
    covered = {item.ReferencedSOPInstanceUID for seg in segs for item in seg.SourceImageSequence}
    found = {
        source.ReferencedSOPInstanceUID: mask
        for seg in segs
        for label, source, _, mask in frames(seg)
        if label == "LV cavity"
    }
    overlap, total, images = 0, 0, 0
    for path in (study / "contours" / "i-contours").glob("IM-*.txt"):
        if (uid := uids[int(path.name.split("-")[2])]) in covered:
            true = polygon2mask((segs[0].Rows, segs[0].Columns), np.loadtxt(path)[:, ::-1] - 1)
            mask = found.get(uid, np.zeros_like(true))
            overlap, total, images = (
                overlap + 2 * (true & mask).sum(),
                total + true.sum() + mask.sum(),
                images + 1,
            )
    return overlap / total, images
