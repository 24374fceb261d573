"""scikit-learn's conventions for an estimator's parameters, without importing it."""

import inspect
from typing import TypeVar

from gclfast.errors import require_choice
from gclfast.runtime.typing import Json

Same = TypeVar("Same", bound="Estimator")


class Estimator:
    """A subclass takes only keywords, and keeps those that it was given apart from the rest.

    So a setting that follows from others, or from a preset, still does after `set_params`.
    """

    preset: str
    _given: Json
    _implied: Json  # These come from a preset.

    def _defaults(self) -> Json:
        parameters = inspect.signature(type(self)).parameters.values()
        return {known.name: known.default for known in parameters if known.name != "loss_name"}

    def _chosen(self) -> Json:
        """Return the keywords that would build this estimator again."""
        return self._given

    def get_params(self, deep: bool = True) -> Json:
        """Return the value of each of the constructor's keywords, with the preset that applies.

        Example:
            >>> gclfast.NodeEmbedder().get_params()["layers"]
            1
            >>> gclfast.GraphEmbedder().get_params()["preset"]
            'best'
        """
        values = self._implied | self._chosen()
        values["preset"] = self.preset
        return {name: values.get(name, default) for name, default in self._defaults().items()}

    def set_params(self: Same, **params: object) -> Same:
        """Change keywords of the constructor. A fitted model then needs to be fitted again.

        Example:
            >>> gclfast.NodeEmbedder().set_params(width=64).config.width
            64
            >>> gclfast.GraphEmbedder().set_params(factors=3).config.width
            129
        """
        for name in params:
            require_choice("A parameter", name, self._defaults())
        if params:
            vars(self).update(vars(self.with_params(params)))
        return self

    def with_params(self: Same, params: Json) -> Same:
        """Return an unfitted estimator with these keywords changed."""
        return type(self)(**self._chosen() | params)

    def __sklearn_clone__(self: Same) -> Same:
        return self.with_params({})

    def __sklearn_tags__(self) -> object:
        from sklearn import utils  # Only scikit-learn calls this, from its version 1.6 on.

        return utils.Tags(None, utils.TargetTags(False), utils.TransformerTags(["float32"]))

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = {k: v for k, v in self._chosen().items() if v != defaults.get(k)}
        shown = (f"{k}={name_of(v) if callable(v) else repr(v)}" for k, v in changed.items())
        return f"{type(self).__name__}({', '.join(shown)})"


def name_of(part: object) -> str:
    """Return the name of a function, or of a module's class."""
    part = getattr(part, "func", part)  # A partial has the name of its function.
    if inspect.ismethod(part):
        return f"{type(part.__self__).__name__}.{part.__name__}"
    return getattr(part, "__name__", type(part).__name__)
