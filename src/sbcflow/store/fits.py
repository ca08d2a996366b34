"""The fit store: append-only files, one for each job, with a checksummed line for each fit.

A line is `<CRC-32> <format version> <fingerprint> <JSON>`. No two jobs write one file, so no
lock is needed, on any file system. A line that is cut short or damaged is a fit not yet done.
"""

import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from sbcflow.errors import UserError
from sbcflow.fit.record import Fit
from sbcflow.records import decode, encode
from sbcflow.store import FORMAT_VERSION


def span_name(sims: range) -> str:
    return f"{sims[0]}-{sims[-1]}"


def parse_span(name: str) -> range:
    """The simulations in a file's name, which starts `<first>-<last>`."""
    first, last = name.partition(".")[0].split("-")
    return range(int(first), int(last) + 1)


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)


def _would_end_alike(fit: Fit, timeout: float | None) -> bool:
    if fit.status == "timeout":
        return timeout is not None and timeout <= fit.seconds
    # The first release, which kept no elapsed time, stored a machine's failures as the algorithm's.
    if fit.status == "failed" and "elapsed" not in fit.diagnostics:
        return False
    return timeout is None or fit.diagnostics.get("elapsed", fit.seconds) <= timeout


class FitStore:
    """The stored fits of one cell that can belong to some simulations."""

    def __init__(self, folder: Path, sims: range, inputs_hold: Callable[[Fit], bool]) -> None:
        """`inputs_hold` says whether all that the user's code read for a fit is as it was."""
        self._inputs_hold = inputs_hold
        self._own_file = folder / f"{span_name(sims)}.{uuid.uuid4().hex[:12]}.fits"
        self._has_added = False
        self._places: dict[str, list[tuple[Path, int]]] = defaultdict(list)
        for path in sorted(folder.glob("[0-9]*-[0-9]*.fits")):
            held = parse_span(path.name)
            if held.start < sims.stop and sims.start < held.stop:
                self._index(path)

    def _index(self, path: Path) -> None:
        with path.open("rb") as file:
            offset = 0
            for line in file:
                if line[:8] == _checksum(line[9:]) and line.endswith(b"\n"):
                    _, version, key, _ = line[:80].split(b" ", 3)
                    if int(version) > FORMAT_VERSION:
                        raise UserError(f"{path} is from a newer sbcflow. Upgrade to open it.")
                    self._places[key.decode()].append((path, offset))
                offset += len(line)

    def __len__(self) -> int:
        return len(self._places)

    def find(self, key: str, timeout: float | None) -> Fit | None:
        """The fit with this fingerprint, if making it now would end in the same way."""
        cut_off = None
        for path, offset in self._places.get(key, []):
            with path.open("rb") as file:
                file.seek(offset)
                fit = Fit(**decode(file.readline().split(b" ", 3)[3]))
            if _would_end_alike(fit, timeout) and self._inputs_hold(fit):
                if fit.status != "timeout":
                    return fit
                cut_off = fit
        return cut_off

    def add(self, key: str, fit: Fit) -> None:
        content = b"%d %s %s\n" % (FORMAT_VERSION, key.encode(), encode(vars(fit)))
        if not self._has_added:
            self._own_file.parent.mkdir(parents=True, exist_ok=True)
            self._has_added = True
        with self._own_file.open("ab") as file:
            file.write(_checksum(content) + b" " + content)
