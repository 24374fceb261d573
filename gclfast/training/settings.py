"""What the commands and the saved files need of a configuration."""

import inspect
from collections.abc import Mapping
from dataclasses import Field, asdict, field, fields
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np

from gclfast.errors import require_choice
from gclfast.runtime.typing import Json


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
    @property
    def readout(self) -> str: ...
    @property
    def embedding_width(self) -> int: ...
    def loss(self) -> Any: ...


AnyConfig = TypeVar("AnyConfig", bound=Config)
Value = TypeVar("Value")


def config_from(config_type: type[AnyConfig], settings: Mapping[str, object]) -> AnyConfig:
    for name in settings:
        require_choice("A setting", name, [known.name for known in fields(config_type)])
    return config_type(**settings)


def defaults_of(setting: Field[Any], best: Json) -> str:
    """Describe a setting's defaults, given the settings of the preset `best`."""
    if setting.name in best:
        paper = "none" if setting.default is None else setting.default
        return f" (default: {best[setting.name]}; in the preset paper, {paper})"
    return "" if setting.default is None else f" (default: {setting.default})"


def document_settings(embedder: type, config_type: type[Config], best: Json) -> None:
    """Show each setting in an embedder's signature and docstring, for `help` and for notebooks."""
    settings, signature = fields(config_type), inspect.signature(vars(embedder)["__init__"])
    *named, _ = signature.parameters.values()
    keyword = inspect.Parameter.KEYWORD_ONLY
    named += [
        inspect.Parameter(s.name, keyword, default=s.default, annotation=s.type) for s in settings
    ]
    vars(embedder)["__init__"].__signature__ = signature.replace(parameters=named)
    lines = "".join(f"    {s.name}: {s.metadata['help']}{defaults_of(s, best)}\n" for s in settings)
    # Python's -OO leaves no docstrings.
    description = inspect.cleandoc(embedder.__doc__ or "")
    embedder.__doc__ = description.replace("Attributes:", f"Settings:\n{lines}\nAttributes:")


def setting(default: Value, group: str, description: str) -> Value:
    return field(default=default, metadata={"group": group, "help": description})


def keyword_of(name: str) -> str:
    """Return what users call a setting. The name `loss` is taken by a configuration's method."""
    return "loss" if name == "loss_name" else name


def portable_settings(config: Config) -> Json:
    """Return the settings to store. They fix beta, whose default may change, but no device."""
    settings = asdict(config) | {"beta": config.loss().beta}
    del settings["device"], settings["backend"]
    return settings


def use_python_scalars(config: Config) -> None:
    """Convert NumPy's scalars, which overflow in the random keys and cannot be written as JSON."""
    for name, value in vars(config).items():
        if isinstance(value, np.generic):
            object.__setattr__(config, name, value.item())
