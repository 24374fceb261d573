"""Turns a trained encoder into a plain module, for fine-tuning."""

import copy

import torch
from torch import Tensor, nn

from gclfast.errors import InputError, option
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.encoder import NodeEncoder
from gclfast.models.nodes.gcn import Gcn


@torch.no_grad()
def pyg_module(encoder: NodeEncoder, config: NodeConfig, alignment: Tensor | None) -> nn.Module:
    from torch_geometric.nn import GCN

    for name in ("readout", "feature_scaling", "relations"):
        if (value := getattr(config, name)) != getattr(NodeConfig, name):
            raise InputError(
                f"to_pyg needs a model whose embedding is its encoder's output, and this one has "
                f"{option(name, value)}. Train with {option('preset', 'paper')}, and without that."
            )
    if not isinstance(encoder, Gcn):
        if alignment is not None:
            raise InputError("to_pyg cannot rotate your own encoder. Train it without align_to.")
        return copy.deepcopy(encoder.get_submodule("module")).train()
    weights = [*encoder.weights]
    if alignment is not None:
        weights[-1] = weights[-1] @ alignment.to(weights[-1])
    with torch.random.fork_rng([]):  # Its own first weights must not move the user's generator.
        module = GCN(encoder.feature_count, config.width, config.layers).to(weights[0])
    for layer, weight, bias in zip(module.convs, weights, [*encoder.biases, 0], strict=True):
        layer.lin.weight.copy_(weight.T)
        layer.bias[:] = bias
    return module
