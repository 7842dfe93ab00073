"""Files that appear whole or not at all, and temporary folders that do not outlast a killed run for long."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from .errors import Error

# The core clears the names that start with ".onnxq-" whenever it writes to a folder, so the hidden one differs.
_PREFIX, _HIDDEN_PREFIX = "onnxq-scratch-", ".onnxq.scratch-"
_LOCK, _WORK = "lock", "work"


@contextlib.contextmanager
def scratch_folder(within: Path | None = None) -> Iterator[Path]:
    """Yields an empty folder, in the system's temporary one or hidden ``within`` another, and removes it afterwards.

    Its owner holds a lock, which ends with the process. Folders in the same place whose lock is free are cleared.
    """
    clear_leftovers(within)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX if within is None else _HIDDEN_PREFIX, dir=within))
    try:
        with (folder / _LOCK).open("wb", buffering=0) as lock:
            _try_lock(lock)
            lock.write(b"held")  # until now, another run must not take it for abandoned
            (folder / _WORK).mkdir()
            yield folder / _WORK
    finally:
        _remove(folder)


def clear_leftovers(within: Path | None = None) -> None:
    """Removes the scratch folders of this user's runs that were killed."""
    parent, prefix = (Path(tempfile.gettempdir()), _PREFIX) if within is None else (within, _HIDDEN_PREFIX)
    for folder in parent.glob(f"{prefix}*"):
        with contextlib.suppress(OSError):
            if folder.is_symlink() or (sys.platform != "win32" and folder.stat().st_uid != os.getuid()):
                continue
            if not (folder / _LOCK).stat().st_size:
                continue
            with (folder / _LOCK).open("r+b") as lock:
                is_abandoned = _try_lock(lock)
            if is_abandoned:
                _remove(folder)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, whose file takes the place of ``path`` if no exception is raised."""
    try:
        with scratch_folder(path.absolute().parent) as folder:
            yield folder / path.name
            (folder / path.name).replace(path)
    except OSError as error:
        raise cannot_write(path, error) from error


def nearest_folder(path: Path) -> Path:
    """The folder itself or, if it does not exist yet, the closest one above it: a place on the same file system."""
    return next(folder for folder in (path, *path.absolute().parents) if folder.exists())


def cannot_write(path: Path, error: OSError) -> Error:
    return Error(f"{path} cannot be written: {error.strerror}", "free some space, or choose another place")


def _try_lock(file: BinaryIO) -> bool:
    """False too on a file system without locks, where nothing is then cleared."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove(folder: Path) -> None:
    """The lock goes last, so that the next run finishes the job if this one is killed."""
    shutil.rmtree(folder / _WORK, ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)
