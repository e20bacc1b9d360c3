"""Allow one export at a time for each output, with nothing to clean up after a kill.

On one machine, the kernel's lock on the folder decides. It need not reach other machines, even for a folder that they
share, so there is always a lease as well.
"""

import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import filelock

from lrp._base.errors import Error, UnfinishedError
from lrp._io.store.lease import Lease, LeaseFile
from lrp._io.store.location import Folder, Location

HEARTBEAT = 1.0  # seconds
SILENCE = 15.0  # seconds without a heartbeat after which a holder counts as dead


@contextmanager
def exclusive(location: Location) -> Iterator[None]:
    with _folder_lock(location) as alone_here, _lease(location, alone_here):
        yield


def _busy(location: Location, holder: str = "") -> Error:
    return Error(f"Another export{holder} is writing to {location}. Wait for it to end, or choose another --out.")


@contextmanager
def _folder_lock(location: Location) -> Iterator[bool]:
    """Yield whether no other export on this machine can be writing there."""
    if not isinstance(location, Folder):
        yield False
        return
    if location.path.exists() and not location.path.is_dir():
        raise Error(f"{location} is a file. Give --out a folder's name.")
    made = [folder for folder in (location.path, *location.path.parents) if not folder.exists()]
    try:
        location.path.mkdir(parents=True, exist_ok=True)
        os.listdir(location.path)
    except OSError as error:
        raise Error(f"The folder {location} cannot be made or read: {error.strerror}. Choose another --out.") from error
    with ExitStack() as stack:
        locked = False
        with suppress(OSError):  # not every file system has locks, and Windows opens no folder
            # A `FileLock` would leave a file behind, in an output that may yet be refused or in a read-only parent.
            descriptor = os.open(location.path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            locked = filelock.lock_descriptor(descriptor, blocking=False)
            if not locked:
                raise _busy(location)
        try:
            yield locked
        finally:
            with suppress(OSError):  # only the folders that have stayed empty
                for folder in made:
                    folder.rmdir()


@contextmanager
def _lease(location: Location, alone_here: bool) -> Iterator[None]:
    # On a disk, looking at the lease costs little beside a write. At a URL, it costs as much.
    lease = Lease(location, trusted_for=0 if isinstance(location, Folder) else SILENCE / 3)
    for file in (lease.beside, lease.inside):
        _await_holder(location, file, alone_here)
    started = time.monotonic()
    try:
        lease.take()
    except UnfinishedError as error:
        if not alone_here:  # Otherwise it fails at its first write, unless it is finished and needs none.
            raise Error(f"The export could not start. {error}") from error
    if not alone_here:  # Of two that start together, the one that wrote last goes on.
        time.sleep(HEARTBEAT / 2 + time.monotonic() - started)
    ended = threading.Event()
    keeper = threading.Thread(target=_keep, args=(lease, ended), name="lrp-lease", daemon=True)
    with ExitStack() as stack:
        stack.callback(lease.release)
        if not lease.is_mine():
            raise _busy(location)
        location.guard = lease.check
        stack.callback(setattr, location, "guard", None)
        keeper.start()
        stack.callback(keeper.join)
        stack.callback(ended.set)
        yield


def _keep(lease: Lease, ended: threading.Event) -> None:
    while not ended.wait(HEARTBEAT):
        with suppress(Error):  # A full disk or a lost request is no reason to stop.
            if not lease.is_mine():
                return
            lease.renew()


def _await_holder(location: Location, file: LeaseFile, alone_here: bool) -> None:
    """Return once the lease is free. Watching it for a change needs no agreement between clocks."""
    holder = file.holder()
    if not holder:
        return
    if holder.get("host") == socket.gethostname() and (alone_here or _has_ended(int(holder["process"]))):
        return
    deadline = time.monotonic() + SILENCE
    while time.monotonic() < deadline:
        now = file.holder()
        if not now:
            return
        if now != holder:
            raise _busy(location, f" (process {now.get('process')} on {now.get('host')})")
        time.sleep(HEARTBEAT / 4)


def _has_ended(process: int) -> bool:
    if sys.platform != "win32":  # where signal 0 would end it
        try:
            os.kill(process, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False
