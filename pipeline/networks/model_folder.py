"""A model folder's manifest: its files, their hashes and their settings. Free of torch."""

import hashlib
import json
from pathlib import Path
from typing import Any

SHIPPED = Path(__file__).parents[1] / "weights"
MANIFEST = "model.json"
FORMAT = 1
"""Also versions the preprocessing in `inputs.py`, which the weights depend on."""


class ModelError(Exception):
    """The model folder, or the device asked for, cannot be used."""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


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
        if self.manifest.get("format") != FORMAT:
            raise ModelError(f"{self.path} has format {self.manifest.get('format')}, not {FORMAT}.")
        self.id = sha256(text)
        """Covers every file, because the manifest holds their hashes."""
        self._files: dict[str, bytes] = {}

    @property
    def hashes(self) -> dict[str, str]:
        return dict(self.manifest["files"])

    @property
    def trained_on(self) -> set[str]:
        """Fingerprints of the patients that the networks learnt from."""
        return set(self.manifest["trained_on"])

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
