"""Anatomical rules that a network looking at three slices of one phase cannot apply.

Labels are `[phase, slice, row, column]` and are changed in place.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pipeline.geometry.labels import Labels
from pipeline.geometry.volumes import areas
from pipeline.types import LV, MYOCARDIUM, RV

APICAL_DOUBT = 0.15

_FACES_IN_SPACE = np.zeros((3, 3, 3, 3), bool)
_FACES_IN_SPACE[1] = ndimage.generate_binary_structure(3, 1)
_FACES_IN_PLANE = _FACES_IN_SPACE & (np.arange(3) == 1)[:, None, None]


def _strays(mask: NDArray[np.bool_], *, per_slice: bool) -> NDArray[np.intp]:
    """Flat indices of all but the largest piece of each phase, or of each image."""
    pieces, count = ndimage.label(mask, _FACES_IN_PLANE if per_slice else _FACES_IN_SPACE)
    where = np.flatnonzero(mask)
    piece = pieces.ravel()[where]
    sizes = np.bincount(piece, minlength=count + 1)
    owner = np.full(count + 1, -1)
    owner[piece] = where // np.prod(mask.shape[2 if per_slice else 1 :])
    order = np.lexsort((sizes, owner))
    largest = np.zeros(count + 1, bool)
    largest[order[np.append(np.diff(owner[order]) != 0, True)]] = True
    return np.asarray(where[~largest[piece]])


def remove_strays(labels: Labels) -> None:
    """Each ventricle is one piece, and each image has one LV cavity."""
    labels.flat[_strays(labels >= MYOCARDIUM, per_slice=False)] = 0
    labels.flat[_strays(labels == RV, per_slice=False)] = 0
    labels.flat[_strays(labels == LV, per_slice=True)] = MYOCARDIUM


def is_base_first(labels: Labels, levels: NDArray[np.float32]) -> bool:
    """Whether the levels that the segmenter read rise along the stack."""
    weights = np.where(np.isnan(levels), 0, areas(labels, LV))
    index = np.arange(labels.shape[1])
    centred = index - (weights * index).sum() / max(int(weights.sum()), 1)
    return bool((weights * centred * np.nan_to_num(levels)).sum() >= 0)


def settle_apex(labels: Labels, doubt: NDArray[np.float32]) -> None:
    """Clear what the network half sees past the apex. The base comes first.

    Toward the apex, each section of the LV lies within the last. One that does not is kept only
    if the network is sure of it, as it is of an aneurysm or of a slice shifted by breathing.
    """
    for stack, unsure in zip(labels, ~(doubt <= APICAL_DOUBT), strict=True):
        lv = stack >= MYOCARDIUM
        for index in range(int(areas(stack, LV).argmax()) + 2, len(stack)):
            within = np.count_nonzero(lv[index] & lv[index - 1])
            if unsure[index] and within < 0.7 * np.count_nonzero(lv[index]):
                stack[index:][lv[index:]] = 0
                break
