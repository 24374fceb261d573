import numpy as np
import pytest
import torch
from scipy import sparse

from gclfast.models.whole_graphs.normalization import Normalization
from gclfast.ops import batched
from gclfast.reference import batched as reference
from support.inputs import noise


@pytest.mark.parametrize(("rows", "width"), [(2, 1), (4, 3), (300, 37)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_the_fused_normalization_is_torchs_of_repeated_rows(isa, rows, width, dtype):
    generator = torch.Generator().manual_seed(0)
    counts = torch.randint(1, 8, (rows,), generator=generator)
    values, upstream = torch.randn(2, rows, width, generator=generator)
    parameters = torch.randn(3, width, generator=generator)
    parameters[0, 1:2], parameters[0, 2:3] = -99, 30  # A dead column, and one far from 0.
    results = []
    for fused in (True, False):
        real = dtype if fused else torch.float64
        layer = Normalization(width).to(real)
        x, bias = (t.to(real, copy=True).requires_grad_() for t in (values, parameters[0]))
        layer.scale.data, layer.shift.data = parameters[1:].to(real)
        layer.measured_share = 0.5
        if fused:
            y = layer.after_relu(x, bias, counts)
        else:
            y = layer((x + bias).relu().repeat_interleave(counts, 0))[counts.cumsum(0) - 1]
        gradients = torch.autograd.grad(y, [x, bias, *layer.parameters()], upstream.to(real))
        results.append([t.double() for t in (y, *gradients, layer.mean, layer.variance)])
    tolerance = 1e-4 if dtype == torch.float32 else 1e-10
    torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(("rows", "width"), [(1, 1), (300, 37)])
def test_the_rectified_product_and_its_gradients(isa, rows, width):
    generator, cpu = torch.Generator().manual_seed(0), torch.device("cpu")
    matrix = sparse.csr_array(np.random.default_rng(0).poisson(0.3, (rows, 20)).astype("f4"))
    values, bias, upstream = (
        torch.randn(shape, generator=generator) for shape in ((20, width), (width,), (rows, width))
    )
    results = []
    for module in (batched, reference):
        leaves = [t.clone().requires_grad_() for t in (values, bias)]
        out = module.SparseMap(matrix, cpu).rectified(*leaves)
        results.append([out, *torch.autograd.grad(out, leaves, upstream)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("threads", [1, 7])
@pytest.mark.parametrize("width", [1, 64, 150])
@pytest.mark.parametrize(
    ("shape", "rate"),
    [((1, 1), 9), ((7, 3), 0), ((3, 2), 9), ((401, 91), 0.1), ((9, 5000), 0.1), ((5, 20_000), 0.1)],
)
def test_the_gradient_is_the_transposed_product(isa, restore_threads, shape, rate, width, threads):
    torch.set_num_threads(threads)
    matrix = sparse.csr_array(np.random.default_rng(0).poisson(rate, shape).astype("f4"))
    matrix.indices //= 2  # Repeated entries, and empty columns.
    values = torch.zeros(shape[1], width, requires_grad=True)
    upstream = noise(shape[0], width + 3, dtype=torch.float32)[:, 1:-2]
    batched.SparseMap(matrix, torch.device("cpu"))(values).backward(upstream)
    np.testing.assert_allclose(values.grad, matrix.T @ upstream.double().numpy(), atol=5e-5)
