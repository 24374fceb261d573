"""What a task is, and the scores that it gives. The rest of the package only loops over these."""

import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from gclfast.backend.protocol import Backend
from gclfast.errors import python_or_command
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.settings import AnyConfig
from gclfast.runtime.typing import Json, Matrix

Data = TypeVar("Data")
# A trained embedding is shown beside these inputs and rival methods. The keys are the JSON's.
CONTROLS = {
    "untrained": "untrained encoder",
    "raw_features": "raw features",
    "patterns": "pattern counts",
    "smoothed": "smoothed features",
    "adamic_adar": "Adamic-Adar",
    "popularity": "popularity",
    "louvain": "Louvain",
}


class Score(NamedTuple):
    """One measure of one input in one run. It is in percent, and higher is better."""

    key: str  # It names the measure in the JSON.
    title: str
    value: float  # It is NaN if the test labels were not to be read.
    validation: float | None = None
    shown: bool = True  # The JSON also has the scores that are not shown.
    error: float = 0.0  # This is the standard error that comes from the finite test set.


def share_error(percent: float, count: int) -> float:
    """Return the standard error of a share of `count` items, after Agresti and Coull (1998).

    It is an upper bound for a mean of other values between 0 and 1, such as an AUC.
    """
    share = (max(percent, 0) / 100 * count + 2) / (count + 4)
    return 100 * math.sqrt(share * (1 - share) / (count + 4))


class Summary(NamedTuple):
    runs: list[float]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.runs)

    @property
    def std(self) -> float:
        return statistics.pstdev(self.runs)

    def as_json(self) -> Json:
        return {"mean": self.mean, "std": self.std, "runs": self.runs}

    def text(self, sign: str = "±") -> str:
        return f"{self.mean:.1f}%" + (f" {sign} {self.std:.1f}" if len(self.runs) > 1 else "")


class Comparison(NamedTuple):
    """One measure over all runs, of the trained embedding and of each control."""

    score: Score  # This is the first run's, and gives the names.
    trained: Summary
    controls: dict[str, Summary]

    def is_beaten_by(self, name: str) -> bool:
        """Return whether this control leads by over two standard errors of the difference."""
        trained, control = self.trained, self.controls[name]
        between_runs = (trained.std**2 + control.std**2) / len(trained.runs)
        return control.mean - trained.mean > 2 * math.sqrt(2 * self.score.error**2 + between_runs)

    def as_json(self, key: str) -> Json:
        controls = {name: summary.as_json() for name, summary in self.controls.items()}
        controls_key = "baselines" if key == "accuracy" else f"{key}_baselines"
        return {key: self.trained.as_json(), controls_key: controls}


def grouped_json(results: list[Comparison]) -> Json:
    """Return each measure under its key, and under "baselines" those of each control."""
    baselines = {
        name: {result.score.key: result.controls[name].as_json() for result in results}
        for name in results[0].controls
    }
    return {found.score.key: found.trained.as_json() for found in results} | {
        "baselines": baselines
    }


class Scoring(NamedTuple):
    """What the user has asked of the tasks."""

    label_rates: Sequence[float] = ()  # Fine-tuning is scored at each of these.
    read_test: bool = True  # A search must not compare a prediction with a test label.
    answers: Sequence[str] = ()  # A task may find on its way what one of these needs.


class Task(ABC, Generic[Data, AnyConfig]):
    """A way to score embeddings. Only `heading`, `prepare`, `score` and `method` are required."""

    heading: ClassVar[str]
    # The task scores these of `CONTROLS`. Only the raw features may be a sparse matrix.
    controls: ClassVar[tuple[str, ...]] = ("untrained",)
    # Such a task scores models of its own, which are trained on what `visible` returns.
    hides_data: ClassVar[bool] = False

    def __init__(self, config: AnyConfig, backend: Backend, scoring: Scoring) -> None:
        self.config, self.backend, self.scoring = config, backend, scoring

    def by_default(self, data: Data) -> bool:
        """Return whether to score this task when none is named."""
        return True

    def why_unscorable(self, data: Data) -> str | None:
        """Return why this data has no such score, to follow the word "because"."""
        return None

    def check(self, data: Data) -> float:
        """Refuse, before training, what scoring would fail on. Return the bytes it will peak at."""
        return 0

    @abstractmethod
    def prepare(self, data: Data, seed: int) -> None:
        """Start a run, for instance by drawing the split on which all its inputs are scored."""

    def visible(self, data: Data) -> Data:
        """Return what the embedding and the controls may see in this run."""
        return data

    @abstractmethod
    def score(self, embeddings: Matrix, model: AnyEmbedder | None = None) -> list[Score]:
        """Score one input. `model` made it, unless it is a control that has no encoder."""

    def other_methods(self) -> dict[str, list[Score]]:
        """Score this run's methods that need no embedding, by their keys in `CONTROLS`."""
        return {}

    def for_answers(self) -> Json:
        """Return the fields of the embeddings' `Space` that the last scored run has found."""
        return {}

    def remarks(self) -> list[str]:
        """Return lines for the terminal that say what the scores rest on."""
        return []

    @abstractmethod
    def method(self) -> str:
        """Return a phrase for the report that says how the scores were measured."""

    def as_json(self, results: list[Comparison]) -> Json:
        return {k: v for found in results for k, v in found.as_json(found.score.key).items()}

    def warnings(self, results: list[Comparison]) -> list[str]:
        return []

    def unbeaten(
        self, result: Comparison, remedies: dict[str, str], subject: str = "The embedding"
    ) -> list[str]:
        """Warn of each control in `remedies` that is ahead by more than the noise."""
        return [
            f"{subject} ({result.trained.mean:.1f}%) does not beat the {CONTROLS[name]} "
            f"({result.controls[name].mean:.1f}%). {remedy}"
            for name, remedy in remedies.items()
            if result.is_beaten_by(name) and (self.config.epochs or name != "untrained")
        ]


def skip_scoring() -> str:
    """Return the last resort of a message about data that cannot be scored."""
    return python_or_command(python="do without a score", command="pass --no-eval")
