"""Trained models, loaded onto a device and ready to run."""

from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from pipeline.geometry.view import Framing
from pipeline.networks.calibration import CALIBRATION, Calibration
from pipeline.networks.model_folder import ModelError, ModelFolder
from pipeline.networks.unet import Architecture, UNet
from pipeline.right_of_way import RIGHT_OF_WAY

CPU_BATCH_PIXELS = 110_000
"""A batch whose activations stay in a CPU's cache."""
CUDA_BATCH_PIXELS = 8_000_000


def choose_device(name: str) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N`."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(
            f"The device {name!r} was asked for, and torch sees {torch.cuda.device_count()} CUDA "
            'devices. Install the NVIDIA driver and a CUDA build of torch, or set device = "cpu".'
        )
    return device


def is_lost(device: torch.device) -> bool:
    """After most faults CUDA fails every later call, and only a new process can use it."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError:
        return True
    return False


def fast_precision(device: torch.device) -> torch.dtype:
    """Half precision only where the hardware has it: emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def _tuples(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in settings.items()}


def load_unet(folder: ModelFolder, name: str, fold: int = 0) -> UNet:
    unet = UNet(Architecture(**_tuples(folder.manifest["networks"][name])))
    if (weights := folder.part(f"{name}.safetensors", fold)) is None:
        raise ModelError(f"{folder.path} has no {name} for fold {fold}. Restore it.")
    unet.load_state_dict(safetensors.torch.load(weights))
    return unet


def load_framing(folder: ModelFolder) -> Framing:
    return Framing(**_tuples(folder.manifest["framing"]))


class Network:
    def __init__(self, unet: UNet, device: torch.device, dtype: torch.dtype) -> None:
        unet.fuse()
        self.stride = unet.architecture.stride
        self.unet = unet.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dtype = dtype
        self.batch_pixels = CUDA_BATCH_PIXELS if device.type == "cuda" else CPU_BATCH_PIXELS

    def _run(self, images: Tensor) -> Tensor:
        """By default cuDNN rounds float32 to ten bits, and may add in any order.

        Its flags are the whole process's, so one thread at a time may set them.
        """
        with (
            RIGHT_OF_WAY,
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
        ):
            output: Tensor = self.unet(images.to(self.dtype))
        return output

    def __call__(self, images: Tensor) -> Tensor:
        """Run in batches, halving them for good if the device runs out of memory."""
        while True:
            batch = max(1, self.batch_pixels // images[0, 0].numel())
            try:
                return torch.cat([self._run(part) for part in images.split(batch)])
            except torch.OutOfMemoryError:
                if min(batch, len(images)) == 1:
                    raise
                self.batch_pixels = min(batch, len(images)) // 2 * images[0, 0].numel()


class Models:
    """The first fold's networks see every phase, and every fold's segmenter sees ED and ES.

    With `fold`, that fold stands alone, so that it can be scored on the patients it never saw.
    """

    def __init__(
        self,
        folder: ModelFolder | None = None,
        *,
        device: str = "auto",
        float32: bool = False,
        fold: int | None = None,
    ) -> None:
        self.folder, self.fold = folder or ModelFolder(), fold
        self.device = choose_device(device)
        self.dtype = torch.float32 if float32 else fast_precision(self.device)
        self.framing = load_framing(self.folder)
        self.locator_pixel_mm: float = self.folder.manifest["locator_pixel_mm"]
        folds = range(len(self.folder.trained_on)) if fold is None else [fold]
        self.locator, self.flow = (self._load(name, folds[0]) for name in ("locator", "flow"))
        self.segmenters = [self._load("segmenter", each) for each in folds]
        stored = self.folder.part(CALIBRATION, fold)
        self.calibration = Calibration.from_json(stored) if stored else Calibration()

    def _load(self, name: str, fold: int) -> Network:
        return Network(load_unet(self.folder, name, fold), self.device, self.dtype)

    def only(self, fold: int) -> Models:
        float32 = self.dtype is torch.float32
        return Models(self.folder, device=str(self.device), float32=float32, fold=fold)

    @property
    def provenance(self) -> dict[str, str]:
        on_gpu = self.device.type == "cuda"
        return {
            "model": self.folder.id,
            **self.folder.hashes,
            **({"readers": self.calibration.readers} if self.calibration.spreads else {}),
            "device": torch.cuda.get_device_name(self.device) if on_gpu else "cpu",
            "precision": str(self.dtype).removeprefix("torch."),
            "torch": str(torch.__version__),
        }
