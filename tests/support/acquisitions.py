"""Ways to acquire or export a stack that must all measure alike. Each changes a `Scan` in place."""

import io

import numpy as np
import pydicom
from pydicom.uid import generate_uid

from tests.support import forms
from tests.support.studies import Scan, encoded, set_pixels

FLAGS = {}
"""Each form, with the flags that reading it raises."""
SPOILED = {"SequenceVariant": ["SK", "SP"], "FlipAngle": 12, "EchoTime": 2.5}
UNSTATED = dict.fromkeys(["NominalInterval", "HeartRate"])


def form(*flags):
    def register(change):
        FLAGS[change] = set(flags)
        return change

    return register


def another(image, **values):
    """A new instance with the same header and pixels."""
    copy = pydicom.dcmread(io.BytesIO(encoded(image)))
    copy.update({"SOPInstanceUID": generate_uid(), **values})
    return copy


def _renumber(scan):
    for loop in scan.slices:
        Scan([loop]).update(CardiacNumberOfImages=len(loop), NominalCardiacTriggerDelayTime=None)
    for number, image in enumerate(scan.images, 1):
        image.InstanceNumber = number


def real_time(scan, beats, *, restarts, start=0.0):
    for index, loop in enumerate(scan.slices):
        count, beat_ms = len(loop), float(loop[0].NominalInterval)
        phases = range(round(start * count), round((start + beats) * count))
        # A frame rate that is no multiple of the heart rate shifts each beat's times a little.
        times = [(p % count + 0.2 * (p // count) if restarts else p) / count for p in phases]
        scan.slices[index] = [
            another(loop[phase % count], TriggerTime=round(time * beat_ms, 1))
            for phase, time in zip(phases, times, strict=True)
        ]
    _renumber(scan)
    return scan


def with_phase_counts(scan, counts, *, fixed_frames=False):
    """With `fixed_frames`, a slice has more phases because its beat is longer."""
    for index, (loop, count) in enumerate(zip(scan.slices, counts, strict=False)):
        beat_ms = float(loop[0].NominalInterval) * (count / len(loop) if fixed_frames else 1)
        scan.slices[index] = [
            another(
                loop[round(phase * len(loop) / count) % len(loop)],
                TriggerTime=round(phase * beat_ms / count, 1),
                NominalInterval=round(beat_ms),
            )
            for phase in range(count)
        ]
    _renumber(scan)
    return scan


def prescribed(scan, factor, **gating):
    """The only stated rate is that of a beat `factor` times as long as the true one."""
    for image in scan.images:
        image.HeartRate = round(60_000 / factor / float(image.NominalInterval))
    return scan.update(NominalInterval=None, CardiacNumberOfImages=None, **gating)


def in_series(images, key):
    uids = {}
    for image in images:
        image.SeriesInstanceUID = uids.setdefault(key(image), generate_uid())


def mirrored(scan):
    for image in scan.images:
        for keyword in ("ImagePositionPatient", "ImageOrientationPatient"):
            vectors = np.array(image[keyword].value, float).reshape(-1, 3)
            setattr(image, keyword, forms.decimals(vectors * [-1, 1, 1]))


def spoilt(scan):
    rng = np.random.default_rng(0)
    for image in scan.images:
        set_pixels(image, rng.integers(0, 500, (image.Rows, image.Columns), np.uint16))
    return scan


@form("mixed_sequences")
def basal_slices_in_another_sequence(scan):
    Scan(scan.slices[:3]).as_series(2, **SPOILED)
    Scan(scan.slices[3:]).as_series(1)


@form("mixed_sequences")
def middle_and_apical_slices_in_two_other_sequences(scan):
    scan.as_series(2)
    Scan(scan.slices[4:5]).as_series(1, **SPOILED)
    Scan(scan.slices[-3:]).as_series(3, SequenceName="real time", ImageType=["DERIVED", "PRIMARY"])


@form("one_of_several")
def real_time_that_runs_on(scan):
    real_time(scan, 1.5, restarts=False)


@form("one_of_several")
def real_time_of_four_beats_and_no_stated_rate(scan):
    real_time(scan, 3.7, restarts=False).update(**UNSTATED)


@form("one_of_several")
def real_time_of_a_beat_and_a_half_and_no_stated_rate(scan):
    real_time(scan, 1.5, restarts=False).update(**UNSTATED)


@form("one_of_several")
def real_time_with_only_a_heart_rate(scan):
    prescribed(real_time(scan, 1.25, restarts=False), 1)


@form("one_of_several", "mixed_sequences")
def basal_slices_in_real_time_with_only_a_heart_rate(scan):
    base = real_time(Scan(scan.slices[:3]), 1.5, restarts=False)
    prescribed(base, 1).as_series(2, SequenceName="real time")
    scan.slices = base.slices + Scan(scan.slices[3:]).as_series(1).slices


@form("one_of_several")
def real_time_that_starts_again_at_the_r_wave(scan):
    real_time(scan, 1.5, restarts=True)


@form("one_of_several")
def real_time_that_holds_no_beat_from_its_start(scan):
    real_time(scan, 1.3, restarts=True, start=0.5).update(CardiacNumberOfImages=None)


@form("one_of_several")
def real_time_with_whole_beats_in_its_middle(scan):
    real_time(scan, 2.8, restarts=True, start=0.4).update(**UNSTATED)


@form("heart_rate_disagrees")
def prescribed_rate_too_slow(scan):
    prescribed(scan, 1.3, CardiacSynchronizationTechnique="RETROSPECTIVE")


@form("heart_rate_disagrees")
def prescribed_rate_too_slow_with_no_word_on_the_gating(scan):
    prescribed(scan, 1.2)


@form("heart_rate_disagrees")
def prescribed_rate_too_fast(scan):
    prescribed(scan, 0.75)


@form()
def saved_again_without_distortion_correction(scan):
    twin = forms.inverted(Scan([[another(image) for image in loop] for loop in scan.slices]))
    twin.update(SeriesInstanceUID=generate_uid(), SeriesNumber=999)
    scan.extra += twin.update(ImageType=["ORIGINAL", "PRIMARY", "M", "ND"]).images
    scan.update(ImageType=["ORIGINAL", "PRIMARY", "M", "DIS2D"])


@form("resampled_in_time")
def phase_count_follows_the_beat(scan):
    count = len(scan.slices[0])
    with_phase_counts(scan, [count, count - 1, count, count + 1] * 9, fixed_frames=True)


@form("resampled_in_time")
def basal_slices_with_more_phases_and_no_stated_count(scan):
    with_phase_counts(scan, [2 * len(scan.slices[0])] * 3).update(CardiacNumberOfImages=None)


@form()
def a_series_for_each_phase(scan):
    for phase, images in enumerate(zip(*scan.slices, strict=True)):
        Scan([images]).update(SeriesInstanceUID=generate_uid(), SeriesNumber=5001 + phase)


@form()
def a_series_for_each_file_at_rest_and_at_stress(scan):
    forms.followed_by_a_stress_cine(scan)
    in_series([*scan.images, *scan.extra], id)


@form("one_of_several")
def two_echoes_in_one_series(scan):
    second = [another(image, EchoNumbers=2, EchoTime=4) for image in scan.images]
    scan.extra += forms.inverted(Scan([second])).images
    scan.update(EchoNumbers=1)


@form("one_of_several")
def two_dynamics_in_one_series(scan):
    second = [another(image, TemporalPositionIdentifier=2) for image in scan.images]
    scan.extra += forms.inverted(Scan([second])).images
    scan.update(TemporalPositionIdentifier=1)


@form("right_sided_heart")
def heart_on_the_right(scan):
    mirrored(scan)


@form()
def with_a_private_object_and_a_mention_of_deflation(scan):
    scan.update(DerivationDescription=pydicom.uid.DeflatedExplicitVRLittleEndian)
    private = another(scan.images[0], SOPClassUID="1.3.46.670589.11.0.0.12.2")
    scan.slices[5].append(private)


@form("blank_image_filled")
def a_blank_image_in_diastole(scan):
    image = scan.slices[4][-4]
    set_pixels(image, np.zeros_like(image.pixel_array))


@form("stack_passed_over")
def after_a_spoilt_stack_of_another_protocol(scan):
    scan.extra += spoilt(forms.duplicate(scan)).as_series(1, **SPOILED).images
    scan.as_series(2)


@form("stack_passed_over")
def before_a_spoilt_repeat(scan):
    scan.extra += spoilt(forms.duplicate(scan)).as_series(2).images
    scan.as_series(1)
