"""What the embedders of nodes and of whole graphs share."""

import copy
import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from gclfast.answers.predictor import Predictor
from gclfast.answers.tree_inputs import Columns
from gclfast.backend.choice import choose_backend
from gclfast.data.edges import Edges
from gclfast.data.items import Items
from gclfast.errors import InputError, StopTraining
from gclfast.models.epochs import advance, run_epochs
from gclfast.models.estimator import Estimator
from gclfast.models.history import (
    CollapseWarning,
    Epoch,
    Progress,
    RisingLossWarning,
    rising_loss_note,
)
from gclfast.models.model_file import ModelKind, SavedModel, load_weights, read_model, write_model
from gclfast.models.settings import (
    AnyConfig,
    config_from,
    document_settings,
    keyword_of,
    portable_settings,
)
from gclfast.models.spectrum import Spectrum, spectrum_of
from gclfast.models.state import MisfitError
from gclfast.models.tensor_file import tensors_checksum
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arithmetic import is_finite
from gclfast.runtime.autocast import without_autocast
from gclfast.runtime.devices import resolve_device
from gclfast.runtime.progress import progress
from gclfast.runtime.ranks import Ranks
from gclfast.runtime.results import ResultFolder
from gclfast.runtime.typing import Json, Matrix

if TYPE_CHECKING:
    from gclfast.answers.embeddings import Embeddings

AnyEncoder = TypeVar("AnyEncoder", bound=nn.Module)
Loaded = TypeVar("Loaded", bound="AnyEmbedder")


class Trainer(Protocol):
    def step(self, epoch: int) -> Tensor:
        """Train for one epoch, and return its loss."""

    def state(self) -> dict[str, Tensor]: ...
    def restore(self, state: dict[str, Tensor]) -> None: ...
    @property
    def epochs_done(self) -> float: ...


AnyTrainer = TypeVar("AnyTrainer", bound=Trainer)


class Description(NamedTuple):
    """What only this kind of model can say about a run."""

    method: str
    remarks: list[str]  # These are lines for the terminal.
    metrics: Json


