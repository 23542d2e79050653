"""A model folder's manifest: its files, their hashes and their settings. Free of torch."""

import hashlib
import json
from pathlib import Path
from typing import Any

SHIPPED = Path(__file__).parents[1] / "weights"
MANIFEST = "model.json"
FORMAT = 2
"""Also versions the preprocessing in `inputs.py`, which the weights depend on.

Format 2 has a set of networks for each fold of a cross-validation. Format 1 has a single set,
whose segmenter reads no valves, and no calibration.
"""


class ModelError(Exception):
    """The model folder, or the device asked for, cannot be used."""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fold_file(name: str, fold: int | None) -> str:
    return name if fold is None else f"fold{fold}.{name}"


class ModelFolder:
    def __init__(self, path: Path | None = None) -> None:
        self.path = path or SHIPPED
        try:
            text = (self.path / MANIFEST).read_bytes()
            self.manifest: dict[str, Any] = json.loads(text)
        except (OSError, ValueError) as error:
            raise ModelError(
                f"{self.path} is not a model folder ({error}). `cinebeat train` makes one."
            ) from error
        if (found := self.manifest.get("format")) not in (1, FORMAT):
            raise ModelError(f"{self.path} has format {found}, and needs {FORMAT} or older.")
        self.id = sha256(text)
        """Covers every file, because the manifest holds their hashes."""
        self._files: dict[str, bytes] = {}

    @property
    def hashes(self) -> dict[str, str]:
        return dict(self.manifest["files"])

    @property
    def trained_on(self) -> list[set[str]]:
        """For each fold, the fingerprints of the patients that its networks learnt from."""
        return [set(fold["trained_on"]) for fold in self.manifest.get("folds", [self.manifest])]

    def part(self, name: str, fold: int | None) -> bytes | None:
        """A fold's own file of that name, or else the model's; `None` if there is neither."""
        found = next((n for n in (fold_file(name, fold), name) if n in self.hashes), None)
        return self.read(found) if found else None

    def read(self, name: str) -> bytes:
        """Kept once read, so that a running worker does not see the folder being replaced."""
        if name not in self._files:
            self._files[name] = self._checked(name)
        return self._files[name]

    def _checked(self, name: str) -> bytes:
        try:
            data = (self.path / name).read_bytes()
        except OSError as error:
            raise ModelError(f"{self.path / name} cannot be read. Restore it.") from error
        if sha256(data) != self.hashes.get(name):
            raise ModelError(f"{self.path / name} does not match its hash. Restore it.")
        return data

    def verify(self) -> None:
        for name in self.hashes:
            self._checked(name)


def write_model_folder(path: Path, files: dict[str, bytes], settings: dict[str, Any]) -> None:
    path.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (path / name).write_bytes(data)
    hashes = {name: sha256(data) for name, data in files.items()}
    manifest = {**settings, "format": FORMAT, "files": hashes}
    (path / MANIFEST).write_bytes(json.dumps(manifest, indent=1, sort_keys=True).encode() + b"\n")
