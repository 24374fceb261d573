"""An output folder holds one consistent result. Earlier ones move to earlier/1, earlier/2, ...

A run's metrics list its files. The manifest is a spare copy of the metrics, which the shell empties
before the command starts in `--json > run/metrics.json`.
"""

import filecmp
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from gclfast.errors import InputError, option
from gclfast.runtime.atomic import (
    EARLIER,
    SetAside,
    locked,
    require_writable,
    staged,
    write_json,
)
from gclfast.runtime.typing import Json

MANIFEST, METRICS, REPORT = ".gclfast-manifest.json", "metrics.json", "report.html"
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
FACTORS, SKIPPED, QUERIES = "factor_probabilities.csv", "skipped.csv", "queries.npz"
# Where a run's list is missing, it is taken to have written these.
_USUAL_FILES = ("embeddings.npz", "embeddings.csv", FACTORS, METRICS, REPORT)
_ANSWER_FILES = ("similar.csv", "predictions.csv", "communities.csv", "links.csv")


def checkpoint_name(seed: object) -> str:
    return f"checkpoint-seed{seed}.safetensors"


def part_name(index: int | str, count: int | str) -> str:
    """Name one rank's rows of the embeddings. With `*` for both numbers, this is a pattern."""
    index, count = (z if isinstance(z, str) else f"{z:05d}" for z in (index, count))
    return f"embeddings-{index}-of-{count}.parquet"


def _json_object(path: Path) -> Json:
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}


def _is_empty(path: Path) -> bool:
    return path.is_file() and path.stat().st_size == 0


def write_metrics(scratch: Path, metrics: Json) -> Json:
    """Write the metrics last, and return them with the list of a staging folder's files."""
    listed = metrics | {"files": sorted([METRICS, *os.listdir(scratch)])}
    for name in (METRICS, MANIFEST):
        write_json(scratch / name, listed)
    return listed


class ResultFolder:
    """With `overwrite`, earlier results are deleted instead. The `inputs` always stay in place."""

    def __init__(self, path: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
        self.path, self._overwrite = path, overwrite
        self._inputs = {os.path.realpath(each) for each in inputs}
        self._guesses = False  # Files that are known only by their names are never deleted.
        self.earlier: Path | None = None  # This object has moved files to that folder.

    def checkpoints(self) -> set[str]:
        names = (path.name for path in self.path.glob(checkpoint_name("*")))
        return {name for name in names if re.fullmatch(checkpoint_name(r"\d+"), name)}

    def _results(self) -> set[str]:
        """Return the files that gclfast wrote here, edited since or not, but for checkpoints."""
        names: set[str] = set()
        spare, metrics = (_json_object(self.path / name) for name in (MANIFEST, METRICS))
        records = [record for record in (spare, metrics) if "peak_memory_mb" in record]
        for record in records:
            files = record.get("files")
            names.update(map(str, files) if isinstance(files, list) else _USUAL_FILES)
            self._guesses |= not isinstance(files, list)
        if "gclfast_version" in _json_object(self.path / DESCRIPTION):
            names.update([DESCRIPTION, WEIGHTS])
            if not records and _is_empty(self.path / METRICS):
                names.update([*_USUAL_FILES, *_ANSWER_FILES, "embeddings.parquet"])
                self._guesses = True
        present = {path.name for path in self.path.iterdir() if not path.is_dir()}
        return present & {*names, MANIFEST}

    def _is_input(self, name: str) -> bool:
        return os.path.realpath(self.path / name) in self._inputs

    def _require_replaceable(self, names: Iterable[str], results: set[str]) -> None:
        for path in (self.path / name for name in names):
            if path.is_dir():
                raise IsADirectoryError(f"{path.name} is a folder")
            if self._is_input(path.name):
                raise InputError(
                    f"The results would replace {path}, an input. Choose another {option('out')}."
                )
            if os.path.lexists(path) and not (path.name in results or _is_empty(path)):
                raise InputError(
                    f"{path} is in the way: gclfast writes a file of that name, and this one is "
                    "not part of the folder's last result. Move it, or choose another folder."
                )
        earlier = self.path / EARLIER
        if results and not self._overwrite and os.path.lexists(earlier) and not earlier.is_dir():
            raise NotADirectoryError(f"{EARLIER} is not a folder, so the last results cannot move")

    def require_room(self, names: Iterable[str]) -> None:
        """Refuse, before training, a folder that `replacing` would refuse for these files."""
        require_writable(self.path)
        if os.path.isdir(self.path):
            with locked(self.path):
                self._require_replaceable(names, self._results())

    def _place_for(self, names: Collection[str]) -> Path:
        """Return the folder to move these to. All that one command displaces stays together."""
        if self.earlier is None or any(os.path.lexists(self.earlier / name) for name in names):
            used = [int(p.name) for p in (self.path / EARLIER).glob("*") if p.name.isdecimal()]
            self.earlier = self.path / EARLIER / str(max(used, default=0) + 1)
        return self.earlier

    def _set_aside(self, names: Collection[str], staying: Collection[str] = ()) -> SetAside:
        """Plan the files' move. Inputs and the `staying` ones are copied instead."""
        moved = sorted(name for name in names if not (name in staying or self._is_input(name)))
        if (self._overwrite and not self._guesses) or not moved:
            return SetAside(moved, None)
        place = self._place_for(names)
        for name in set(names).difference(moved):
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.path / name, place)
        return SetAside(moved, int(place.name))

    def _whole_result(self) -> set[str]:
        if _is_empty(self.path / METRICS) and (self.path / MANIFEST).is_file():
            (self.path / MANIFEST).replace(self.path / METRICS)
        # Standard output may still lead to an empty file, so that must not move.
        return {name for name in self._results() if not _is_empty(self.path / name)}

    def replacing(self, own_checkpoints: Collection[str] = ()) -> AbstractContextManager[Path]:
        """Stage a whole result. All the present one leaves, with the checkpoints of other runs."""

        def make_room(names: list[str]) -> SetAside:
            self._require_replaceable(names, self._results())
            others = self.checkpoints().difference(own_checkpoints)
            return self._set_aside(self._whole_result() | others)

        return staged(self.path, make_room)

    def checkpointing(
        self, own_checkpoints: Collection[str], extends: bool
    ) -> AbstractContextManager[Path]:
        """Stage a checkpoint. If it displaces any of an earlier run, their result goes with them.

        A run that `extends` a finished one leaves copies of that run's checkpoints with its result.
        """

        def make_room(_: list[str]) -> SetAside:
            present = self.checkpoints()
            others = present.difference(own_checkpoints)
            # Nothing but checkpoints is deleted before the new result is there.
            if self._overwrite or not (others or extends):
                return self._set_aside(others)
            return self._set_aside(self._whole_result() | present, own_checkpoints)

        return staged(self.path, make_room)

    @contextmanager
    def adding(self) -> Iterator[Path]:
        """Stage files that stand beside others, as a study's do. Only their namesakes leave."""

        def make_room(names: list[str]) -> SetAside:
            present = [name for name in names if os.path.lexists(self.path / name)]
            same = filecmp.cmpfiles(self.path, scratch, present, shallow=False)[0]
            return self._set_aside([] if same == present else present)

        with staged(self.path, make_room) as scratch:
            yield scratch