class Embedder(Estimator, ABC, Generic[AnyConfig, AnyEncoder]):
    """`encoder` is None until a fit has finished, since its last step calibrates the encoder."""

    noun: ClassVar[str]  # It embeds each "node" or each "graph".
    _kind: ClassVar[ModelKind]
    _config_type: type[AnyConfig]
    best_settings: ClassVar[Json]  # The preset `best` has these.
    checks_memory = True
    warns = True  # A command lists a rising loss and a collapse with its own warnings.

    def __init_subclass__(cls) -> None:
        if "_config_type" in vars(cls):
            document_settings(cls, cls._config_type, cls.best_settings)

    def __init__(
        self,
        given: Json,
        preset: str,
        settings: Json,
        ranks: Ranks,
        parts: dict[str, str] | None = None,
    ) -> None:
        """`given` are the subclass's keywords, and `settings` all those that follow from them."""
        self._given, self.preset, self._implied, self.ranks = given, preset, settings, ranks
        self.config = self._built_config = config_from(self._config_type, settings)
        device = resolve_device(str(self.config.device))
        self.backend = choose_backend(type(self).__name__, self.config.backend, device)
        self.encoder: AnyEncoder | None = None
        self.schema: Any = None
        self.history: list[Epoch] = []
        # `train --answers labels` leaves this, so that new data can be labelled without labels.
        self.predictor: Predictor | None = None
        # Similarities are measured from this point. Some models of format 1 lack it.
        self.embedding_mean: Tensor | None = None
        self._part_names = parts or {}

    @property
    def _verbose(self) -> bool:
        return bool(self._given["verbose"]) and self.ranks.leads

    def _chosen(self) -> Json:
        # A program may have assigned another `config`.
        before, now = vars(self._built_config), vars(self.config)
        assigned = {keyword_of(k): v for k, v in now.items() if v != before[k]}
        return self._given | ({"preset": self.preset} | assigned if assigned else {})

    def __sklearn_is_fitted__(self) -> bool:
        return self.encoder is not None

    @abstractmethod
    def fit(
        self: Loaded, data: Any, *, callback: Any = None, resume: Progress | None = None
    ) -> Loaded: ...

    @abstractmethod
    def fit_transform(self, data: Any) -> Tensor: ...

    @abstractmethod
    def transform(self, data: Any) -> Tensor: ...

    @abstractmethod
    def require_memory(self, data: Any) -> float:
        """Return the bytes that a fit will peak at on its device, or refuse a job too large."""

    @abstractmethod
    def weight_bytes(self, data: Any) -> int:
        """Return about how large the weights will be after a fit on this data."""

    @staticmethod
    @abstractmethod
    def as_data(data: Any) -> Any:
        """Return the `Graph` or the `Collection` that a user's object stands for."""

    @abstractmethod
    def control(self, name: str, data: Any) -> Matrix:
        """Return the rows of a control that needs no encoder."""

    @abstractmethod
    def describe(self, data: Any, embeddings: np.ndarray) -> Description: ...

    @property
    def has_factor_probabilities(self) -> bool:
        return False

    def factor_table(self, data: Any, embeddings: np.ndarray) -> np.ndarray | None:
        """Return the factor probabilities that go with these embeddings, if the model has any."""
        return None

    def for_this_machine(self: Loaded) -> tuple[Loaded, list[str]]:
        """Return a model whose settings this machine can follow, and a note of each change."""
        return self, []

    def untrained_twin(self: Loaded) -> Loaded:
        """Return the control that has these initial weights, and is fitted in this process."""
        alone = {} if self.ranks.group is None else {"group": None}
        twin = self.with_params({"epochs": 0, **alone})
        twin.checks_memory, twin.warns = self.checks_memory, self.warns
        return twin

    def _train(
        self,
        trainer: AnyTrainer,
        callback: Callable[[Epoch, AnyTrainer], None] | None,
        resume: Progress | None,
    ) -> None:
        history: list[Epoch] = []
        if resume is not None:
            trainer.restore(resume.state)
            if trainer.epochs_done > len(resume.history) or trainer.epochs_done % 1:
                raise MisfitError(
                    f"resume has the state after {trainer.epochs_done:g} epochs, but a history of "
                    f"{len(resume.history)}. Keep the history of the same epoch as the state."
                )
            # After early stopping, the history goes on beyond the state that was kept.
            history = [*resume.history[: int(trainer.epochs_done)]]
        self.encoder, self.history = None, history
        self.predictor = None
        done, device = len(self.history), self.backend.device
        with progress(
            "training", self.config.epochs, "epoch", done=done, shown=self._verbose
        ) as meter:
            for epoch in run_epochs(trainer.step, done, self.config.epochs, device):
                # The list is new, so that a Progress which a callback has kept stays at its epoch.
                self.history, stop = [*self.history, epoch], False
                advance(meter, epoch)
                try:
                    if callback is not None:
                        callback(epoch, trainer)
                except StopTraining:
                    stop = True
                if self.ranks.any(stop, device):
                    break

    def _keep(self, encoder: AnyEncoder, schema: object, sample: Callable[[], Tensor]) -> None:
        """End a fit. The warnings come last, so that the model survives if they are errors.

        `sample` returns the embeddings of the training data. For a blend, some of them will do.
        """

        @functools.cache
        def rows() -> Tensor:
            with torch.no_grad(), without_autocast(self.backend.device):
                return sample()

        if self.config.readout == "blend":  # It centres its output.
            self.embedding_mean = torch.zeros(
                self.config.embedding_width, dtype=torch.float32, device="cpu"
            )
        else:
            self.embedding_mean = self.ranks.from_leader(lambda: rows().mean(0).cpu())
        self.encoder, self.schema = encoder, schema
        if not self.warns:
            return
        if note := rising_loss_note(self.history):
            warn_caller(note, RisingLossWarning)
        # `transform` refuses what is not finite.
        checked = self.history and self.ranks.leads and is_finite(rows())
        if checked and (note := self.collapse_note(spectrum_of(rows()))):
            warn_caller(note, CollapseWarning)

    @abstractmethod
    def collapse_note(self, spectrum: Spectrum) -> str | None:
        """Return the symptom and a remedy, if this fitted model's embeddings have collapsed."""

    @abstractmethod
    def _new_encoder(self, schema: Any) -> AnyEncoder: ...

    def _trained(self) -> AnyEncoder:
        if self.encoder is None:
            raise InputError(
                f"This {type(self).__name__} has not been trained. Call fit first, and let it end."
            )
        return self.encoder

    def as_embeddings(
        self, values: np.ndarray, data: Any, verbose: bool, **known: Any
    ) -> "Embeddings":
        """Return the object that gives answers from these rows. `known` are fields of `Space`."""
        from gclfast.answers.embeddings import Embeddings, Space  # It loads pandas.

        checksum = tensors_checksum(self._trained().state_dict() | self._own_tensors(), "")
        blends = self.config.readout == "blend"
        space = Space(checksum, self.config.seed, self.embedding_mean, self.predictor, blends)
        # A later fit must not change what these embeddings answer.
        frozen = copy.copy(self)
        space = space._replace(
            columns=functools.partial(frozen.columns, data),
            reembed=frozen.reembedding(data),
            device=str(self.backend.device if self.backend.native else "cpu"),
            **known,
        )
        return Embeddings(values, Items.of(data), space, verbose)

    @abstractmethod
    def columns(self, data: Any) -> Columns:
        """Return what a predictor may read of each item, beside its embedding."""

    def reembedding(self, data: Any) -> "Callable[[Edges], np.ndarray | None] | None":
        """Return a function that embeds the data with fewer edges, as if it had no others."""
        return None

    def _own_tensors(self) -> dict[str, Tensor]:
        """Return the tensors outside the encoder on which the embeddings' space depends."""
        return {}

    def _take_own_tensors(self, tensors: dict[str, Tensor]) -> None:
        """Remove from a file's tensors those that are not the encoder's, and keep them."""

    def saved_form(self) -> SavedModel:
        """Return what `save` writes."""
        weights = self._trained().state_dict() | self._own_tensors()
        return SavedModel(
            portable_settings(self.config),
            self.schema,
            self.history,
            weights,
            self._kind,
            self._part_names,
            self.predictor,
            self.preset,
            self.embedding_mean,
        )

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write model.json and model.safetensors.

        An earlier model in the folder moves to earlier/1, earlier/2, ... inside it, together with
        its embeddings, answers and checkpoints. `overwrite` deletes those instead.

        Example:
            >>> graph = gclfast.load_dataset("synthetic", nodes=200)
            >>> gclfast.NodeEmbedder(width=16, epochs=2).fit(graph).save("nodes")
            >>> graphs = gclfast.load_collection("synthetic-rings", graphs=40)
            >>> gclfast.GraphEmbedder(width=16, epochs=1).fit(graphs).save("graphs")
        """
        saved = self.saved_form()
        with ResultFolder(Path(folder), overwrite).replacing() as scratch:
            write_model(scratch, saved)

    @classmethod
    def load(
        cls: type[Loaded],
        folder: str | os.PathLike[str],
        *,
        device: str = "auto",
        backend: str = "auto",
    ) -> Loaded:
        """Open what `save` or `gclfast train --out` wrote, on any device. No code is unpickled.

        Raises:
            ValueError: A file is missing, damaged, or in a newer format.

        Example:
            >>> graphs = gclfast.load_collection("synthetic-rings", graphs=40)
            >>> gclfast.GraphEmbedder(width=16, epochs=1).fit(graphs).save("model")
            >>> gclfast.GraphEmbedder.load("model", device="cpu").transform(graphs).shape
            torch.Size([40, 16])
        """
        return cls._opened(folder, {"device": device, "backend": backend})

    @classmethod
    def _opened(cls: type[Loaded], folder: str | os.PathLike[str], keywords: Json) -> Loaded:
        saved = read_model(Path(folder), cls._kind, cls._config_type)
        given: Json = {"preset": saved.preset, **saved.settings, **keywords}
        model = cls(**given)
        model._adopt_parts(saved.parts, folder)
        encoder = model._new_encoder(saved.schema)
        model._take_own_tensors(saved.weights)
        load_weights(encoder, saved, folder)
        model.encoder = encoder.to(model.backend.device).eval()
        model.schema, model.history, model.predictor = saved.schema, saved.history, saved.predictor
        model.embedding_mean = saved.embedding_mean
        return model

    def _adopt_parts(self, saved: dict[str, str], folder: object) -> None:
        """Refuse to open a model with another kind of encoder than it was saved with."""
        if "encoder" in saved and "encoder" not in self._part_names:
            raise InputError(
                f"The model in {folder} has its own encoder, a {saved['encoder']}, of which only "
                "the weights are stored. Build one, and open the model in Python with "
                "NodeEmbedder.load(folder, encoder=module)."
            )
        if "encoder" in self._part_names and "encoder" not in saved:
            raise InputError(f"The model in {folder} has the built-in encoder. Leave out encoder.")
        self._part_names = saved


AnyEmbedder = Embedder[Any, Any]
