"""The contrastive losses and SIGReg, beside their published definitions and their peers."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional

import gclfast
from gclfast import InputError
from support.compare import evaluate
from support.inputs import dependent, noise

each_backend = pytest.mark.parametrize("backend", ["native", "torch"])


def assert_same(ours, theirs, *inputs):
    torch.testing.assert_close(evaluate(ours, *inputs), evaluate(theirs, *inputs))


@each_backend
def test_a_queue_of_negatives_gives_mocos_loss(backend):
    def moco(queries, keys, queue):
        queries, keys, queue = map(functional.normalize, (queries, keys, queue))
        logits = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ queue.T], 1) / 0.07
        return -logits.log_softmax(1)[:, 0].mean()

    def ours(queries, keys, queue):
        # MoCo leaves out the batch's other keys, so each query is a call of its own here.
        options = {"temperature": 0.07, "symmetric": False, "backend": backend}
        pairs = zip(queries.split(1), keys.split(1), strict=True)
        return sum(gclfast.info_nce(q, torch.cat([k, queue]), **options) for q, k in pairs) / 5

    assert_same(ours, moco, *dependent(5, 9, 9), noise(700, 9, seed=4))


@each_backend
def test_labels_with_both_views_give_supcon(backend):
    labels = ["cat", "dog", "cat", "emu", "dog", "cat"]

    def supcon(x, y):
        rows, classes, total = functional.normalize(torch.cat([x, y])), labels * 2, 0
        for i, row in enumerate(rows):
            others = [j for j in range(12) if j != i]
            chances = (rows[others] @ row / 0.1).log_softmax(0)
            total -= chances[[classes[j] == classes[i] for j in others]].mean()
        return total / 12

    options = {"temperature": 0.1, "negatives": "both", "labels": labels, "backend": backend}
    assert_same(lambda x, y: gclfast.info_nce(x, y, **options), supcon, *dependent(6, 4, 4))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("n", "m"), [(1, 900), (70, 1500), (600, 1111)])
def test_a_wide_grid_of_tiles_visits_every_pair_once(n, m, threads):
    x, y, before = noise(n, 5), noise(m, 5, seed=1), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for function, options in (
            (gclfast.info_nce, {"symmetric": False}),
            (gclfast.sigmoid_contrastive, {}),
        ):
            found = [evaluate(function, x, y, backend=k, **options) for k in ("native", "torch")]
            torch.testing.assert_close(*found)
    finally:
        torch.set_num_threads(before)


def test_the_reductions_agree_and_arrays_give_arrays():
    x, y = dependent(7, 3, 3)
    each = gclfast.info_nce(x.numpy(), y.numpy(), reduction="none")
    assert isinstance(each, np.ndarray) and each.shape == (7,)
    assert each.mean() == pytest.approx(gclfast.info_nce(x, y).item())
    assert each.sum() == pytest.approx(gclfast.info_nce(x, y, reduction="sum").item())
    assert gclfast.info_nce(x, y, labels=range(7)).item() == pytest.approx(each.mean())


@each_backend
def test_the_sigmoid_loss_follows_its_definition(backend):
    x, y = dependent(5, 3, 3)
    cosines = (functional.normalize(x) @ functional.normalize(y).T).tolist()
    expected = sum(
        math.log1p(math.exp((-1 if i == j else 1) * (4 * cosines[i][j] - 2)))
        for i in range(5)
        for j in range(5)
    )
    found = gclfast.sigmoid_contrastive(x, y, scale=4, bias=-2, backend=backend)
    assert found.item() == pytest.approx(expected / 5, rel=1e-12)


@each_backend
@pytest.mark.parametrize("knots", [2, 17, 40])
def test_sigreg_follows_its_definition(backend, knots):
    x, directions, t = noise(150, 4).numpy(), noise(4, 3, seed=1).numpy(), np.linspace(0, 3, knots)
    projections, gaussian = x @ directions / np.linalg.norm(directions, axis=0), np.exp(-t * t / 2)
    errors = np.abs(np.exp(1j * projections[..., None] * t).mean(0) - gaussian) ** 2 * gaussian
    expected = 2 * 150 * ((errors[:, 1:] + errors[:, :-1]) / 2 * t[1]).sum(1).mean()
    found = gclfast.sigreg(x, knots=knots, directions=directions, backend=backend)
    assert found == pytest.approx(expected, rel=1e-11)


def test_sigreg_draws_from_torchs_generator_and_is_near_1_on_gaussian_rows():
    x, values = noise(2000, 64, dtype=torch.float32), []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        values.append(gclfast.sigreg(x).item())
    assert values[0] == values[1] != values[2] and 0.8 < values[0] < 1.3
    assert gclfast.sigreg(1e30 * x).isfinite()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: gclfast.info_nce(x[:3], x), "pass symmetric=False"),
        (lambda x: gclfast.info_nce(x, x[:3], symmetric=False), "a row of y for each row of x"),
        (lambda x: gclfast.info_nce(x, x, labels=[1, 2]), "an entry for each row"),
        (lambda x: gclfast.info_nce(x, x, labels=["a", "b", None, "a"]), "row 2 of labels"),
        (lambda x: gclfast.info_nce(x, x, reduction="average"), "mean, sum, none"),
        (lambda x: gclfast.info_nce(x, x, group="world"), "process group"),
        (lambda x: gclfast.sigmoid_contrastive(x, x, scale=-1), "scale must be .* above 0"),
        (lambda x: gclfast.sigmoid_contrastive(x, x, bias=x.sum() / 0), "bias must be a finite"),
        (lambda x: gclfast.sigreg(x, directions=x), r"shape \(2, slices\)"),
        (lambda x: gclfast.sigreg(x, knots=1), "at least 2"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call(noise(4, 2))


@pytest.mark.filterwarnings("ignore")
def test_hard_negatives_give_the_ranking_loss_of_sentence_transformers():
    losses = pytest.importorskip("sentence_transformers.losses")
    peer = losses.MultipleNegativesRankingLoss(None)
    assert_same(
        lambda x, *y: gclfast.info_nce(x, torch.cat(y), temperature=0.05, symmetric=False),
        lambda *z: peer.compute_loss_from_embeddings(list(z), None),
        *dependent(9, 6, 6),
        noise(9, 6, seed=5),
    )


@pytest.mark.filterwarnings("ignore")
def test_the_losses_of_open_clip():
    peers = pytest.importorskip("open_clip.loss")
    inputs = *dependent(9, 6, 6), torch.tensor(7.0).double(), torch.tensor(-3.0).double()
    assert_same(
        lambda x, y, s, b: gclfast.sigmoid_contrastive(x, y, scale=s, bias=b),
        lambda x, y, s, b: peers.SigLipLoss()(*map(functional.normalize, (x, y)), s, b),
        *inputs,
    )
    assert_same(
        lambda x, y, s: gclfast.info_nce(x, y, temperature=1 / s),
        lambda x, y, s: peers.ClipLoss()(*map(functional.normalize, (x, y)), s),
        *inputs[:3],
    )


@pytest.mark.filterwarnings("ignore")
def test_the_sigreg_of_lightly():
    peer, x = pytest.importorskip("lightly.loss").SIGReg(), noise(50, 6, dtype=torch.float32)
    torch.manual_seed(0)
    expected = peer(x)
    torch.manual_seed(0)
    torch.testing.assert_close(gclfast.sigreg(x), expected, rtol=1e-5, atol=0)


def _twice_seeded(x, y, seed):
    return sum(gclfast.energy_distance(z, y, projections=4, seed=seed) for z in (x, 2 * x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y, k: _twice_seeded(x, y, k),
        lambda x, y, k: gclfast.mmd(x, y, bandwidth=[1.5 * k, 3.0 * k]),
        lambda x, y, k: gclfast.hsic(x, y, groups=[0, 1, 5] * 10),
        lambda x, y, k: torch.func.grad(gclfast.info_nce)(x, y),
    ],
    ids=["seed", "bandwidths", "listed groups", "grad"],
)
def test_more_ways_to_compile_into_one_graph(function):
    torch.compiler.reset()
    x, y = dependent(30, 4, 4, torch.float32)
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    for k in (1, 2, 3):
        torch.testing.assert_close(compiled(x, y, k), function(x, y, k))


@pytest.mark.parametrize(
    "function", [lambda x, y: gclfast.mmd(10 * x, 10 * y, bandwidth=0.01), gclfast.TwoViewLoss()]
)
def test_transforms_agree_on_narrow_kernels_and_constant_channels(function):
    x, y = dependent(64, 100, 100, torch.float32)
    x[:, 0] = 0.1
    value = function(x.requires_grad_(), y)
    expected = torch.autograd.grad(value, x)[0], value
    torch.testing.assert_close(torch.func.grad_and_value(function)(x, y), expected)
    found = torch.autograd.functional.jacobian(lambda z: function(z, y), x, vectorize=True)
    torch.testing.assert_close(found, expected[0])


def test_a_gap_in_a_tensor_of_groups_is_named():
    x, y = dependent(6, 2, 2)
    with pytest.raises(ValueError, match="row 2 of groups has no value"):
        gclfast.hsic(x, y, groups=torch.tensor([0, 0, torch.nan, 1, 1, 1]))
    labels = torch.arange(6) % 2
    assert gclfast.info_nce(x, y, labels=[*labels]) == gclfast.info_nce(x, y, labels=labels)
