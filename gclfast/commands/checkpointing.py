"""Keeps a run's checkpoints in --out, for --resume."""

from collections.abc import Iterator
from contextlib import contextmanager

from gclfast.errors import DivergedError
from gclfast.training.checkpoints import Checkpoints


@contextmanager
def checkpointed(checkpoints: Checkpoints | None, seed: int) -> Iterator[None]:
    """Let the checkpoints outlive the block only if they are of use. `seed` is the first one."""
    if checkpoints is None:
        yield
        return
    try:
        yield
    except KeyboardInterrupt:
        if checkpoints.path(seed).name not in checkpoints.own:
            raise
        folder = checkpoints.folder.path
        remedy = f"{folder} has a checkpoint: add --resume to this command to go on."
        if checkpoints.folder.earlier is not None:
            remedy += f" The earlier results are in {checkpoints.folder.earlier}."
        raise KeyboardInterrupt(remedy) from None
    except DivergedError:
        if not checkpoints.resume:
            checkpoints.delete_unasked()  # Resuming would diverge again.
        raise
    checkpoints.delete_unasked()
