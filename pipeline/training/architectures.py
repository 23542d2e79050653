"""The shapes of new networks, and how a heart is shown to them."""

from pipeline.geometry.view import Framing
from pipeline.networks.outputs import CHANNELS
from pipeline.networks.unet import Architecture

FRAMING = Framing(shape=(96, 112), fill=0.76, pixel_range_mm=(1.0, 2.0))
LOCATOR_PIXEL_MM = 3.0
ARCHITECTURES = {
    "locator": Architecture(
        in_channels=3,
        out_channels=4,
        widths=(16, 32, 48, 64),
        encoder_depths=(1, 1, 1, 2),
        decoder_depths=(1, 1, 1),
        sharp_output=False,
    ),
    "segmenter": Architecture(
        in_channels=3,
        out_channels=CHANNELS,
        widths=(32, 64, 96, 128),
        encoder_depths=(1, 2, 2, 3),
        decoder_depths=(2, 1, 1),
        sharp_output=True,
    ),
    "flow": Architecture(
        in_channels=2,
        out_channels=2,
        widths=(24, 48, 64, 96),
        encoder_depths=(1, 2, 2, 2),
        decoder_depths=(1, 1, 1),
        sharp_output=False,
    ),
}
