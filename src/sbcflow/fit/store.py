"""The fit store: append-only files, one for each job, with a checksummed line for each fit.

A line is `<CRC-32> <format version> <fingerprint> <JSON>`. No two jobs write one file, so no
lock is needed, on any file system. A line that is cut short or damaged is a fit not yet done.
"""

import uuid
import zlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sbcflow.core.errors import UserError
from sbcflow.core.records import FORMAT_VERSION, decode, encode
from sbcflow.fit.record import NO_DRAWS, Fit
from sbcflow.models.draws import Draws
from sbcflow.study.batches import batch_name, parse_batch


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)


def _encoded(fit: Fit) -> bytes:
    """A fit as JSON. If it keeps all its draws, they take the place of `names` and `values`."""
    stored = dict(vars(fit))
    draws, files = stored.pop("draws"), stored.pop("script_files")
    if draws.names or files:
        whole = {"sampler": draws.sampler, "log_ratios": draws.log_ratios, "files": files}
        stored["diagnostics"] = fit.diagnostics | {"whole": whole}
        stored |= {"names": list(draws.names), "values": draws.values}
    return encode(stored)


def _decoded(text: bytes) -> Fit:
    fit = Fit(**decode(text))
    if not (whole := fit.diagnostics.pop("whole", None)):
        return fit
    files = whole.pop("files")
    draws = Draws(tuple(fit.names), fit.values, fit.message, diagnostics=fit.diagnostics, **whole)
    return replace(fit, names=[], values=NO_DRAWS.values, draws=draws, script_files=files)


def _would_end_alike(fit: Fit, timeout: float | None) -> bool:
    """Whether a stored fit would end in the same way under the present timeout."""
    if fit.status == "timeout":
        return timeout is not None and timeout <= fit.seconds
    # The first release, which kept no elapsed time, stored a machine's failures as the algorithm's.
    if fit.status == "failed" and "elapsed" not in fit.diagnostics:
        return False
    return timeout is None or fit.diagnostics.get("elapsed", fit.seconds) <= timeout


class FitStore:
    """The fits in one folder of the store that can belong to a batch of simulations."""

    def __init__(self, folder: Path, sims: range, inputs_hold: Callable[[Fit], bool]) -> None:
        """`inputs_hold` says whether all that the user's code read for a fit is as it was."""
        self._inputs_hold = inputs_hold
        self._job_file = folder / f"{batch_name(sims)}.{uuid.uuid4().hex[:12]}.fits"
        self._has_added = False
        self._places: dict[str, list[tuple[Path, int]]] = defaultdict(list)
        for path in sorted(folder.glob("[0-9]*-[0-9]*.fits")):
            held = parse_batch(path.name)
            if held.start < sims.stop and sims.start < held.stop:
                self._index(path)

    def _index(self, path: Path) -> None:
        with path.open("rb") as file:
            offset = 0
            for line in file:
                if line[:8] == _checksum(line[9:]) and line.endswith(b"\n"):
                    _, version, fingerprint, _ = line[:80].split(b" ", 3)
                    if int(version) > FORMAT_VERSION:
                        raise UserError(f"{path} is from a newer sbcflow. Upgrade to open it.")
                    self._places[fingerprint.decode()].append((path, offset))
                offset += len(line)

    def find(self, fingerprint: str, timeout: float | None) -> Fit | None:
        """The fit with this fingerprint, if making it now would end in the same way."""
        cut_off = None
        for path, offset in self._places.get(fingerprint, []):
            with path.open("rb") as file:
                file.seek(offset)
                fit = _decoded(file.readline().split(b" ", 3)[3])
            if _would_end_alike(fit, timeout) and self._inputs_hold(fit):
                if fit.status != "timeout":
                    return fit
                cut_off = fit
        return cut_off

    def add(self, fingerprint: str, fit: Fit) -> None:
        content = b"%d %s %s\n" % (FORMAT_VERSION, fingerprint.encode(), _encoded(fit))
        if not self._has_added:
            self._job_file.parent.mkdir(parents=True, exist_ok=True)
            self._has_added = True
        with self._job_file.open("ab") as file:
            file.write(_checksum(content) + b" " + content)
