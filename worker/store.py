"""Files named by the hash of their content, written so that they survive a power cut."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.networks.model_folder import MANIFEST, ModelFolder

ABANDONED_SECONDS = 6 * 3600
SET_ASIDE, INSTALLATION_ID = "set-aside", "installation-id"


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Staged:
    """On disk in full, but not yet in the store."""

    path: Path
    sha256: str


def staged(path: Path) -> Staged:
    _sync(path)
    return Staged(path, _hash_of(path))


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._objects, self._scratch, self._models = (
            root / n for n in ("objects", "tmp", "models")
        )
        folders = [self._scratch, self._models, *(self._objects / f"{n:02x}" for n in range(256))]
        if not all(folder.exists() for folder in (*folders[:2], folders[-1])):
            self._objects.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in folders:
                folder.mkdir(mode=0o700, exist_ok=True)
            for parent in (self._objects, root):
                _sync(parent)

    def path(self, sha256: str) -> Path:
        return self._objects / sha256[:2] / sha256

    @contextmanager
    def stage(self, data: bytes) -> Iterator[Staged]:
        descriptor, name = tempfile.mkstemp(dir=self._scratch)
        path = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            yield Staged(path, hashlib.sha256(data).hexdigest())
        finally:
            path.unlink(missing_ok=True)

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            yield Path(folder)

    def admit(self, *files: Staged) -> None:
        """Call it in the transaction that refers to the files, so that none is left unowned."""
        targets = [self.path(file.sha256) for file in files]
        for file, target in zip(files, targets, strict=True):
            if self.problem(file.sha256):  # missing, or damaged and now mended
                file.path.rename(target)
            os.utime(target)  # a file that is this new is never taken for unowned
        for folder in {target.parent for target in targets}:
            _sync(folder)

    def unlink(self, sha256: str) -> bool:
        """Whether there was such a file, in the store or set aside."""
        found = [p for p in (self.path(sha256), self.root / SET_ASIDE / sha256) if p.exists()]
        for path in found:
            path.unlink(missing_ok=True)
        return bool(found)

    def listing(self) -> Iterator[list[str]]:
        """The hashes of all stored files, a folder at a time."""
        for folder in self._objects.iterdir():
            yield [path.name for path in folder.iterdir()]

    def set_aside(self, sha256: str) -> None:
        (self.root / SET_ASIDE).mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # another dispatcher was quicker
            os.utime(self.path(sha256))
            self.path(sha256).rename(self.root / SET_ASIDE / sha256)

    def put_back(self, sha256: str) -> None:
        with suppress(FileNotFoundError):
            file = Staged(self.root / SET_ASIDE / sha256, sha256)
            self.admit(file)
            file.path.unlink()

    def aside(self) -> list[Path]:
        """Each file's time is when it was set aside."""
        return list((self.root / SET_ASIDE).glob("*"))

    def unfinished(self) -> list[Path]:
        """Files that are being written, or that killed processes left."""
        return [Path(folder, name) for folder, _, names in os.walk(self._scratch) for name in names]

    def installation_id(self) -> str | None:
        path = self.root / INSTALLATION_ID
        return path.read_text().strip() if path.exists() else None

    def set_installation_id(self, text: str) -> None:
        with self.stage(f"{text}\n".encode()) as file:
            file.path.rename(self.root / INSTALLATION_ID)
        _sync(self.root)

    def problem(self, sha256: str) -> str | None:
        try:
            return None if _hash_of(self.path(sha256)) == sha256 else "was altered"
        except FileNotFoundError:
            return "is missing"

    def intact_path(self, sha256: str) -> Path:
        if problem := self.problem(sha256):
            raise OSError(
                f"the stored file {sha256} {problem}: send the study again, or restore it"
            )
        return self.path(sha256)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def sweep(self) -> None:
        """Remove what killed processes left half written."""
        for entry in self._scratch.iterdir():
            try:
                if entry.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
            except FileNotFoundError:
                continue

    def model_path(self, model_id: str) -> Path:
        return self._models / model_id

    def keep_model(self, folder: ModelFolder) -> None:
        """So that a prediction can be replayed after the model has been replaced."""
        target = self.model_path(folder.id)
        if target.exists():
            return
        with self.workspace() as workspace:
            copy = workspace / "model"
            copy.mkdir()
            for name in (MANIFEST, *folder.hashes):
                _sync(Path(shutil.copyfile(folder.path / name, copy / name)))
            _sync(copy)
            try:
                copy.rename(target)
            except OSError:
                if not target.exists():
                    raise
        _sync(self._models)
