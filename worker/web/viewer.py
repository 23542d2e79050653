"""The images that a result's page fetches, each answer as a length, that much JSON, then bytes.

Slices run from the base to the apex. `static/review/stack.js` unpacks them.
"""

import json
import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.geometry.base import Ventricles
from pipeline.geometry.valve import slab_faces_mm
from pipeline.geometry.wall import Floats
from pipeline.types import LV, Analysed
from worker.report.overlays import Overlays

NOMINAL_GAP_MM = 10.0
"""Only to lay slices out whose gap is unknown. No volume is shown from it."""


def _packed(head: dict[str, Any], parts: Sequence[bytes]) -> bytes:
    text = json.dumps(head | {"lengths": list(map(len, parts))}).encode()
    return b"".join([struct.pack("<I", len(text)), text, *parts])


def _order(result: Analysed, stored: Overlays) -> range:
    return range(stored.shape[1])[:: 1 if result.cine.base_first else -1]


def _positions_mm(result: Analysed, stored: Overlays, ed_pixels: int) -> Floats | None:
    """The first release's overlays have none, so they follow from the EDV, if it was given."""
    if stored.about:
        return np.array(stored.about["positions_mm"])
    if not (edv_ml := result.lv["edv_ml"]):
        return None
    gap_mm = 1000 * edv_ml / float(np.prod(stored.spacing_mm) * ed_pixels)
    return gap_mm * np.arange(stored.shape[1], dtype=np.float64)


def stack(result: Analysed, stored: Overlays) -> bytes:
    """The heart's box: its pixels, then deflated its labels, offered outlines and saliency."""
    order, labels = _order(result, stored), stored.stack("labels")
    known_mm = _positions_mm(result, stored, int((labels[result.cine.ed_phase] == LV).sum()))
    positions_mm = np.arange(len(order)) * NOMINAL_GAP_MM if known_mm is None else known_mm
    found = Ventricles.of(result, labels, stored.stack("above"), positions_mm, stored.spacing_mm)
    toward_apex = 1 if result.cine.base_first else -1
    head = {
        "phases": stored.shape[0],
        "sources": list(order),
        "box": stored.box_shape,
        "corner": [axis.start for axis in stored.box],
        "field": stored.shape[2:],
        "spacing": stored.spacing_mm,
        "faces": slab_faces_mm(toward_apex * positions_mm[order]).tolist(),
        "towardApex": toward_apex,
        "scaled": known_mm is not None,
        "phaseMs": stored.about.get("phase_ms"),
        "longAxis": stored.about.get("long_axis", []),
        "voxelMl": found.voxel_ml.tolist(),
        "planes": {side: planes.tolist() for side, planes in found.planes.items()},
        "cuts": {code: cuts.tolist() for code, cuts in found.cut_ml.items()},
        "paths": [stored.get(f"paths_{n}").astype(np.float64).round(2).tolist() for n in order],
    }
    saliency = b"".join(stored.get(f"saliency_{index}").tobytes() for index in order)
    overlays = found.labels.tobytes(), found.offers.tobytes(), saliency
    pixels = stored.stack("images")[:, order].tobytes()
    return _packed(head, [pixels, *(zlib.compress(part, 1) for part in overlays)])


def surroundings(result: Analysed, stored: Overlays) -> bytes:
    """JPEG sheets of phases: each slice's whole field, then each long-axis cine."""
    names = [f"field_{index}" for index in _order(result, stored)]
    names += [f"long_axis_{n}" for n, _ in enumerate(stored.about.get("long_axis", []))]
    return _packed({}, [stored.get(name).tobytes() for name in names])
