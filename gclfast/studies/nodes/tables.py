"""Tables of test accuracy, beside the figures in the paper's Tables 1 and 2."""

import csv
import json
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from gclfast.loss.named import NAMED_LOSSES
from gclfast.models.nodes.config import BLOCKS, NodeConfig
from gclfast.models.nodes.presets import preset_config
from gclfast.runtime.typing import Json
from gclfast.studies.findings import markdown_table
from gclfast.studies.nodes.search import terms_of
from gclfast.studies.nodes.trials import Trials

_PUBLISHED = json.loads(resources.files(__package__).joinpath("published.json").read_text())
_CONSISTENCIES = ("dc", "rv", "hsic", "mc")
_FEATURES = {"smoothed": "smoothed", "raw features": "raw_features"}
_CONTROLS = ("untrained", *_FEATURES)
_WITHOUT = {f"without {block}": {f"{block}_weight": 0.0} for block in BLOCKS[:5]}
_WITHOUT["without training"] = {"epochs": 0}
ROWS = {
    "paper": (
        *(f"{term}-{other}" for term in _CONSISTENCIES for other in ("dcd", "sr")),
        "cca-ssg",
        "grace",
        *_CONTROLS,
    ),
    "ablation": (*(f"{term}-none" for term in _CONSISTENCIES), "none-dcd", "none-sr"),
    "best": ("best", "paper, untuned", *_CONTROLS),
    "best-ablation": ("best", *_WITHOUT),
}
ABLATION_DATASETS = ("cora", "pubmed", "cs", "physics")
# The pairwise losses, and the paper's model with its 50 epochs, are the slow rows.
_MOST_SLOW_RUNS = 3


class Cell(NamedTuple):
    row: str
    dataset: str
    runs: list[float]
    subset: int | None
    published: float | None

    def __str__(self) -> str:
        text = f"{statistics.fmean(self.runs):.2f} ± {statistics.pstdev(self.runs):.2f}"
        text += "†" if self.subset else ""
        return text if self.published is None else f"{text} ({self.published:g})"


def _config(dataset: str, row: str, preset: str, overrides: Json) -> NodeConfig:
    if row == "paper, untuned":
        return NodeConfig(**overrides)
    if row in _WITHOUT:
        return preset_config(None, preset, overrides | _WITHOUT[row])
    if row in NAMED_LOSSES:
        return preset_config(dataset, preset, overrides | {"loss_name": row})
    settings = {"epochs": 0} if row in _CONTROLS else {} if row == "best" else terms_of(row)
    return preset_config(dataset, preset, overrides | settings)


def _published(dataset: str, row: str) -> float | None:
    figures = _PUBLISHED.get("mc-dcd" if row == "best" else row)
    known = figures is not None and dataset in _PUBLISHED["datasets"]
    return figures[_PUBLISHED["datasets"].index(dataset)] if known else None


def cells(
    trials: Trials, table: str, datasets: Sequence[str], runs: int, overrides: Json
) -> Iterator[Cell]:
    """Measure a table. An HSIC row reuses the runs of its RV row, since they are one loss."""
    for dataset in datasets:
        for row in ROWS[table]:
            config = _config(dataset, row, "best" if "best" in table else "paper", overrides)
            pairwise = config.loss().pairwise
            score = (
                partial(trials.control, name=_FEATURES[row]) if row in _FEATURES else trials.score
            )
            count = min(runs, _MOST_SLOW_RUNS) if pairwise or row == "paper, untuned" else runs
            seeds = range(config.seed, config.seed + count)
            scores = [score(dataset, replace(config, seed=seed)).test or 0 for seed in seeds]
            sampled = config.loss().samples_rows(trials.graph(dataset).node_count)
            subset = config.subset if sampled else None
            yield Cell(row, dataset, scores, subset, _published(dataset, row))


def write_table(path: Path, found: Sequence[Cell]) -> str:
    """Write `path` as .md and as .csv, and return the Markdown."""
    datasets = list(dict.fromkeys(cell.dataset for cell in found))
    rows = dict.fromkeys(cell.row for cell in found)
    lines = ([row, *(str(cell) for cell in found if cell.row == row)] for row in rows)
    text = markdown_table(["", *datasets], lines)
    text += "\nTest accuracy in percent: mean ± standard deviation (published).\n"
    if any(cell.row.startswith("hsic") for cell in found):
        text += "RV and linear HSIC are one loss, so their rows are the same runs.\n"
    for subset in {cell.subset for cell in found} - {None}:
        text += f"† The pairwise term samples {subset:,} nodes each epoch.\n"
    path.with_suffix(".md").write_text(text, encoding="utf-8")
    with open(path.with_suffix(".csv"), "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["row", "dataset", "mean", "std", "runs", "subset", "published"])
        for cell in found:
            moments = (
                f"{summary(cell.runs):.3f}" for summary in (statistics.fmean, statistics.pstdev)
            )
            writer.writerow(
                [cell.row, cell.dataset, *moments, len(cell.runs), cell.subset, cell.published]
            )
    return text
