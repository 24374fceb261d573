"""Takes up the run of a checkpoint in --out, and keeps a new run's checkpoints there."""

from collections.abc import Iterator
from contextlib import contextmanager

from gclfast.commands.train_flags import TrainFlags
from gclfast.errors import DivergedError, InputError
from gclfast.models.checkpoints import Checkpoints, stored_run
from gclfast.runtime.ranks import Ranks, on_all_ranks
from gclfast.runtime.typing import Json


def resumed_run(flags: TrainFlags, ranks: Ranks) -> tuple[TrainFlags, Json]:
    """Return the flags with a checkpoint's own settings, and the options that read its data."""
    if not flags.resume or flags.output is None:
        return flags, {}
    folder, seed = flags.output.folder.path, flags.settings.get("seed", 0)
    stored = ranks.from_leader(lambda: stored_run(folder, flags.request.noun, seed))
    if stored is None:
        return flags, {}
    origin, settings = stored
    if flags.preset not in (None, origin.preset):
        raise on_all_ranks(
            InputError(
                f"The checkpoint in {folder} was trained with --preset {origin.preset}. Leave out "
                "--preset, or leave out --resume to train from the start."
            )
        )
    source = flags.source.with_options(**origin.reading)
    flags = flags._replace(source=source, preset=origin.preset, settings=settings | flags.settings)
    return flags, origin.reading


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
