"""The tasks that score embeddings of whole graphs. A new one needs its file, and an entry here."""

from gclfast.data.collection import Collection
from gclfast.evaluation.task import Task
from gclfast.graphs.config import GraphConfig
from gclfast.graphs.tasks.classes import Classes
from gclfast.graphs.tasks.finetuning import Finetuning
from gclfast.graphs.tasks.regression import Regression

TASKS: dict[str, type[Task[Collection, GraphConfig]]] = {
    "classes": Classes,
    "regression": Regression,
    "finetuning": Finetuning,
}
