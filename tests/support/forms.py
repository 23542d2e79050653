"""The forms in which scanners and archives really send a stack. Each changes a `Scan` in place."""

import random
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset
from scipy import ndimage

from tests.support.servers import program
from tests.support.studies import Scan, encoded, set_pixels

IDENTICAL, CLOSE = {}, {}
"""Forms that must give the very same cine, and forms whose pixels or geometry differ a little."""


def identical(form):
    IDENTICAL[form.__name__] = form
    return form


def close(form):
    CLOSE[form.__name__] = form
    return form


def decimals(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def steps(image):
    """The move in the patient from one row, and from one column, to the next."""
    cosines = np.array(image.ImageOrientationPatient, float).reshape(2, 3)[::-1]
    return cosines * np.array(image.PixelSpacing, float)[:, None]


def place(image, pixels, moves, first_pixel=(0, 0)):
    """`moves` are the new steps; `first_pixel` is where the new grid starts in the old one."""
    start = np.array(image.ImagePositionPatient, float) + first_pixel @ steps(image)
    spacing = np.linalg.norm(moves, axis=1)
    image.ImagePositionPatient, image.PixelSpacing = decimals(start), decimals(spacing)
    image.ImageOrientationPatient = decimals((moves / spacing[:, None])[::-1])
    set_pixels(image, pixels)


def turn(image, transposed, flip_rows, flip_columns):
    pixels, signs = image.pixel_array, np.array([1 - 2 * flip_rows, 1 - 2 * flip_columns])
    first = (np.array(pixels.shape) - 1) * (signs < 0)
    pixels, moves = pixels[:: signs[0], :: signs[1]], steps(image) * signs[:, None]
    place(image, *((pixels.T, moves[::-1]) if transposed else (pixels, moves)), first)


def regrid(image, matrix, shape):
    """Resample about the middle. `matrix` takes new pixel offsets to old ones."""
    old = image.pixel_array
    first = (np.array(old.shape) - 1) / 2 - matrix @ ((np.array(shape) - 1) / 2)
    pixels = ndimage.affine_transform(old.astype(float), matrix, first, shape, order=3).clip(0)
    place(image, pixels.round().astype(old.dtype), matrix.T @ steps(image), first)


def inverted(scan):
    """Pixels that would show if they were used by mistake."""
    for image in scan.images:
        set_pixels(image, image.pixel_array[::-1])
    return scan


def duplicate(scan, slices=slice(None)):
    return Scan(scan.slices).copy(slices)


def faster(scan, factor=0.6):
    for image in scan.images:
        image.TriggerTime = round(float(image.TriggerTime) * factor, 2)
        image.NominalInterval = round(int(image.NominalInterval) * factor)
        image.pop("HeartRate", None)
    return scan


def group(**values):
    item = Dataset()
    item.update(values)
    return [item]


def enhanced(images):
    whole = pydicom.dcmread(pydicom.filebase.DicomBytesIO(encoded(images[0])))
    whole.SOPClassUID, whole.SOPInstanceUID = uid.EnhancedMRImageStorage, uid.generate_uid()
    whole.NumberOfFrames = len(images)
    whole.SharedFunctionalGroupsSequence = group(
        PixelMeasuresSequence=group(
            PixelSpacing=whole.PixelSpacing, SliceThickness=whole.SliceThickness
        ),
    )
    whole.PerFrameFunctionalGroupsSequence = [
        group(
            PlanePositionSequence=group(ImagePositionPatient=image.ImagePositionPatient),
            PlaneOrientationSequence=group(ImageOrientationPatient=image.ImageOrientationPatient),
            CardiacSynchronizationSequence=group(
                NominalCardiacTriggerDelayTime=float(image.TriggerTime),
                RRIntervalTimeNominal=float(image.NominalInterval),
            ),
        )[0]
        for image in images
    ]
    for keyword in [
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "SliceThickness",
        "TriggerTime",
        "NominalCardiacTriggerDelayTime",
        "NominalInterval",
        "HeartRate",
        "CardiacNumberOfImages",
    ]:
        whole.pop(keyword, None)
    whole.PixelData = b"".join(image.PixelData for image in images)
    return whole


@identical
def a_series_for_each_slice(scan):
    for number, loop in enumerate(scan.slices, 20):
        Scan([loop]).update(SeriesInstanceUID=uid.generate_uid(), SeriesNumber=number)


@identical
def enhanced_stack(scan):
    scan.slices = [[enhanced(random.Random(0).sample(scan.images, len(scan.images)))]]


@identical
def enhanced_slices(scan):
    scan.slices = [[enhanced(loop)] for loop in scan.slices]


@identical
def shuffled_and_renumbered(scan):
    scan.slices = [random.Random(1).sample(scan.images, len(scan.images))]
    for number, image in enumerate(scan.images):
        image.InstanceNumber = number


@identical
def sent_twice_once_in_another_syntax(scan):
    again = duplicate(scan)
    implicit_vr(again)
    scan.extra += [*again.images, *scan.slices[2]]


@identical
def apex_first(scan):
    scan.slices.reverse()
    for number, image in enumerate(scan.images):
        image.InstanceNumber = number


@identical
def transposed(scan):
    for image in scan.images:
        turn(image, True, False, False)


@identical
def flipped(scan):
    for image in scan.images:
        turn(image, False, False, True)


@identical
def one_slice_turned_and_one_padded(scan):
    for image in scan.slices[3]:
        turn(image, True, True, False)
    for image in scan.slices[5]:
        place(image, np.pad(image.pixel_array, ((9, 3), (4, 20))), steps(image), np.array([-9, -4]))


@identical
def trigger_times_that_differ_between_slices(scan):
    for index, loop in enumerate(scan.slices):
        faster(Scan([loop]), 0.95 + 0.012 * index)


@identical
def no_trigger_times(scan):
    for loop in scan.slices:
        for phase, image in enumerate(loop):
            image.TemporalPositionIdentifier, image.InstanceNumber = phase + 1, 1
    scan.update(TriggerTime=None, NominalCardiacTriggerDelayTime=None)


@identical
def only_instance_numbers(scan):
    scan.update(TriggerTime=None, NominalCardiacTriggerDelayTime=None)


@identical
def a_slice_acquired_again(scan):
    scan.extra += duplicate(scan, slice(4, 5)).as_series(2).images
    inverted(Scan([scan.as_series(1).slices[4]]))


@identical
def a_slice_acquired_again_in_its_series(scan):
    again = duplicate(scan, slice(4, 5)).as_series(2)
    inverted(Scan([scan.as_series(1).slices[4]]))
    scan.extra += again.update(
        SeriesInstanceUID=scan.images[0].SeriesInstanceUID, SeriesNumber=1
    ).images


@identical
def a_slice_acquired_again_at_once(scan):
    scan.extra += (
        inverted(duplicate(scan, slice(2, 3))).as_series(1, AcquisitionDateTime=None).images
    )
    scan.as_series(2).update(AcquisitionDateTime=None, AcquisitionTime=None)
    for number, loop in zip([1, 2, 4, *range(5, 99)], scan.slices, strict=False):
        Scan([loop]).update(SeriesInstanceUID=uid.generate_uid(), SeriesNumber=number)
    Scan([scan.extra]).update(SeriesNumber=3, AcquisitionTime=None)


@identical
def most_of_the_stack_acquired_again(scan):
    scan.extra += duplicate(scan, slice(1, None, 2)).as_series(2).images
    scan.extra += duplicate(scan, slice(1, None)).as_series(3).images
    inverted(Scan(scan.as_series(1).slices[1:]))


@identical
def numbered_from_the_middle_of_the_beat(scan):
    for loop in scan.slices:
        for phase, image in enumerate(loop):
            image.InstanceNumber = (phase - 3) % len(loop)
    scan.update(CardiacNumberOfImages=None)


@identical
def at_rest_in_a_stress_exam(scan):
    stress = faster(inverted(duplicate(scan)), 0.9).update(ProtocolName="CARDIAC STRESS")
    scan.extra += stress.as_series(2, SeriesDescription="SAX stress").images
    scan.as_series(1, ProtocolName="CARDIAC STRESS", SeriesDescription="SAX rest")


@identical
def after_three_slower_slices_of_another_protocol(scan):
    scan.extra += faster(duplicate(scan, slice(3, 6)), 1.3).as_series(1, ProtocolName="plan").images
    scan.as_series(2)


@identical
def the_stack_acquired_again(scan):
    scan.extra += inverted(duplicate(scan)).as_series(1).images
    scan.as_series(2)


@identical
def followed_by_a_stress_cine(scan):
    scan.extra += faster(inverted(duplicate(scan))).as_series(2).images
    scan.as_series(1)


@identical
def followed_by_other_protocols(scan):
    scan.extra += (
        inverted(duplicate(scan, slice(2, 7))).as_series(2, ProtocolName="real time").images
    )
    scan.extra += inverted(duplicate(scan)).as_series(3, ContrastBolusAgent="Gadovist").images
    scan.as_series(1)


@identical
def after_an_aborted_stack(scan):
    aborted = inverted(duplicate(scan, slice(3))).as_series(1)
    scan.extra += aborted.images[:-3]
    scan.as_series(2)


def moved_along_the_stack(scan, slices):
    first, second = (np.array(loop[0].ImagePositionPatient, float) for loop in scan.slices[:2])
    for image in scan.images:
        position = np.array(image.ImagePositionPatient, float) + slices * (second - first)
        image.ImagePositionPatient = decimals(position)
    return scan


@identical
def planned_anew_after_an_aborted_stack(scan):
    aborted = moved_along_the_stack(inverted(duplicate(scan, slice(3))), -1.3)
    scan.extra += aborted.as_series(1).images
    scan.as_series(2)


@identical
def after_a_shorter_stack_of_another_protocol(scan):
    scan.extra += inverted(duplicate(scan, slice(2, None))).as_series(1, ProtocolName="fast").images
    scan.as_series(2)


@identical
def a_slice_acquired_again_after_a_shorter_stack_of_another_protocol(scan):
    scan.extra += duplicate(scan, slice(4, 5)).as_series(3).images
    after_a_shorter_stack_of_another_protocol(scan)
    inverted(Scan(scan.slices[4:5]))


@identical
def beside_a_parallel_cine_between_two_slices(scan):
    between = moved_along_the_stack(inverted(duplicate(scan)), 0.5).slices[4:5]
    scan.extra += Scan(between).as_series(1, ProtocolName="plan", SliceThickness=5).images
    scan.as_series(2)


@identical
def finished_after_contrast_with_thinner_slices(scan):
    Scan(scan.slices[:3]).as_series(2, ContrastBolusAgent="Gadovist", SliceThickness=6)
    Scan(scan.slices[3:]).as_series(1)


@identical
def a_frame_of_reference_for_each_slice(scan):
    a_series_for_each_slice(scan)
    for loop in scan.slices:
        Scan([loop]).update(FrameOfReferenceUID=uid.generate_uid())


@identical
def before_a_stress_cine_under_one_protocol_name(scan):
    stress = faster(inverted(duplicate(scan)), 0.9).as_series(2, SeriesDescription="SAX stress")
    scan.extra += stress.update(ProtocolName="CARDIAC REST/STRESS").images
    scan.as_series(1, ProtocolName="CARDIAC REST/STRESS", SeriesDescription="SAX")


@identical
def followed_by_slices_of_an_unnamed_protocol(scan):
    other = inverted(duplicate(scan, slice(3, 6))).as_series(2, RepetitionTime=90)
    scan.extra += other.update(ProtocolName=None).images
    scan.as_series(1, ProtocolName=None, RepetitionTime=40)


@identical
def beside_a_short_stack_through_a_valve(scan):
    valve = inverted(duplicate(scan, slice(5))).as_series(1)
    valve.update(ImageOrientationPatient=decimals([0.707, 0.707, 0, 0.408, -0.408, 0.817]))
    for index, loop in enumerate(valve.slices):
        Scan([loop]).update(ImagePositionPatient=decimals(index * np.array([3.5, -3.5, -3.5])))
    scan.extra += valve.images
    scan.as_series(2)


@identical
def among_other_series(scan):
    """All are called short-axis cines, and come first. The true stack is called something else."""
    few = slice(0, 6)
    kinds = [
        {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
        {"ScanningSequence": ["GR", "IR"], "InversionTime": 300},
        {"ImageType": ["DERIVED", "PRIMARY", "T1 MAP"]},
        {"TriggerTime": 412, "NominalCardiacTriggerDelayTime": None, "CardiacNumberOfImages": 1},
        {"ImageType": ["ORIGINAL", "PRIMARY", "P"]},
        {"SequenceName": "*fl2d1_v150in"},
        {"Tagging": "GRID"},
        {"SOPClassUID": uid.BasicTextSRStorage},
        {"Manufacturer": "cinebeat"},
        {"ImageOrientationPatient": decimals([0.75, -0.66, 0, 0, 0, -1])},
    ]
    for number, values in enumerate(kinds, 1):
        other = inverted(duplicate(scan, few)).as_series(
            number, SeriesDescription="SAX cine", **values
        )
        if "ImageOrientationPatient" in values:
            for index, loop in enumerate(other.slices):
                Scan([loop]).update(ImagePositionPatient=decimals([6.6 * index, 7.5 * index, 0]))
        scan.extra += other.images
    scan.as_series(20, SeriesDescription="4ch perfusion")


def _in_syntax(scan, syntax):
    for image in scan.images:
        image.file_meta.TransferSyntaxUID = syntax


def _compressed(scan, syntax):
    for image in scan.images:
        image.compress(syntax, generate_instance_uid=False)


@identical
def implicit_vr(scan):
    _in_syntax(scan, uid.ImplicitVRLittleEndian)


@identical
def deflated(scan):
    _in_syntax(scan, uid.DeflatedExplicitVRLittleEndian)


@identical
def rle(scan):
    _compressed(Scan(scan.slices[::3]), uid.RLELossless)


@identical
def jpeg_ls(scan):
    _compressed(scan, uid.JPEGLSLossless)


@identical
def jpeg_2000(scan):
    _compressed(Scan(scan.slices[::3]), uid.JPEG2000Lossless)


@identical
def jpeg_lossless(scan):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image")
        for phase, image in enumerate(scan.slices[4]):
            path.write_bytes(encoded(image))
            subprocess.run([program("dcmcjpeg"), path, path], check=True, capture_output=True)
            scan.slices[4][phase] = pydicom.dcmread(path)


@identical
def signed_with_a_rescale_for_each_image(scan):
    for index, image in enumerate(scan.images):
        factor, shift = 2 ** (index % 3), 50 * (index % 7)
        set_pixels(image, (image.pixel_array.astype(np.int16) - shift) * np.int16(factor))
        image.RescaleSlope, image.RescaleIntercept = 1 / factor, shift


@identical
def anonymised_badly(scan):
    scan.update(PatientBirthDate="00000000", StudyDate="2024-01-01", StudyTime="12:00:00")
    scan.update(PatientSex="Male", PatientName=None, StudyID=None, AccessionNumber=None)
    scan.update(FrameOfReferenceUID=None, SeriesInstanceUID="1.02.003.abc", SliceThickness=None)


@close
def rotated_in_plane(scan):
    cos, sin = np.cos(0.6), np.sin(0.6)
    for image in scan.images:
        regrid(image, np.array([[cos, -sin], [sin, cos]]), (image.Rows, image.Columns))


@close
def oblong_pixels(scan):
    for image in scan.images:
        regrid(image, np.diag([1, 0.7]), (image.Rows, round(image.Columns / 0.7)))


@close
def one_slice_finer_and_one_shifted(scan):
    for image in scan.slices[3]:
        regrid(image, np.eye(2) * 0.8, (image.Rows + 10, image.Columns + 10))
    for image in scan.slices[6]:
        pixels = np.roll(image.pixel_array, (-11, 7), (0, 1))
        place(image, pixels, steps(image), np.array([11, -7]))


@close
def rounded_geometry(scan):
    rng = np.random.default_rng(0)
    for image in scan.images:
        position = np.array(image.ImagePositionPatient, float) + rng.uniform(-0.02, 0.02, 3)
        cosines = np.array(image.ImageOrientationPatient, float) + rng.uniform(-1e-4, 1e-4, 6)
        image.ImagePositionPatient = decimals(position.round(2))
        image.ImageOrientationPatient = decimals(cosines.round(4))


@close
def end_diastole_in_the_middle(scan):
    for loop in scan.slices:
        pixels = [image.PixelData for image in loop]
        for phase, image in enumerate(loop):
            image.PixelData = pixels[phase - 5]


def long_axis_views(scan):
    """Two cines at right angles to the stack, through the middle of its first slice."""
    views = duplicate(scan, slice(2)).as_series(9)
    first = scan.images[0]
    down, across = steps(first)
    along = np.cross(down, across) / np.linalg.norm(down)
    middle = np.array(first.ImagePositionPatient, float) + (down + across) * first.Rows / 2
    for loop, step in zip(views.slices, (down, across), strict=True):
        Scan([loop]).update(
            ImageOrientationPatient=decimals([v / np.linalg.norm(v) for v in (step, along)]),
            ImagePositionPatient=decimals(middle - (step + along) * first.Rows / 2),
        )
    return views
