"""Changes several files of a folder as one, whenever the process is killed or the disk fills.

The new files are written to a staging folder, and one rename of that folder commits them. The old
files then move out of the way, and only after that do the new ones move into place. If that is cut
short, `current` still finds the new files, and the next write finishes the moves.
"""

import errno
import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from gclfast.errors import InputError, python_or_command

EARLIER = "earlier"
_STAGING, _COMMITTED, _PLAN = ".gclfast-staging", ".gclfast-committed", ".set-aside.json"


class SetAside(NamedTuple):
    """These files move to the folder earlier/NUMBER. Without a number, they are deleted."""

    names: list[str]
    number: int | None


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn the system's errors into one that names the folder and a remedy."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space, or choose" if full else "Choose"
        place = python_or_command(python="folder", command="--out")
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. {remedy} another {place}."
        ) from error


def require_writable(folder: Path, size: int = 0) -> None:
    """Fail before training would be wasted, and leave nothing behind."""
    with explained(folder):
        with suppress(FileNotFoundError):
            folder.lstat()  # This fails for a name that the file system cannot hold.
        candidates = (folder, *folder.absolute().parents)
        existing = next(path for path in candidates if os.path.lexists(path))
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"\0")
        if size > (free := shutil.disk_usage(existing).free):
            raise OSError(
                errno.ENOSPC,
                f"the results need over {size / 1e6:,.1f} MB, and {free / 1e6:,.1f} MB are free",
            )


def current(folder: Path, name: str) -> Path:
    """Return where the last committed version of a file is."""
    committed = folder / _COMMITTED / name
    return committed if os.path.exists(committed) else folder / name


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _set_aside(folder: Path, plan: SetAside) -> None:
    for path in [path for path in sorted(folder.iterdir()) if path.name in plan.names]:
        if plan.number is None:
            path.unlink()
        else:
            place = folder / EARLIER / str(int(plan.number))
            place.mkdir(parents=True, exist_ok=True)
            path.replace(place / path.name)


def _finish_moves(folder: Path) -> None:
    committed = folder / _COMMITTED
    if not committed.is_dir():
        return
    # The plan goes before any new file arrives, so a second attempt never sets one of those aside.
    if (plan := committed / _PLAN).exists():
        _set_aside(folder, SetAside(*json.loads(plan.read_bytes())))
        plan.unlink()
    for path in sorted(committed.iterdir()):
        path.replace(folder / path.name)
    committed.rmdir()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of a folder, after finishing what a killed one has left undone."""
    with explained(folder), _opened(folder) as descriptor:
        # Some network file systems can neither lock nor flush a folder.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        _finish_moves(folder)
        yield
        with suppress(OSError):
            os.fsync(descriptor)


@contextmanager
def staged(folder: Path, make_room: Callable[[list[str]], SetAside]) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `folder` if the block succeeds.

    `make_room` gets their names, and says which of the present files must leave first.
    """
    scratch = folder / _STAGING
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
            write_json(scratch / _PLAN, make_room(sorted(os.listdir(scratch))))
            for path in scratch.iterdir():
                with _opened(path) as file:
                    os.fsync(file)
            scratch.rename(folder / _COMMITTED)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        _finish_moves(folder)


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")
