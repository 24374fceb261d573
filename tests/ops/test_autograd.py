"""The kernels as citizens of PyTorch: gradcheck, custom ops, the compiler and autocast."""

from functools import partial

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad

import gclfast
from gclfast.ops import info_nce, linear, matrix_correlation, moments, pairwise, standardize
from gclfast.ops.arguments import InfoNceOptions, PairOptions
from gclfast.ops.cpu import HOST
from gclfast.ops.native import constants
from support.compare import STATISTICS, evaluate
from support.inputs import dependent, noise

# The median bandwidth carries no gradient, so finite differences need a fixed one.
SMOOTH = {name: s.function for name, s in STATISTICS.items() if not name.startswith("gaussian")}
SMOOTH["gaussian"] = lambda x, y, backend: gclfast.hsic(
    x, y, kernel="gaussian", bandwidth=7.0, backend=backend
)


def leaves(n, width, dtype=torch.float64):
    return tuple(z.requires_grad_() for z in dependent(n, width, width, dtype))


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize(("n", "width"), [(11, 3), (6, 10)])
def test_gradcheck(name, n, width):
    assert torch.autograd.gradcheck(
        lambda x, y: SMOOTH[name](x, y, backend="native"), leaves(n, width)
    )


def _few_rows(x, y):
    x, y = (z.repeat(1, 60).cumsum(1).sin() for z in (x, y))
    return gclfast.TwoViewLoss()(x, y) + gclfast.barlow_twins(x, y) + gclfast.vicreg(x, y)


@pytest.mark.parametrize(
    "function",
    [
        _few_rows,
        lambda x, y: gclfast.barlow_twins(x, y) + gclfast.cca_ssg(x, y) + gclfast.vicreg(x, y),
        lambda x, y: gclfast.distance_correlation(x[:, 0], y[:, 0], unbiased=True, squared=True),
        lambda x, y: gclfast.distance_correlation_matrix(x, y).sum() + gclfast.covariance(x).sum(),
        lambda x, y: gclfast.distance_correlation(x, y, weights=x[:, 0].detach().abs()),
        lambda x, y: gclfast.hsic(x, y, weights=x[:, 0].detach().abs()),
        lambda x, y: gclfast.partial_distance_correlation(x, y, x[:, :2].square()),
        lambda x, y: gclfast.energy_distance(x, y[:9]) + gclfast.mmd(x, y, bandwidth=x.var()),
        lambda x, y: gclfast.info_nce(x, y, temperature=x.var(), negatives="both"),
        lambda x, y: gclfast.info_nce(x, y, negatives="both"),
        lambda x, y: gclfast.info_nce(
            x[:7], y, symmetric=False, labels=y[:, 0] > 0, reduction="none"
        )[2],
        lambda x, y: gclfast.sigmoid_contrastive(x, y, scale=x.var(), bias=y.mean()),
        lambda x, y: (
            gclfast.sigreg(x, directions=y.T) + gclfast.mmd(x, y, bandwidth=[9, 3], unbiased=True)
        ),
        lambda x, y: gclfast.hsic(x, y[:, 0].round(), categorical=True) + y.sum(),
        lambda x, y: gclfast.distance_correlation(
            x, y, groups=x[:, 0].round().long(), unbiased=True
        ),
        lambda x, y: gclfast.distance_correlation(x, y, projections=4, seed=3),
    ],
)
def test_the_further_statistics_compile_whole(function, monkeypatch):
    monkeypatch.setattr("gclfast.ops.dependence.SORTED_FROM_ROWS", 1)
    torch.compiler.reset()
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for n in (20, 23):
        found, expected = (evaluate(f, *dependent(n, 5, 5)) for f in (compiled, function))
        torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-12)


