"""The tasks that score embeddings of whole graphs. A new one needs its file, and an entry here."""

from gclfast.data.collection import Collection
from gclfast.models.whole_graphs.config import GraphConfig
from gclfast.scores.task import Task
from gclfast.scores.whole_graphs.classes import GraphClasses
from gclfast.scores.whole_graphs.finetuning import Finetuning
from gclfast.scores.whole_graphs.regression import Regression

TASKS: dict[str, type[Task[Collection, GraphConfig]]] = {
    "classes": GraphClasses,
    "regression": Regression,
    "finetuning": Finetuning,
}
