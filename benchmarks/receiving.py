"""300 instances from dcmtk's storescu, to cinebeat and to its peers."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.timing import Options, say, seconds
from tests.support.installation import Installation
from tests.support.servers import LOOPBACK, Orthanc, Server, program

ROUNDS = 7


class Storescp(Server):
    def command(self) -> list[str]:
        return [program("storescp"), "--fork", "+B", str(self.port)]


@contextmanager
def _receiver(name: str, folder: Path) -> Iterator[tuple[int, str]]:
    """Empty each time: a repeat would be cheaper to take."""
    if name == "cinebeat":
        folder.mkdir()
        with Installation(folder, listener={"quiet_seconds": 600}) as site:
            site.start("listen")
            yield site.port, "CINEBEAT"
        shutil.rmtree(folder)
    else:
        with Orthanc() if name == "Orthanc" else Storescp() as server:
            yield getattr(server, "dicom_port", server.port), "ORTHANC"


def _send(files: list[Path], senders: int, port: int, title: str, nagle: bool) -> None:
    command = [program("storescu"), "-aec", title, LOOPBACK, str(port)]
    environment = os.environ | {"TCP_NODELAY": "0" if nagle else "1"}
    running = [
        subprocess.Popen([*command, *files[n::senders]], env=environment) for n in range(senders)
    ]
    if any([process.wait() for process in running]):  # noqa: C419 - every sender is waited for
        raise SystemExit("A sender failed.")


def run(options: Options) -> None:
    files = sorted(options.study().iterdir())

    def timed(senders: int, *names: str, nagle: bool = False) -> list[float]:
        """They take turns, so that a change in the host's load falls on all alike."""
        times: dict[str, list[float]] = {name: [] for name in names}
        for name in names * ROUNDS:
            with _receiver(name, options.folder / "site") as (port, title):
                times[name].append(seconds(partial(_send, files, senders, port, title, nagle)))
        return list(map(median, times.values()))

    for senders in (1, 8):
        ours, orthanc, storescp = timed(senders, "cinebeat", "Orthanc", "storescp")
        say(
            f"{senders} sender(s): {ours:.2f} s, {ours / orthanc:.2f} times Orthanc's "
            f"{orthanc:.2f} s; storescp, which neither syncs nor indexes, {storescp:.2f} s"
        )
    say(f"1 sender with Nagle's algorithm on: {timed(1, 'cinebeat', nagle=True)[0]:.2f} s")
