"""Declares and checks settings, and gives the commands and the saved files what they need."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import Field, asdict, field, fields
from functools import partial
from typing import Any, ClassVar, Protocol, TypeVar, get_args

import numpy as np

from gclfast.errors import option, require_choice, require_integer, require_number
from gclfast.features.preprocessing import Preprocessing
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
    @property
    def preprocessing(self) -> Preprocessing: ...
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


def setting(
    default: Value,
    group: str,
    description: str,
    *,
    choices: Collection[str] = (),
    check: Callable[[str, Any], None] | None = None,
    **bounds: float,
) -> Value:
    """Declare a field, with its flag's group and help, and the values that it allows.

    Args:
        choices: The names that it allows. They replace `{choices}` in the description.
        check: A function of its name and its value, for a rule of its own.
        **bounds: `lowest` for an integer, or `positive` and `highest` for a float. By default a
            number is at least 0.
    """
    if choices:
        check = partial(require_choice, choices=choices)
    description = description.format(choices=", ".join(choices))
    metadata = {"group": group, "help": description, "check": check, "bounds": bounds}
    return field(default=default, metadata=metadata)


def check_settings(config: Config) -> None:
    """Check each field against its declaration, and make its value a Python scalar."""
    for declared in fields(config):
        name, value = option(keyword_of(declared.name)), getattr(config, declared.name)
        if isinstance(value, np.generic):
            # NumPy's scalars overflow in the random keys, and cannot be written as JSON.
            value = value.item()
            object.__setattr__(config, declared.name, value)
        if isinstance(value, os.PathLike):
            object.__setattr__(config, declared.name, os.fspath(value))
        if value is None and declared.default is None:
            continue
        types = get_args(declared.type) or (declared.type,)
        if check := declared.metadata["check"]:
            check(name, value)
        elif int in types:
            require_integer(name, value, declared.metadata["bounds"].get("lowest", 0))
        elif float in types:
            require_number(name, value, **declared.metadata["bounds"])


def keyword_of(name: str) -> str:
    """Return what users call a setting. The name `loss` is taken by a configuration's method."""
    return "loss" if name == "loss_name" else name


def portable_settings(config: Config) -> Json:
    """Return the settings to store. They fix beta, whose default may change, but no device."""
    settings = asdict(config) | {"beta": config.loss().beta}
    del settings["device"], settings["backend"]
    return settings
