"""A user's module as the encoder."""

import inspect
from dataclasses import replace

import torch
from torch import Tensor, nn

from gclfast.backend.protocol import Backend
from gclfast.errors import DivergedError, GclfastError, InputError, option
from gclfast.features.prepared import Extras, PreparedGraph
from gclfast.models.nodes.config import NodeConfig
from gclfast.models.nodes.encoder import NodeEncoder
from gclfast.models.nodes.parts import described, passes_gradient, titled
from gclfast.models.nodes.view import View
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arithmetic import is_finite


def require_suited(module: object, config: NodeConfig, sharded: bool) -> None:
    """Refuse the settings that reach into the built-in encoder."""
    title = titled("encoder", module)
    if sharded:
        raise InputError(
            f"{title} cannot train over ranks: each rank propagates its own columns of a layer, "
            "and only the built-in encoder can be divided so. Leave out group, or encoder."
        )
    if config.precision != "float32":
        raise InputError(
            f"{option('precision', config.precision)} is a mode of the built-in encoder's kernels, "
            f"and cannot apply to {title}. Use torch.autocast in its forward."
        )
    if "+" in config.readout:
        raise InputError(
            f"{option('readout', config.readout)} reads the built-in encoder's layers, and {title} "
            'shows only its output. Use "output" or "blend".'
        )


def _is_frozen(layer: nn.Module) -> bool:
    """A backbone that came in evaluation mode and without gradients should not drift."""
    needs = [parameter.requires_grad for parameter in layer.parameters()]
    return not layer.training and bool(needs) and not any(needs)


class ModuleEncoder(NodeEncoder):
    """`module` is in training mode while a gradient is recorded, and else in evaluation mode."""

    def __init__(
        self, feature_count: int, config: NodeConfig, module: nn.Module, extras: Extras
    ) -> None:
        super().__init__(feature_count, config, extras)
        self.module, self._config, self._columns = module, config, feature_count
        self._title = titled("encoder", module)
        # PyG's models all have the argument, and say whether they use it.
        argument = inspect.signature(module.forward).parameters.get("edge_weight")
        self._takes_weights = argument is not None and getattr(module, "supports_edge_weight", True)
        self._needs_weights = argument is not None and argument.default is argument.empty
        self._frozen = [layer for layer in module.modules() if _is_frozen(layer)]

    @torch.no_grad()
    def prepare(self, backend: Backend, graph: PreparedGraph) -> None:
        """Call the module once, which makes its lazy layers and shows its width."""
        super().prepare(backend, graph)
        try:
            width = self._output(self.whole_view(backend, graph)).shape[1]
        except (RuntimeError, TypeError, ValueError) as error:
            if isinstance(error, (GclfastError, torch.OutOfMemoryError)):
                raise
            source = "" if graph.has_features else ", which were built from the edges"
            raise InputError(
                f"{self._title} failed as module(x, edge_index), where x has {self._columns:,} "
                f"float32 features{source}: {error}"
            ) from error
        self.set_width(replace(self._config, width=width))
        self.to(backend.device)
        if graph.is_weighted and not self._takes_weights:
            warn_caller(f"{self._title} takes no edge_weight, so all edges count the same to it.")

    def _output(self, view: View) -> Tensor:
        x, edge_index, edge_weight = view.tensors()
        if edge_weight is None and self._needs_weights:
            edge_weight = x.new_ones(edge_index.shape[1])
        weighted = edge_weight is not None and self._takes_weights
        self.module.train(torch.is_grad_enabled())
        for layer in self._frozen:
            layer.eval()
        # The scaling may have appended a column, for which the module was not built.
        x = x[:, : self._columns].contiguous()
        output = self.module(x, edge_index, **{"edge_weight": edge_weight} if weighted else {})
        matrix = isinstance(output, Tensor) and output.is_floating_point() and output.dim() == 2
        if not matrix or len(output) != len(x) or output.shape[1] == 0:
            raise InputError(
                f"{self._title} must return real numbers in shape ({len(x)}, channels), a row for "
                f"each node, and returned {described(output)}."
            )
        if not is_finite(output):
            raise DivergedError(
                f"{self._title} returned NaN or infinity. Check it on nodes without edges or "
                f"features, or lower {option('learning_rate')}."
            )
        trained = [*self.module.parameters(), x]
        if torch.is_grad_enabled() and not passes_gradient("encoder", self.module, output, trained):
            raise InputError(
                f"{self._title} has no gradient: its output depends on no parameter that needs "
                f"one. Remove any detach or no_grad, or pass {option('epochs', 0)}."
            )
        return output

    def propagate(self, view: View, first_layer: list[Tensor] | None = None) -> Tensor:
        output = self._output(view)
        if output.shape[1] != self.width:
            raise InputError(
                f"{self._title} returned {output.shape[1]} channels, but {self.width} before."
            )
        # A readout works in place, and the output may be a tensor that the module keeps.
        return output.to(torch.float32, copy=not torch.is_grad_enabled())
