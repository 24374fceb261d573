"""The scores of a study so far, so that an interrupted one loses a single run at most."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gclfast.models.settings import Config
from gclfast.runtime.typing import Json
from gclfast.version import __version__

Key = Json


class TrialLog:
    """Lines of [key, *values] in JSON. Several processes may share the file.

    A key includes the version, since another one may get another score from the same settings.
    """

    def __init__(self, path: Path, defaults: Config) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._defaults = path, asdict(defaults)

    def find(self, key: Key) -> list[Any] | None:
        for line in self._path.read_text("utf-8").splitlines() if self._path.exists() else []:
            try:
                logged, *values = json.loads(line)
            except json.JSONDecodeError:
                continue
            if logged == key | {"version": __version__}:
                return values
        return None

    def add(self, key: Key, values: Sequence[object], summary: str) -> None:
        with open(self._path, "a", encoding="utf-8") as log:
            # The leading newline ends a line that a killed process may have left unfinished.
            log.write("\n" + json.dumps([key | {"version": __version__}, *values]))
        changed = (f"{k}={v}" for k, v in key.items() if (k, v) not in self._defaults.items())
        print(f"{' '.join(changed)}: {summary}", file=sys.stderr, flush=True)
