"""The forms of a study's results: a figure with its numbers, or a Markdown table."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from gclfast.runtime.atomic import write_json
from gclfast.runtime.results import ResultFolder
from gclfast.runtime.typing import Json


class Finding(NamedTuple):
    figure: Figure
    numbers: Json

    def write(self, folder: ResultFolder, stem: str, subject: Json) -> None:
        with folder.adding() as scratch:
            self.figure.savefig(scratch / f"{stem}.png", dpi=80)
            write_json(scratch / f"{stem}.json", subject | {"results": self.numbers})
        print(f"Wrote {folder.path / stem}.png and .json")


def panels(title: str, rows: int, columns: int, width: float = 3.6) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(width * columns, 3.1 * rows + 0.4), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, columns, squeeze=False)


def markdown_table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *rows))
