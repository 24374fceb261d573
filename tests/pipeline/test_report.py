import base64
import io
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from matplotlib import image

from gclfast.models.spectrum import spectrum_of
from gclfast.pipeline.projection import map_points
from support.samples import QUICK, as_text, community_files, community_rows, put


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.fills = []
        self.feed(Path(folder, "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.fills += [value for name, value in attributes if name == "fill"]
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    def pictures(self):
        encoded = [link.removeprefix("data:image/png;base64,") for link in self.links]
        return [image.imread(io.BytesIO(base64.b64decode(e, validate=True))) for e in encoded]


def test_the_page_is_whole_and_offline(command):
    metrics = command("train", *community_files(nodes=60), *QUICK, "--runs", 2, "--out", "run")
    page = Page("run")
    assert len(page.pictures()) == 3 and not page.tags & {"script", "link", "iframe"}
    for heading in ("Accuracy", "Map", "Nearest neighbours", "Loss", "Spectrum", "Correlation"):
        assert heading in page.texts
    for score in (metrics["accuracy"], *metrics["baselines"].values()):
        assert f"{score['mean']:.1f}% ± {score['std']:.1f}" in page.texts
    assert f"effective rank is {metrics['effective_rank']:.1f}" in "".join(page.texts)
    assert sorted(page.fills) == sorted(["#1f77b4", "#ff7f0e", "#2ca02c"] * 20)


def test_users_text_stays_text(command):
    labels = ["<script>alert(1)</script>", r"$\frac{$ & _x", "日本語</style>"]
    edges, _, rows = community_rows(prefix="<b onclick='x'>")
    put("<i>.csv", as_text(edges))
    put("l", as_text([("id", "<u>"), *((row[0], labels[k % 3]) for k, row in enumerate(rows[1:]))]))
    command("train", "--edges", "<i>.csv", "--labels", "l", *QUICK, "--out", "run")
    page = Page("run")
    assert not page.tags & {"script", "b", "i", "u"}
    assert {*labels, "Results for <i>.csv"} <= set(page.texts)
    assert any(text.startswith("<b onclick='x'>") for text in page.texts)


def test_the_smallest_graph_untrained_and_unlabelled(command):
    command("train", "--edges", put("e", "1,2\n"), "--width", 1, "--epochs", 0, "--out", "run")
    page = Page("run")
    assert "Not measured, because the graph has no labels." in page.texts
    assert "1 (community 0)" in page.texts
    assert "The encoder was not trained." in page.texts
    assert any("every node has the same vector" in text for text in page.texts)


def test_many_classes_share_a_colour(command):
    command("train", *community_files(nodes=40, classes=20), *QUICK, "--no-eval", "--out", "run")
    assert "4 smaller classes" in Page("run").texts


def test_collapse_is_reported_only_when_it_happens(command):
    flags = ["train", "--dataset", "synthetic", "--nodes", 200, "--width", 32, "--no-eval"]
    assert command(*flags)["warnings"] == []
    [warning] = command(*flags, "--decorrelation", "none", "--epochs", 100)["warnings"]
    assert "collapsed" in warning and "--decorrelation dcd" in warning
    assert f"warning: {warning}" in command.stderr


def test_a_control_that_wins_is_reported(command):
    flags = community_files(nodes=150, within=0.1, between=0.1)
    put("features.csv", as_text((f"n{k}", *np.eye(3)[k % 3]) for k in range(150)))
    warnings = command("train", *flags, *QUICK, "--preset", "paper", "--keep-label-copies")[
        "warnings"
    ]
    assert any("raw features (100.0%)" in text and "--readout" in text for text in warnings)


@pytest.mark.parametrize("rank", [0, 1, 3, 8])
def test_effective_rank_counts_equal_axes(rank):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]
    rows = np.vstack([axes[:rank], -axes[:rank], np.zeros((9, 8))]) + 0.3
    assert spectrum_of(rows.astype(np.float32)).effective_rank == pytest.approx(rank, abs=1e-3)


def test_the_correlation_matches_its_definition():
    rows = np.random.default_rng(0).normal(2, size=(40, 5)).astype(np.float32)
    np.testing.assert_allclose(spectrum_of(rows).correlation, np.corrcoef(rows.T), atol=1e-6)


def test_equal_rows_map_to_one_point():
    assert not map_points(np.ones((100, 4), np.float32))[0].any()
