from functools import partial

import pytest
import torch

import gclfast
from gclfast.features.nodes import prepared
from gclfast.models.nodes.trainer import NodeTrainer
from support.inputs import random_graph

GRAPH, RINGS = random_graph(70, 20), gclfast.load_collection("synthetic-rings", graphs=24)
NODES = partial(gclfast.NodeEmbedder, width=8, device="cpu")
GRAPHS = partial(gclfast.GraphEmbedder, width=8, batch_size=12, embedding="unit", device="cpu")
BOTH = pytest.mark.parametrize(("make", "data"), [(NODES, GRAPH), (GRAPHS, RINGS)])


@BOTH
def test_a_stopped_fit_equals_a_shorter_one(make, data):
    seen = []

    def stop(epoch, trainer):
        seen.append(trainer.embed())
        if epoch.number == 3:
            raise gclfast.StopTraining

    found = make(epochs=9).fit_transform(data, callback=stop)
    assert torch.equal(found, make(epochs=3).fit_transform(data)) and torch.equal(found, seen[2])


@BOTH
def test_a_callback_can_go_back_before_it_stops(make, data):
    states = []

    def stop(epoch, trainer):
        states.append(trainer.state())
        if epoch.number == 4:
            trainer.restore(states[1])
            raise gclfast.StopTraining

    found = make(epochs=9).fit_transform(data, callback=stop)
    assert torch.equal(found, make(epochs=2).fit_transform(data))


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("width", [8, 256])  # The second has fewer rows than channels.
@pytest.mark.parametrize(
    "terms", [("mc", "dcd"), ("rv", "sr"), ("dc", "dcd"), ("infonce", "none"), ("none", "sr")]
)
def test_each_term_is_the_loss_of_that_term_alone(terms, width, backend):
    def first_step(consistency, decorrelation):
        settings = {"consistency": consistency, "decorrelation": decorrelation, "width": width}
        model = NODES(**settings, alpha=2.0, beta=0.3, backend=backend)
        trainer = NodeTrainer(prepared(GRAPH), model.config, model.backend)
        return trainer.step(1).item(), trainer.terms

    alone = {terms[0]: (terms[0], "none"), terms[1]: ("none", terms[1])}
    expected = {name: first_step(*pair)[0] for name, pair in alone.items() if name != "none"}
    assert first_step(*terms)[1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("make", "data", "names"),
    [
        (partial(NODES, loss="vicreg"), GRAPH, "invariance variance decorrelation"),
        (partial(NODES, loss=lambda a, b: {"u": a.var(), "v": b.mean()}), GRAPH, "u v"),
        (
            partial(GRAPHS, decorrelation="dcd", factor_penalty=1.0),
            RINGS,
            "elbo dcd factor_penalty",
        ),
    ],
)
def test_the_terms_add_up_to_the_epochs_loss(make, data, names):
    seen = []
    make(epochs=2).fit(data, callback=lambda epoch, t: seen.append((epoch.loss, t.terms)))
    for loss, terms in seen:
        assert [*terms] == names.split() and sum(terms.values()) == pytest.approx(loss, abs=1e-5)


@BOTH
def test_weight_decay_shrinks_the_weights(make, data):
    def size(decay):
        model = make(epochs=10, learning_rate=0.01, weight_decay=decay).fit(data)
        return sum(weight.square().sum() for weight in model.encoder.parameters())

    assert size(100.0) < 0.8 * size(0.0)


@BOTH
def test_only_a_verbose_fit_shows_progress(make, data, capsys):
    make(epochs=2).fit(data)
    assert capsys.readouterr() == ("", "")
    make(epochs=2, verbose=True).fit(data)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:The loss rose")
def test_a_collapse_reaches_python():
    model = NODES(width=32, decorrelation="none", epochs=60, learning_rate=0.05)
    for run in (model.fit, partial(gclfast.evaluate, model, tasks=["links"])):
        with pytest.warns(RuntimeWarning, match='collapsed.*decorrelation="dcd"'):
            run(GRAPH)
    with pytest.warns(RuntimeWarning, match="every graph has the same vector"):
        GRAPHS(epochs=1).fit(RINGS[[0, 0, 0]])
