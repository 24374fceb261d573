"""Fills report.html.jinja, which gives one file that has no scripts and needs no network."""

import base64
from importlib import resources
from typing import TYPE_CHECKING, NamedTuple

import jinja2
import numpy as np
import torch

from gclfast.answers.communities import find_communities
from gclfast.answers.search import Search
from gclfast.data.items import Items
from gclfast.errors import printable
from gclfast.models.spectrum import spectrum_of
from gclfast.pipeline import plots, projection
from gclfast.pipeline.answers import ANSWERS
from gclfast.pipeline.groups import Groups, Mark
from gclfast.pipeline.outcome import Outcome, Training
from gclfast.pipeline.summary import accuracy_remark, answer_remarks, data_name, data_sizes
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.typing import Json
from gclfast.scores.task import CONTROLS
from gclfast.version import __version__

if TYPE_CHECKING:
    from pandas import DataFrame

_EXAMPLES, _NEIGHBORS, _HEAT_MAP_CHANNELS = 6, 5, 128
_LINKS, _LINKS_SCANNED, _LISTED_CLASSES, _MAP_SPANS = 10, 5000, 30, (680, 460)


class _Point(NamedTuple):
    row: int
    x: float
    y: float


class _Map(NamedTuple):
    points: list[_Point]
    method: str
    radius: float


def _map(embeddings: np.ndarray, groups: Groups) -> _Map:
    shown = sampled_rows(len(embeddings), projection.MAP_ROWS)
    # The labelled points are drawn last, and so lie on top.
    shown = shown[np.argsort(groups.labels[shown] >= 0, kind="stable")]
    points, method = projection.map_points(embeddings[shown])
    middle, spans = (points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0)
    places = (points - middle) / np.where(spans > 0, spans, 1) * _MAP_SPANS
    radius = float(np.clip(130 / len(shown) ** 0.5, 3.5, 8))
    return _Map([*map(_Point, shown, *places.T)], method, radius)


def _examples(items: Items, groups: Groups) -> np.ndarray:
    """Return the largest item of each large group, and then others of all sizes."""
    by_size = np.argsort(-items.sizes, kind="stable")
    largest = [by_size[groups.labels[by_size] == label][0] for label in groups.largest[:_EXAMPLES]]
    spread = by_size[:: max(len(by_size) // _EXAMPLES, 1)]
    return np.array([*dict.fromkeys([*largest, *spread])][:_EXAMPLES])


def _neighbors(search: Search, rows: np.ndarray) -> list[tuple[int, list[tuple[int, float]]]]:
    """Return each row with its nearest rows and their similarities."""
    others, scores, _ = search.exact(rows, _NEIGHBORS, links=False)
    nearest = (
        zip(*pair, strict=True) for pair in zip(others.tolist(), scores.tolist(), strict=True)
    )
    return [
        (row, [p for p in pairs if p[1] > -np.inf])
        for row, pairs in zip(rows, nearest, strict=True)
    ]


def _best_links(links: "DataFrame", ids: np.ndarray) -> list[tuple[int, int, float]]:
    """Return the best suggestions, with each node in at most one, or hubs would fill the list."""
    best, used = list[tuple[int, int, float]](), set[str]()
    for source, target, score, *_ in links.nlargest(_LINKS_SCANNED, "score").itertuples(
        index=False
    ):
        if len(best) < _LINKS and used.isdisjoint((source, target)):
            used |= {source, target}
            best.append((int((ids == source).argmax()), int((ids == target).argmax()), score))
    return best


def _by_class(predictions: "DataFrame") -> list[Json]:
    """Return the facts of each class, with the most often given first."""
    counts, facts = predictions["label"].value_counts(), predictions.attrs.get("classes", [])
    rows = [row | {"predicted": int(counts.get(row["label"], 0))} for row in facts]
    return sorted(rows, key=lambda row: -row["given"])


def _by_community(communities: Groups | None, items: Items) -> list[tuple[Mark, int, np.ndarray]]:
    """Return the largest communities, each with its size and its largest members."""
    assert communities is not None
    by_size = np.argsort(-items.sizes, kind="stable")
    return [
        (communities.mark(k), communities.sizes[k], by_size[communities.labels[by_size] == k][:3])
        for k in communities.largest[:_LINKS]
    ]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["grouped"] = "{:,}".format
    source = resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    return environment.from_string(source)


def report_page(outcome: Outcome, training: Training) -> str:
    metrics, embeddings, items = outcome.metrics, outcome.values, outcome.items
    answers, seed = outcome.answers, outcome.model.config.seed
    search, spectrum = Search(torch.from_numpy(embeddings), items), spectrum_of(embeddings)
    groups, communities = Groups.of_labels(items), None
    if "communities" in answers:
        communities = Groups.of_communities(answers["communities"]["community"].to_numpy())
    elif groups is None:
        communities = Groups.of_communities(find_communities(search, items, seed))
    groups = groups or communities
    assert groups is not None
    correlation = spectrum.correlation[:_HEAT_MAP_CHANNELS, :_HEAT_MAP_CHANNELS]
    page = _template().render(
        name=data_name(metrics),
        sizes=data_sizes(metrics),
        method=training.method,
        width=embeddings.shape[1],
        version=__version__,
        metrics=metrics,
        sections=training.sections,
        controls=CONTROLS,
        items=items,
        groups=groups,
        map=_map(embeddings, groups),
        neighbors=_neighbors(search, _examples(items, groups)),
        certainty=accuracy_remark(metrics),
        remarks=answer_remarks(metrics),
        classes=_by_class(answers["labels"]) if "labels" in answers else [],
        files={name: ANSWERS[name].file for name in answers},
        listed_classes=_LISTED_CLASSES,
        communities=_by_community(communities, items) if "communities" in answers else [],
        links=_best_links(answers["links"], items.ids) if "links" in answers else [],
        loss_plot=training.curves[0] and plots.loss_plot(training.curves, seed),
        spectrum=spectrum,
        spectrum_plot=plots.spectrum_plot(spectrum),
        correlated=len(correlation),
        correlation_plot=plots.correlation_plot(correlation),
        notes=metrics.get("input_notes"),
    )
    return printable(page)
