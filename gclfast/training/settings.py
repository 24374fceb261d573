"""What the commands and the saved files need of a configuration."""

from dataclasses import Field, asdict, field
from typing import Any, ClassVar, Protocol


class Config(Protocol):
    """A frozen dataclass whose fields come from `setting`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def epochs(self) -> int: ...
    @property
    def seed(self) -> int: ...
    @property
    def device(self) -> str: ...
    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> "Config": ...
    def loss(self) -> Any: ...


def setting(default: Any, group: str, description: str) -> Any:
    return field(default=default, metadata={"group": group, "help": description})


def portable_settings(config: Config) -> dict[str, Any]:
    """With beta resolved, since its default may change, and without the machine's own choices."""
    settings = asdict(config) | {"beta": config.loss().beta}
    del settings["device"], settings["backend"]
    # NumPy's scalars pass for numbers everywhere but in JSON.
    return {name: getattr(value, "item", lambda v=value: v)() for name, value in settings.items()}
