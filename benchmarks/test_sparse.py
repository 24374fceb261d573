import pytest
import torch

from gclfast.backend.native import NativeBackend
from gclfast.backend.torch_backend import TorchBackend
from harness import dataset, measure, views


@pytest.mark.parametrize("name", ["gclfast", "torch"])
def test_propagation(benchmark, device, name):
    graph = dataset("physics")
    values = views(graph.node_count, 512, device)[0].detach()
    ours, plain = (
        (NativeBackend if native else TorchBackend)(torch.device(device))
        .adjacency(graph.adjacency, reused=True)
        .normalized(0, 0.5)
        for native in (True, False)
    )
    csr = plain._matrix.to_sparse_csr()
    torch.testing.assert_close(ours.propagate(values), csr @ values, atol=1e-4, rtol=1e-4)
    work = {"gclfast": lambda: ours.propagate(values), "torch": lambda: csr @ values}[name]
    measure(benchmark, "products: Physics' sparse adjacency times 512 columns", name, work)
