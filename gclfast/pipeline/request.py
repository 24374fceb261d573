"""What a user asks of a run. It is checked before any data is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from gclfast.answers.search import search_bytes
from gclfast.data.edges import SIDES
from gclfast.data.items import Items
from gclfast.errors import InputError, option, require_choice, require_integer, require_number
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.nodes.alignment import Earlier
from gclfast.pipeline.answers import ANSWERS
from gclfast.pipeline.answers.base import Answer, AnswerOptions
from gclfast.runtime.memory import require_estimate, resident_bytes
from gclfast.scores.nodes import TASKS as NODE_TASKS
from gclfast.scores.task import Task
from gclfast.scores.whole_graphs import TASKS as GRAPH_TASKS

TASKS: dict[str, Mapping[str, type[Task]]] = {"node": NODE_TASKS, "graph": GRAPH_TASKS}


@dataclass(frozen=True)
class Request:
    noun: str  # The model embeds a "node" or a "graph".
    tasks: Sequence[str] | None = None  # With None, each task decides whether it suits the data.
    answers: Sequence[str] = ()
    runs: int = 1
    options: AnswerOptions = AnswerOptions()  # noqa: RUF009
    label_rates: Sequence[float] = ()
    align_to: "Earlier | None" = None

    def __post_init__(self) -> None:
        for name in self.tasks or ():
            require_choice(f"Each of {option('tasks')}", name, TASKS[self.noun])
        for name in self.answers:
            require_choice(f"Each of {option('answers')}", name, ANSWERS)
        require_integer(option("runs"), self.runs, 1)
        require_integer(option("top"), self.options.top, 1)
        require_choice(option("link_side"), self.options.link_side, SIDES)
        for rate in self.label_rates:
            require_number("Each label rate", rate, positive=True, highest=1)
        if self.align_to is not None and self.noun != "node":
            raise InputError(f"{option('align_to')} applies to nodes, and not to whole graphs.")
        unused = self.noun == "node" or (self.tasks is not None and "finetuning" not in self.tasks)
        if self.label_rates and unused:
            raise InputError("Label rates apply only to the task finetuning, of whole graphs.")
        if "finetuning" in (self.tasks or ()) and not self.label_rates:
            raise InputError("The task finetuning needs label_rates, such as [0.1], in `run`.")

    @property
    def wanted_answers(self) -> dict[str, Answer]:
        return {name: answer for name, answer in ANSWERS.items() if name in self.answers}

    def require_answerable(self, items: Items, model: AnyEmbedder) -> None:
        answers = self.wanted_answers.values()
        for answer in answers:
            answer.check(items, model)
        if answers:
            rows, width = len(items.ids), model.config.embedding_width
            listed = self.options.top * sum(answer.is_top_list for answer in answers)
            needed = resident_bytes() + 4 * rows * width + search_bytes(rows, width, listed)
            remedy = f"Lower {option('top')} or {option('width')}, or ask for fewer answers."
            require_estimate(needed, torch.device("cpu"), "finding the answers", lambda: remedy)
