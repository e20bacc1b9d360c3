"""A lease is a file that tells exports on other machines that an output is taken. Its holder keeps rewriting it.

It lies beside the output, so that an output which is then refused has not been touched. Where nothing can be written
there, it lies inside. The lease is ours, since those of `filelock` need a local path.
"""

from __future__ import annotations

import copy
import json
import os
import socket
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass

from lrp._base.errors import Error, UnfinishedError
from lrp._io.driver import DeniedError
from lrp._io.store.location import Location

INNER_LEASE = ".lrp-lock"

Holder = dict[str, str | int | float]  # the host, the process, the export's id and the time of the last renewal


@dataclass(frozen=True)
class LeaseFile:
    folder: Location
    name: str

    def holder(self) -> Holder | None:
        """Return who holds the lease. That is empty if nobody does, and None if the file may not be read."""
        try:
            return dict(json.loads(self.folder.read(self.name) or "{}"))
        except (ValueError, TypeError):
            return {}
        except (OSError, DeniedError):  # as for credentials that reach no further than the output
            return None

    def remove(self) -> None:
        self.folder.remove(self.name)
        self.folder.sweep(only=self.name)


class Lease:
    """A Lease is one export's claim to an output. A copy in a Ray worker can check it too."""

    def __init__(self, location: Location, trusted_for: float) -> None:
        """For `trusted_for` seconds after the lease was last seen to be ours, a write does not look at it again."""
        parent, name = location.beside()
        self.beside = LeaseFile(parent, f".{name}.lock")
        self.inside = LeaseFile(copy.copy(location), INNER_LEASE)  # The copy is not guarded by this lease.
        self._file = self.beside
        self._me = {"host": socket.gethostname(), "process": os.getpid(), "export": uuid.uuid4().hex}
        self._trusted_for = trusted_for
        self._checked = 0.0  # by the wall clock, since the monotonic one stands still while a machine sleeps
        self._was_seen = False
        self._is_lost = False

    def __getstate__(self) -> dict[str, object]:
        """Forget having seen the lease, since a worker's machine may share the output and not what is beside it."""
        return vars(self) | {"_was_seen": False}

    def take(self) -> None:
        """Write the lease for the first time. Any that is still there has been found to be a dead export's."""
        if self.inside.holder():
            self.inside.remove()
        try:
            self.renew()
        except UnfinishedError:
            self._file = self.inside
            self.renew()

    def renew(self) -> None:
        self._file.folder.write(self._file.name, json.dumps({**self._me, "time": time.time()}).encode())

    def is_mine(self) -> bool:
        """Look at the lease. One that was there and is gone may have been taken by an export that has ended since."""
        started = time.time()
        was_seen = self._was_seen  # Other threads check too, and one of them may see the lease after this one looked.
        holder = self._file.holder()
        if holder:
            self._was_seen = True
            if holder.get("export") != self._me["export"]:
                self._is_lost = True
        elif holder is not None and was_seen:
            self._is_lost = True
        # An export that cannot write beside the output may not see our lease there, so we give way to it.
        if self._file is self.beside and self.inside.holder():
            self._is_lost = True
        self._checked = started
        return not self._is_lost

    def check(self) -> None:
        """Raise if another export has taken over, as after this machine has slept."""
        if not self._is_lost and abs(time.time() - self._checked) >= self._trusted_for:
            self.is_mine()
        if self._is_lost:
            raise UnfinishedError(
                f"Another export has taken over {self.inside.folder}. Run this one again when that has ended."
            )

    def release(self) -> None:
        with suppress(Error, OSError):
            holder = self._file.holder()
            if not holder or holder.get("export") == self._me["export"]:
                self._file.remove()
