"""The tensors that, with the epoch's number, decide all later steps."""

from collections.abc import Mapping

from torch import Tensor, nn

from gclfast.errors import InputError, option
from gclfast.models.adam import Adam


class MisfitError(InputError):
    """A stored state is not of this model."""


def live_state(modules: Mapping[str, nn.Module], optimizer: Adam) -> dict[str, Tensor]:
    parts = {name: modules[name].state_dict() for name in modules} | {"adam": optimizer.state()}
    state = {f"{part}.{name}": value for part in parts for name, value in parts[part].items()}
    # The scaling follows from the data, and a blend is fitted after the last step.
    fitted = ("encoder.scaling.", "encoder.blend.")
    return {name: value for name, value in state.items() if not name.startswith(fitted)}


def snapshot(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copy the live tensors, which the next step overwrites."""
    return {name: tensor.clone() for name, tensor in state.items()}


def restore_state(live: dict[str, Tensor], stored: dict[str, Tensor]) -> None:
    if any(name not in stored or stored[name].shape != live[name].shape for name in live):
        raise MisfitError(
            f"The checkpoint does not fit this model. Train without {option('resume')}."
        )
    for name, tensor in live.items():
        tensor.copy_(stored[name])
