"""DGCL's tables: its accuracy beside the controls, the added terms, and fine-tuning."""

import json
import statistics
from dataclasses import replace
from importlib import resources
from typing import NamedTuple

from gclfast.models.whole_graphs.config import BLOCKS, GraphConfig
from gclfast.runtime.typing import Json
from gclfast.studies.findings import markdown_table
from gclfast.studies.whole_graphs.trials import GraphTrials, main_score

_PUBLISHED = json.loads(resources.files(__package__).joinpath("published.json").read_text())
_LARGEST = ("nci1", "reddit-binary", "reddit-multi-5k", "collab", "ogbg-molhiv")
_MOST_LARGE_RUNS = 3


class Row(NamedTuple):
    settings: Json
    label_rate: float | None = None
    control: str | None = None


_ENCODER_ALONE: Json = {f"{block}_weight": 0.0 for block in BLOCKS if block != "encoder"}
STUDIES = ("table", "ablation", "finetuning")
TABLES = {
    "table": {
        "DGCL": Row({}),
        "K = 1": Row({"factors": 1}),
        "untrained": Row({"epochs": 0}),
        "raw features": Row({}, control="raw_features"),
    },
    "best": {
        "best": Row({}),
        "untrained": Row({"epochs": 0}),
        "patterns alone": Row({}, control="patterns"),
    },
    "best-ablation": {
        "best": Row({}),
        "+ pattern contrast": Row({"pattern_contrast": 1.0}),
        "no encoder": Row({"epochs": 0, "encoder_weight": 0.0}),
        "encoder alone": Row(_ENCODER_ALONE),
        "alone, untrained": Row(_ENCODER_ALONE | {"epochs": 0}),
        "alone, + pattern contrast": Row(_ENCODER_ALONE | {"pattern_contrast": 1.0}),
    },
    "ablation": {
        "DGCL": Row({}),
        "+ mc": Row({"consistency": "mc"}),
        "+ dcd": Row({"decorrelation": "dcd"}),
        "+ factor penalty": Row({"factor_penalty": 1.0}),
        "mc-dcd alone": Row({"elbo_weight": 0.0, "consistency": "mc", "decorrelation": "dcd"}),
        "80% subgraphs": Row({"subgraph_share": 0.8}),
    },
    "finetuning": {
        f"{rate:.0%}, {start}": Row(settings, rate)
        for rate in (0.01, 0.1, 0.2)
        for start, settings in (("DGCL", {}), ("untrained", {"epochs": 0}))
    },
}
Cells = dict[str, dict[str, list[Json]]]  # Each data set and row has a result for each run.


def table_name(study: str, preset: str) -> str:
    """The preset "best" has rows of its own in two of the studies."""
    if preset == "paper":
        return study
    return {"table": "best", "ablation": "best-ablation"}.get(study, study)


def row_result(trials: GraphTrials, dataset: str, row: Row, usual: GraphConfig) -> Json:
    # A control keeps the width of the preset, whatever its number of factors.
    config = replace(usual, **row.settings)
    if row.label_rate is not None:
        return trials.finetuned(dataset, config, row.label_rate)
    if row.control is not None:
        return trials.control(dataset, config, row.control)
    return trials.frozen(dataset, config)


def measure(trials: GraphTrials, table: str, configs: dict[str, GraphConfig], runs: int) -> Cells:
    cells: Cells = {dataset: {name: [] for name in TABLES[table]} for dataset in configs}
    for dataset, config in configs.items():
        for run in range(min(runs, _MOST_LARGE_RUNS) if dataset in _LARGEST else runs):
            for name, row in TABLES[table].items():
                result = row_result(trials, dataset, row, replace(config, seed=config.seed + run))
                cells[dataset][name].append(result)
    return cells


def _score(results: list[Json]) -> str:
    values = [main_score(result) for result in results]
    spread = f" ± {statistics.pstdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.1f}{spread}"


def _mean(results: list[Json], key: str, digits: int) -> str:
    values = [result[key] for result in results]
    return "" if None in values else f"{statistics.fmean(values):.{digits}f}"


def _published(dataset: str) -> list[str]:
    known = _PUBLISHED["datasets"]
    figures = _PUBLISHED["rows"].values()
    return [f"{row[known.index(dataset)]:.2f}" if dataset in known else "" for row in figures]


def as_markdown(table: str, cells: Cells) -> str:
    names, published = list(TABLES[table]), table == "table"

    def line(dataset: str) -> list[str]:
        rows = cells[dataset]
        scores = [_score(results) for results in rows.values()]
        return [dataset, str(len(rows[names[0]])), *scores, *_published(dataset) * published]

    header = ["", "runs", *names, *(_PUBLISHED["rows"] if published else ())]
    text = markdown_table(header, map(line, cells))
    text += "\nTest accuracy in percent (ROC-AUC for ogbg-molhiv): mean ± standard deviation.\n"
    if published:
        text += f"{' and '.join(_PUBLISHED['rows'])} are published figures.\n"
    if table == "ablation":
        for key, digits in (("factor_correlation", 2), ("effective_rank", 1)):
            lines = (
                [dataset, *(_mean(results, key, digits) for results in rows.values())]
                for dataset, rows in cells.items()
            )
            text += "\n" + markdown_table([key.replace("_", " "), *names], lines)
    return text
