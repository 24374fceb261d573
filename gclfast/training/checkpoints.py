"""A run's progress on disk, in one file for each seed."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from gclfast.errors import InputError, option
from gclfast.runtime.atomic import current, staged
from gclfast.runtime.typing import Json
from gclfast.training.history import Epoch, Progress
from gclfast.training.settings import Config, config_from, keyword_of, portable_settings
from gclfast.training.tensor_file import read_tensors, require_stamp, stamp, write_tensors

# An epoch does not depend on how many follow it, so a run may be made longer.
_MAY_CHANGE = ("epochs", "precision", "device", "backend")


def _remedy() -> str:
    return f"Leave out {option('resume')} to train from the start."


def checkpoint_name(seed: object) -> str:
    return f"checkpoint-seed{seed}.safetensors"


def _read(path: Path, kind: str) -> tuple[Json, Json]:
    state, record, _ = read_tensors(path, _remedy())
    require_stamp(path, record, f"{kind}-checkpoint")
    return state, record


def _fixed_settings(settings: Json) -> Json:
    return {name: value for name, value in settings.items() if name not in _MAY_CHANGE}


def _changes(record: Json, config: Config) -> dict[str, str]:
    """Describe each setting that the checkpoint's run had otherwise."""
    stored = portable_settings(config_from(type(config), record["config"]))
    return {
        name: f"{option(keyword_of(name), str(stored[name]))} (now {value})"
        for name, value in _fixed_settings(portable_settings(config)).items()
        if stored[name] != value
    }


def former_preset(folder: Path, kind: str, config: Config, given: Json) -> Json:
    """Return what a checkpoint's run took from its preset, if the preset has changed since.

    `given` are the command's own settings, with the preset's name. The first release's checkpoints
    do not record them, so there a setting that is left out now counts as the preset's.
    """
    path = current(folder, checkpoint_name(config.seed))
    if not path.exists():
        return {}
    record = _read(path, kind)[1]
    changed = set(_changes(record, config))
    if len(record["history"]) > config.epochs:
        changed.add("epochs")
    earlier = record.get("given", _fixed_settings(given))
    # A run on whole graphs once had no preset to name.
    same_command = earlier | {"preset": earlier["preset"] or "paper"} == _fixed_settings(given)
    if not (changed and same_command and changed.isdisjoint(given)):
        return {}
    stored = portable_settings(config_from(type(config), record["config"]))
    return {name: stored[name] for name in stored if name not in (*given, "precision")}


class Checkpoints:
    """The checkpoints of runs on one data set, of the `kind` "node" or "graph".

    `every` is in epochs, or None for only when needed. `given` is as for `former_preset`.
    """

    def __init__(
        self,
        folder: Path,
        kind: str,
        checksum: Callable[[], str],
        every: int | None,
        resume: bool,
        given: Json,
    ) -> None:
        self.folder, self.every, self.resume = folder, every, resume
        self._kind, self._checksum_of_data, self._given = kind, checksum, given
        self._used: set[int] = set()

    @cached_property
    def _data_checksum(self) -> str:
        return self._checksum_of_data()

    def path(self, seed: int) -> Path:
        return current(self.folder, checkpoint_name(seed))

    def write(self, config: Config, progress: Progress) -> None:
        record = {
            **stamp(f"{self._kind}-checkpoint"),
            "config": portable_settings(config),
            "given": _fixed_settings(self._given),
            "graph_sha256": self._data_checksum,
            "history": progress.history,
        }
        with staged(self.folder) as scratch:
            write_tensors(scratch / checkpoint_name(config.seed), progress.state, record)
        self._used.add(config.seed)

    def read(self, config: Config, first: bool) -> Progress | None:
        """Return this seed's progress, if any. A command's `first` seed gets one before others."""
        path = self.path(config.seed)
        if not path.exists():
            if first and (others := sorted(self.folder.glob(checkpoint_name("*")))):
                raise InputError(
                    f"{self.folder} has {others[0].name}, but no checkpoint for "
                    f"{option('seed', config.seed)}. Pass the seed of the first run. {_remedy()}"
                )
            return None
        state, record = _read(path, self._kind)
        if changes := _changes(record, config).values():
            raise InputError(
                f"{path} was trained with {', '.join(changes)}. Pass the same settings. {_remedy()}"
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
        self._used.add(config.seed)
        return Progress(history, state)

    def release(self) -> None:
        """Delete the checkpoints that this command used, unless the user asked for them."""
        for seed in self._used if self.every is None else ():
            self.path(seed).unlink(missing_ok=True)