def test_gradcheck_of_the_folded_projection():
    loss, weight = gclfast.TwoViewLoss(), noise(3, 2).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda a, b, w: loss(a, b, projection=w), (*leaves(25, 3), weight)
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    "name", ["moments", "folded", "matrix_correlation", "pairs", "infonce", "linear", "standardize"]
)
def test_opcheck(name, dtype):
    x, y = leaves(20, 5, dtype)
    weight = noise(5, 4, dtype=dtype).requires_grad_()
    both = moments.MomentOptions(matrix_correlation=-1.0, decorrelation=0.3, standardize=True)
    operator, inputs, options = {
        "moments": (moments.MOMENT_TERMS, (x, y, None, None), both),
        "folded": (moments.MOMENT_TERMS, (x, y, weight, None), both),
        "matrix_correlation": (matrix_correlation.MATRIX_CORRELATION, (x, y), ()),
        "pairs": (pairwise.PAIR_STATISTIC, (x, y, None), PairOptions(constants.kEuclidean, 1.0)),
        "infonce": (info_nce.INFO_NCE, (x, y, None, None, None, None), InfoNceOptions(1, 0.5)),
        "linear": (linear.LINEAR, (x, weight), ()),
        "standardize": (standardize.STANDARDIZE, (x,), (False, 1e-5)),
    }[name]
    results = torch.library.opcheck(
        operator.custom_op, (*inputs, True, *operator.arguments(options))
    )
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(("compiler", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_compile_traces_every_loss_into_one_graph(compiler, dynamic):
    modules = [gclfast.TwoViewLoss(), gclfast.TwoViewLoss("dc", "sr")]

    def everything(x, y):
        x = x.tanh()
        return (
            sum(module(x, y) for module in modules)
            + gclfast.rv_coefficient(x, y)
            + gclfast.hsic(x, y, unbiased=True)
            + gclfast.hsic(x, y, kernel="gaussian", bandwidth=4.0)
            + gclfast.matrix_correlation(x, y)
            + gclfast.channel_decorrelation(x)
            + gclfast.spectral_regularization(x, y)
            + gclfast.distance_correlation(x, y, exponent=1.5)
            + gclfast.info_nce(x, y)
        )

    torch.compiler.reset()
    compiled = torch.compile(everything, backend=compiler, fullgraph=True, dynamic=dynamic)
    for n in range(40, 51) if dynamic else (40,):
        inputs = dependent(n, 6, 6, torch.float32)
        torch.testing.assert_close(
            evaluate(compiled, *inputs), evaluate(everything, *inputs), atol=1e-5, rtol=1e-4
        )


@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_a_schedule_of_settings_is_compiled_twice_and_no_more(compiler):
    if not hasattr(torch.fx.experimental.symbolic_shapes, "has_static_value"):
        pytest.skip("this torch compiles each value of a setting")
    loss = gclfast.TwoViewLoss("infonce")

    def scheduled(x, y, value):
        return (
            loss(x, y)
            + gclfast.hsic(x, y, kernel="gaussian", bandwidth=10 * value)
            + gclfast.distance_correlation(x, y, exponent=value)
        )

    torch.compiler.reset()
    counter, inputs = CompileCounterWithBackend(compiler), dependent(30, 4, 4, torch.float32)
    compiled = torch.compile(scheduled, backend=counter, fullgraph=True)
    for step in range(12):
        value = 0.2 + 0.05 * step
        loss.alpha, loss.beta, loss.temperature = value, 2 + step, np.float32(value)
        torch.testing.assert_close(
            *(evaluate(f, *inputs, value=value) for f in (compiled, scheduled)),
            atol=1e-5,
            rtol=1e-4,
        )
    assert counter.frame_count == 2


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize("name", STATISTICS)
def test_autocast_changes_nothing_inside_a_loss(name, backend):
    inputs = dependent(50, 12, 12, torch.float32)
    expected, _ = evaluate(STATISTICS[name].function, *inputs, backend=backend)
    with torch.autocast("cpu"):
        assert STATISTICS[name].function(*inputs, backend=backend).item() == expected


def _higher_derivatives(function, x, y):
    """Return a second derivative, then what `grad`, `vmap` and forward mode give."""
    (gradient,) = torch.autograd.grad(function(x, y), x, create_graph=True)
    found = [
        gradient,
        *torch.autograd.grad((gradient * x.detach().cos()).sum(), (x, y), materialize_grads=True),
    ]
    x, y = x.detach(), y.detach()
    with forward_ad.dual_level():
        found.append(forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.sin()), y)).tangent)
    return found


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize(("n", "width"), [(21, 3), (9, 12)])
def test_transforms_and_second_derivatives_follow_the_reference(name, n, width):
    ours, reference = (partial(STATISTICS[name].function, backend=k) for k in ("native", "torch"))
    x, y = leaves(n, width)
    torch.testing.assert_close(*(_higher_derivatives(f, x, y) for f in (ours, reference)))
    batch, y = torch.stack([x, x.cos(), 2 * x.flip(0)]).detach(), y.detach()
    gradients, values = torch.func.vmap(
        torch.func.grad_and_value(ours), (0, None), randomness="same"
    )(batch, y)
    for z, gradient, value in zip(batch, gradients, values, strict=True):
        expected, (wanted, _) = evaluate(reference, z, y)
        torch.testing.assert_close((value.item(), gradient), (expected, wanted))


def test_a_second_derivative_of_an_input_with_what_is_made_of_it():
    def function(x):
        return gclfast.distance_correlation(x, x.sin()) + gclfast.info_nce(
            x, x, temperature=x.var()
        )

    assert torch.autograd.gradgradcheck(function, leaves(7, 2)[:1])


@pytest.mark.parametrize("name", ["cka-unbiased", "mc-dcd", "dcor", "infonce"])
def test_backward_can_run_twice_and_the_loss_can_change_in_place(name):
    x, y = leaves(30, 4)
    value = STATISTICS[name].function(x, y, backend="native")
    value += 1
    first, second = (torch.autograd.grad(value, x, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, second)


@pytest.mark.parametrize(
    ("y", "fault"),
    [
        (torch.ones(4, 3).double(), "y must be float32"),
        (torch.ones(5, 3), "y must be 4 x 3, not 5 x 3"),
        (torch.ones(3, 4).T, "y must have adjacent columns"),
        (torch.ones(1, 3).expand(4, 3), "y has rows that overlap"),
        (torch.ones(12), "y must have 2 dimensions"),
        (None, "y is missing"),
    ],
)
def test_the_bindings_check_their_views(y, fault):
    with pytest.raises(ValueError, match=fault):
        HOST.run.matrix_correlation(
            torch.ones(4, 3), y, sums=torch.empty(5, 5).double(), value=torch.empty(())
        )
