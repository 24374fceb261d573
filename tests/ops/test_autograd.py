"""The kernels as citizens of PyTorch: gradcheck, custom ops, the compiler and autocast."""

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad

import gclfast
from gclfast.errors import BackendError
from gclfast.ops import info_nce, linear, matrix_correlation, moments, pairwise, standardize
from gclfast.ops.arguments import PairOptions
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
        "pairs": (pairwise.PAIR_STATISTIC, (x, y), PairOptions(constants.kEuclidean, 1.0)),
        "infonce": (info_nce.INFO_NCE, (x, y), (0.5,)),
        "linear": (linear.LINEAR, (x, weight), ()),
        "standardize": (standardize.STANDARDIZE, (x,), (False, 1e-5)),
    }[name]
    results = torch.library.opcheck(operator.custom_op, (*inputs, True, *operator.plain(options)))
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


@pytest.mark.parametrize("name", ["rv", "mc", "mc-dcd", "dcor", "gaussian", "infonce"])
def test_higher_derivatives_need_the_torch_backend(name):
    (x, y), function = leaves(9, 3), SMOOTH[name]
    remedy = pytest.raises(BackendError, match='backend="torch"')
    (gradient,) = torch.autograd.grad(function(x, y, backend="native"), x, create_graph=True)
    with remedy:
        torch.autograd.grad(gradient.square().sum() + x.sum(), x)
    with pytest.raises(BackendError, match="forward-mode"), forward_ad.dual_level():
        function(forward_ad.make_dual(x.detach(), y.detach()), y.detach(), backend="native")
    with pytest.raises(BackendError, match=r"torch\.func"):
        torch.func.grad(lambda z: function(z, y.detach(), backend="native"))(x.detach())
    assert torch.autograd.gradgradcheck(lambda *z: function(*z, backend="torch"), (x, y))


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
        (None, "y must be a DLPack capsule"),
    ],
)
def test_the_bindings_check_their_views(y, fault):
    with pytest.raises(ValueError, match=fault):
        HOST.run.matrix_correlation(
            torch.ones(4, 3), y, sums=torch.empty(5, 5).double(), value=torch.empty(())
        )
