"""Adds the flags that ask for answers, and finds and writes those answers."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from gclfast.answers.labels import given_labels, require_learnable
from gclfast.answers.search import search_bytes
from gclfast.commands.flags import Parser
from gclfast.commands.output import write_csv
from gclfast.data.items import Items
from gclfast.errors import InputError, require_choice, require_integer
from gclfast.runtime.memory import require_estimate, resident_bytes
from gclfast.runtime.results import ANSWER_FILES
from gclfast.runtime.typing import Json
from gclfast.training.embedder import AnyEmbedder

if TYPE_CHECKING:
    from pandas import DataFrame

_BATCH_ROWS = 1 << 18


def add_flags(parser: Parser) -> None:
    group = parser.add_argument_group("answers")
    group.add_argument(
        "--answers",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help=f"any of {', '.join(ANSWER_FILES)}, each as a file in --out (default: none)",
    )
    group.add_argument(
        "--top",
        type=int,
        default=10,
        metavar="N",
        help="the similar ones and the links for each id (default: 10)",
    )


def files_of(arguments: Namespace) -> list[str]:
    """Return the files that the answers will have, or refuse the flags."""
    for name in arguments.answers:
        require_choice("Each of --answers", name, ANSWER_FILES)
    require_integer("--top", arguments.top, 1)
    if arguments.answers and arguments.out is None:
        raise InputError("--answers writes its files to --out. Pass that too.")
    return [file for name, file in ANSWER_FILES.items() if name in arguments.answers]


def require_possible(
    arguments: Namespace, items: Items, width: int, predicts: bool = False
) -> None:
    """Refuse what the data cannot answer. A model that `predicts` needs no labels."""
    asked = set(arguments.answers)
    if "links" in asked and items.adjacency is None:
        raise InputError(
            "Links join the nodes of one graph, and these are whole graphs. Drop links."
        )
    if "labels" in asked and not (predicts and len(given_labels(items)[0]) == 0):
        require_learnable(items)
    if asked:
        lists = len(asked & {"similar", "links"})
        needed = resident_bytes() + 4 * len(items.ids) * width
        needed += search_bytes(len(items.ids), width, arguments.top * lists)
        remedy = "Lower --top or --width, or ask for fewer --answers."
        require_estimate(needed, torch.device("cpu"), "finding the answers", lambda: remedy)


@contextmanager
def listing_warnings(listed: list[str]) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    listed += [str(warning.message) for warning in caught]


def find(
    arguments: Namespace, model: AnyEmbedder, embeddings: np.ndarray, items: Items, metrics: Json
) -> "dict[str, DataFrame]":
    """Return the answers, and add what is known of their quality to the metrics.

    The model keeps what it has learned of the labels.
    """
    if not arguments.answers:
        return {}
    from gclfast.answers.embeddings import Embeddings  # It loads pandas.

    result = Embeddings(embeddings, items, model, verbose=True)

    def labels() -> "DataFrame":
        model.predictor = result.predictor
        return result.predict_labels().reset_index()

    def communities() -> "DataFrame":
        series = result.communities()
        frame = series.reset_index()
        frame = frame if items.names is None else frame.assign(name=items.names)
        frame.attrs = series.attrs
        return frame

    # The searches come last, since their long frames stay in memory.
    ways = {
        "labels": labels,
        "communities": communities,
        "similar": lambda: result.similar(k=arguments.top),
        "links": lambda: result.suggest_links(arguments.top),
    }
    with listing_warnings(metrics["warnings"]):
        found = {name: way() for name, way in ways.items() if name in arguments.answers}
    metrics["answers"] = {name: frame.attrs for name, frame in found.items()}
    return found


def write(folder: Path, found: "dict[str, DataFrame]") -> None:
    import pyarrow

    for name, frame in found.items():
        starts = range(0, max(len(frame), 1), _BATCH_ROWS)
        parts = (frame.iloc[first : first + _BATCH_ROWS] for first in starts)
        batches = (pyarrow.Table.from_pandas(part, preserve_index=False) for part in parts)
        write_csv(folder / ANSWER_FILES[name], batches)
