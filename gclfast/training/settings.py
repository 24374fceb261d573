"""What the commands and the saved files need of a configuration."""

from dataclasses import Field, asdict, field, fields
from typing import Any, ClassVar, Protocol, TypeVar

from gclfast.errors import require_choice


class Config(Protocol):
    """A frozen dataclass whose fields come from `setting`."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def epochs(self) -> int: ...
    @property
    def seed(self) -> int: ...
    @property
    def device(self) -> str: ...
    @property
    def backend(self) -> str: ...
    def loss(self) -> Any: ...


AnyConfig = TypeVar("AnyConfig", bound=Config)


def config_from(config_type: type[AnyConfig], settings: dict[str, Any]) -> AnyConfig:
    for name in settings:
        require_choice("A setting", name, [known.name for known in fields(config_type)])
    return config_type(**settings)


def setting(default: Any, group: str, description: str) -> Any:
    return field(default=default, metadata={"group": group, "help": description})


def portable_settings(config: Config) -> dict[str, Any]:
    """With beta resolved, since its default may change, and without the machine's own choices."""
    settings = asdict(config) | {"beta": config.loss().beta}
    del settings["device"], settings["backend"]
    # NumPy's scalars pass for numbers everywhere but in JSON.
    return {name: getattr(value, "item", lambda v=value: v)() for name, value in settings.items()}
