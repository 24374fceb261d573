"""A run's progress on disk, in one file for each seed."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from gclfast.errors import InputError, option
from gclfast.runtime.atomic import current
from gclfast.runtime.results import ResultFolder, checkpoint_name
from gclfast.runtime.typing import Json
from gclfast.training.history import Epoch, Progress
from gclfast.training.migration import migrated
from gclfast.training.settings import Config, config_from, keyword_of, portable_settings
from gclfast.training.tensor_file import read_tensors, require_stamp, stamp, write_tensors

# An epoch does not depend on how many follow it, so a run may be made longer.
_MAY_CHANGE = ("epochs", "precision")


class Origin(NamedTuple):
    """How a checkpoint's run was set up, beyond its settings."""

    kind: str  # It is "node" or "graph".
    preset: str
    reading: Json  # These keywords of the readers apply again when the run is resumed.


def _remedy() -> str:
    return f"Leave out {option('resume')} to train from the start."


def _read(path: Path, kind: str) -> tuple[Json, dict[str, Tensor]]:
    state, record, _ = read_tensors(path, _remedy())
    require_stamp(path, record, f"{kind}-checkpoint")
    return migrated(record, state)


def stored_run(folder: Path, kind: str, seed: int) -> tuple[Origin, Json] | None:
    """Return the origin and the settings of the run that this seed's checkpoint belongs to."""
    path = current(folder, checkpoint_name(seed))
    if path.exists():
        record = _read(path, kind)[0]
        return Origin(kind, record["preset"], record["reading"]), record["config"]
    if others := sorted(ResultFolder(folder).checkpoints()):
        raise InputError(
            f"{folder} has {others[0]}, but no checkpoint for {option('seed', seed)}. Pass "
            f"the seed of the first run. {_remedy()}"
        )
    return None


def _changes(record: Json, config: Config) -> list[str]:
    """Describe each setting that the checkpoint's run had otherwise."""
    stored = portable_settings(config_from(type(config), record["config"]))
    return [
        f"{option(keyword_of(name), str(stored[name]))} (now {value})"
        for name, value in portable_settings(config).items()
        if name not in _MAY_CHANGE and stored[name] != value
    ]


class Checkpoints:
    """The checkpoints of runs on one data set. `every` is in epochs, or None for when needed."""

    def __init__(
        self,
        folder: ResultFolder,
        origin: Origin,
        checksum: Callable[[], str],
        every: int | None,
        resume: bool,
    ) -> None:
        self.folder, self.every, self.resume = folder, every, resume
        self._origin, self._checksum_of_data = origin, checksum
        # A finished run's checkpoint is one of its results, if the user asked for it.
        self._inherits_kept = self._extends = False
        self._used: set[str] = set()

    @cached_property
    def _data_checksum(self) -> str:
        return self._checksum_of_data()

    @property
    def own(self) -> set[str]:
        """These files belong to this run. Any other checkpoint in the folder is an earlier one."""
        return self.folder.checkpoints() if self.resume else self._used

    def path(self, seed: int) -> Path:
        return current(self.folder.path, checkpoint_name(seed))

    def write(self, config: Config, progress: Progress) -> None:
        finished = len(progress.history) == config.epochs
        record = {
            **stamp(f"{self._origin.kind}-checkpoint"),
            "preset": self._origin.preset,
            "config": portable_settings(config),
            "reading": self._origin.reading,
            "kept": self._inherits_kept or (self.every is not None and finished),
            "graph_sha256": self._data_checksum,
            "history": progress.history,
        }
        name = checkpoint_name(config.seed)
        with self.folder.checkpointing(self.own, self._extends) as scratch:
            write_tensors(scratch / name, progress.state, record)
        self._used.add(name)
        self._extends = False

    def read(self, config: Config) -> Progress | None:
        """Return this seed's progress, if it has any."""
        path = self.path(config.seed)
        if not path.exists():
            return None
        record, state = _read(path, self._origin.kind)
        if changes := _changes(record, config):
            raise InputError(
                f"{path} was trained with {', '.join(changes)}. Leave out those flags, since a "
                f"checkpoint has its own settings. {_remedy()}"
            )
        if record["graph_sha256"] != self._data_checksum:
            raise InputError(
                f"{path} was trained on other edges or features. Pass the same data. {_remedy()}"
            )
        history = [Epoch(*epoch) for epoch in record["history"]]
        if len(history) > config.epochs:
            raise InputError(
                f"{path} is at epoch {len(history)}, past {option('epochs', config.epochs)}. "
                f"{_remedy()}"
            )
        if record["kept"] and not self._inherits_kept:
            self._inherits_kept = True
            self._extends = len(history) == record["config"]["epochs"]
        self._used.add(path.name)
        return Progress(history, state)

    def delete_unasked(self) -> None:
        """Delete the checkpoints that this command used, unless the user asked for them."""
        if self.every is not None or self._inherits_kept:
            return
        for name in self._used:
            (self.folder.path / name).unlink(missing_ok=True)
