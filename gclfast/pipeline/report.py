"""Fills report.html.jinja, which gives one file that has no scripts and needs no network."""

import base64
from importlib import resources
from typing import TYPE_CHECKING, NamedTuple

import jinja2
import numpy as np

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
from gclfast.runtime.devices import on_the_host
from gclfast.runtime.typing import Json
from gclfast.scores.task import CONTROLS
from gclfast.version import __version__

if TYPE_CHECKING:
    from pandas import DataFrame

    from gclfast.answers.embeddings import Embeddings

_EXAMPLES, _NEIGHBORS, _HEAT_MAP_CHANNELS = 6, 5, 128
_COMMUNITIES, _LISTED, _LEAST_SURE, _LISTED_CLASSES, _MAP_SPANS = 10, 4, 8, 30, (680, 460)
_MOST_SEARCHED = 500_000


class _Suggested(NamedTuple):
    row: int
    known: np.ndarray  # These are some of the node's links, of which it has `degree`.
    degree: int
    targets: np.ndarray


class _Point(NamedTuple):
    row: int
    x: float
    y: float


class _Map(NamedTuple):
    points: list[_Point]
    method: str
    radius: float


def _map(embeddings: np.ndarray, items: Items, groups: Groups) -> _Map:
    """With several sides or types, it shows the one with the most labels, or else names."""
    rows = np.arange(len(embeddings))
    if (kinds := items.groups()) is not None:
        telling = groups.labels >= 0 if groups.plural != "communities" else np.ones(len(rows), bool)
        if groups.plural == "communities" and items.names is not None:
            telling = items.names != ""
        own = rows[kinds.codes == np.bincount(kinds.codes, telling).argmax()]
        rows = own if len(own) >= projection.MAP_ROWS / 10 else rows
    shown = rows[sampled_rows(len(rows), projection.MAP_ROWS)]
    # The labelled points are drawn last, and so lie on top.
    shown = shown[np.argsort(groups.labels[shown] >= 0, kind="stable")]
    points, method = projection.map_points(embeddings[shown])
    middle, spans = (points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0)
    places = (points - middle) / np.where(spans > 0, spans, 1) * _MAP_SPANS
    radius = float(np.clip(130 / len(shown) ** 0.5, 3.5, 8))
    return _Map([*map(_Point, shown, *places.T)], method, radius)


def _by_interest(items: Items) -> np.ndarray:
    """Order the items for examples: those with names first, and then the best connected."""
    unnamed = np.zeros(len(items.ids), bool) if items.names is None else items.names == ""
    return np.lexsort((-items.sizes, unnamed))


def _examples(items: Items, groups: Groups) -> np.ndarray:
    """Return the first item of each large group, and then others of all sizes."""
    order = _by_interest(items)
    if items.names is not None and (named := int((items.names != "").sum())) >= _EXAMPLES:
        order = order[:named]
    firsts = [row for label in groups.largest for row in order[groups.labels[order] == label][:1]]
    spread = order[:: max(len(order) // _EXAMPLES, 1)]
    return np.array([*dict.fromkeys([*firsts, *spread])][:_EXAMPLES])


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


def _link_examples(links: "DataFrame", embeddings: "Embeddings") -> list[_Suggested]:
    """Show nodes from the well connected to the typical, each with some of its links."""
    items, sources = embeddings.items, embeddings.ids.get_indexer(links["source"].unique())
    assert items.adjacency is not None
    order = _by_interest(items)
    order, interest = order[np.isin(order, sources)], np.argsort(order)
    if items.names is not None and (named := int((items.names[order] != "").sum())) >= _EXAMPLES:
        order = order[:named]
    found = []
    for row in dict.fromkeys(order[(np.linspace(0.02, 0.6, _EXAMPLES) * len(order)).astype(int)]):
        own = items.adjacency[[row]]
        known = own.indices[np.lexsort((interest[own.indices], -own.data))]
        targets = links["target"][links["source"] == items.ids[row]][:_LISTED]
        found.append(
            _Suggested(row, known[:_LISTED], len(known), embeddings.ids.get_indexer(targets))
        )
    return found


def _least_sure(predictions: "DataFrame", rows: np.ndarray, items: Items) -> list[Json]:
    """Return the predictions to check first: the unfamiliar, and then the least probable."""
    unnamed = np.zeros(len(rows), bool) if items.names is None else items.names[rows] == ""
    unfamiliar, chances = (
        predictions["unfamiliar"].to_numpy(),
        predictions["probability"].to_numpy(),
    )
    order = np.lexsort((chances, ~unfamiliar, unnamed))
    order = order[unfamiliar[order] | ~np.isnan(chances[order])][:_LEAST_SURE]
    found = predictions.iloc[order][["label", "probability", "unfamiliar"]].assign(row=rows[order])
    return found.to_dict("records")


def _by_class(predictions: "DataFrame") -> list[Json]:
    """Return the facts of each class, with the most often given first."""
    counts, facts = predictions["label"].value_counts(), predictions.attrs.get("classes", [])
    rows = [row | {"predicted": int(counts.get(row["label"], 0))} for row in facts]
    return sorted(rows, key=lambda row: -row["given"])


def _by_community(communities: Groups | None, items: Items) -> list[tuple[Mark, int, np.ndarray]]:
    """Return the largest communities, each with its size and some of its members."""
    assert communities is not None
    order = _by_interest(items)
    return [
        (communities.mark(k), communities.sizes[k], order[communities.labels[order] == k][:3])
        for k in communities.largest[:_COMMUNITIES]
    ]


def _of_labels(predictions: "DataFrame", embeddings: "Embeddings", groups: Groups) -> Json:
    rows, items = embeddings.ids.get_indexer(predictions["id"]), embeddings.items
    said = predictions["label"].to_numpy()
    return {
        "classes": _by_class(predictions),
        "least_sure": _least_sure(predictions, rows, items),
        "predicted": groups.with_predictions(items, rows, said) if len(rows) else None,
    }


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


@on_the_host()
def report_page(outcome: Outcome, training: Training) -> str:
    metrics, embeddings, items = outcome.metrics, outcome.values, outcome.items
    answers, seed = outcome.answers, outcome.model.config.seed
    found, spectrum = outcome.embedded(), spectrum_of(embeddings)
    has_all = embeddings is found.values
    # These need a copy of all the embeddings, which on a huge graph only an answer justifies.
    searches = has_all and (len(embeddings) <= _MOST_SEARCHED or bool(answers))
    groups, communities = Groups.of_labels(items), None
    if "communities" in answers:
        communities = Groups.of_communities(answers["communities"]["community"].to_numpy())
    elif groups is None and searches:
        communities = Groups.of_communities(found.communities().to_numpy())
    groups = groups or communities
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
        map=has_all and groups and _map(embeddings, items, groups),
        neighbors=searches and groups and _neighbors(found.search, _examples(items, groups)),
        certainty=accuracy_remark(metrics),
        remarks=answer_remarks(metrics),
        labels=_of_labels(answers["labels"], found, groups)
        if groups and "labels" in answers
        else None,
        answers={name: ANSWERS[name] for name in answers},
        listed_classes=_LISTED_CLASSES,
        communities=_by_community(communities, items) if "communities" in answers else [],
        links=_link_examples(answers["links"], found) if len(answers.get("links", ())) else [],
        loss_plot=training.curves[0] and plots.loss_plot(training.curves, seed),
        spectrum=spectrum,
        spectrum_plot=plots.spectrum_plot(spectrum),
        correlated=len(correlation),
        correlation_plot=plots.correlation_plot(correlation),
        notes=metrics.get("input_notes"),
    )
    return printable(page)
