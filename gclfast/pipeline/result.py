"""The user's handle on a finished run, and the folder that it writes."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gclfast.models.embedder import AnyEmbedder
from gclfast.models.model_file import write_model
from gclfast.pipeline import exports
from gclfast.pipeline.answers import ANSWERS
from gclfast.pipeline.outcome import Outcome
from gclfast.pipeline.request import Request
from gclfast.pipeline.summary import summary_lines
from gclfast.runtime.memory import peak_memory_mb
from gclfast.runtime.progress import progress
from gclfast.runtime.results import (
    FACTORS,
    METRICS,
    QUERIES,
    REPORT,
    SKIPPED,
    ResultFolder,
    write_metrics,
)
from gclfast.runtime.typing import Json

if TYPE_CHECKING:
    from gclfast.answers.embeddings import Embeddings


def result_files(model: AnyEmbedder, request: Request, formats: Sequence[str]) -> list[str]:
    """Return the files of any result. One that trained also has the model and the report."""
    files = [METRICS, QUERIES, *(f"embeddings.{name}" for name in formats)]
    for answer in request.wanted_answers.values():
        files += exports.answer_files(answer.file, formats)
    return [*files, FACTORS] if model.has_factor_probabilities else files


class Result(Outcome):
    """What `run` returns. With several runs, all but the scores are those of the first.

    Attributes:
        metrics: The object that `gclfast train --json` prints.
        embeddings: The `Embeddings`, which give further answers.
        answers: A data frame for each answer that was asked for.
        model: The trained copy of the model.

    Example:
        >>> graph = gclfast.load_dataset("synthetic", nodes=200)
        >>> result = gclfast.run(gclfast.NodeEmbedder(width=16, epochs=2), graph, tasks=[])
        >>> result.embeddings
        Embeddings(nodes=200, width=16)
    """

    def __repr__(self) -> str:
        return f"Result({self.items.noun}s={len(self.values)}, answers={[*self.answers]})"

    @property
    def embeddings(self) -> "Embeddings":
        return self.embedded()

    def summary(self) -> str:
        """Return what the command prints: each score above its controls, and then the answers."""
        return "\n".join(summary_lines(self))

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        formats: Sequence[str] = exports.USUAL_FORMATS,
        overwrite: bool = False,
    ) -> None:
        """Write the folder of `gclfast train --out`: embeddings, answers, metrics, model, report.

        Args:
            formats: The embeddings' files: any of "npz", "csv" and "parquet". With the last, the
                answers are also written as Parquet.
            overwrite: Delete the folder's earlier result, which otherwise moves to earlier/1,
                earlier/2, ... inside it.
        """
        formats = exports.checked_formats(formats)
        exports.require_room(Path(folder), self.items.ids, self.values.shape[1], formats)
        self.write(ResultFolder(Path(folder), overwrite), formats)

    def write(
        self, folder: ResultFolder, formats: Sequence[str], own_checkpoints: Collection[str] = ()
    ) -> Json:
        """Return the metrics as they were written, with the list of the files."""
        page = None
        if self.training is not None:
            from gclfast.pipeline.report import report_page  # It loads matplotlib.

            with progress("drawing the report"):
                page = report_page(self, self.training)
        peak = max(self.metrics["peak_memory_mb"], peak_memory_mb())
        with folder.replacing(own_checkpoints) as scratch, progress("writing"):
            ids, typed = self.items.ids, self.items.types is not None
            types = self.items.types_of(slice(None)) if typed else None
            for part in self.parts:
                part.rename(scratch / part.name)
            if not self.parts:
                exports.write_embeddings(scratch, ids, self.values, self.factors, formats, types)
            for name, frame in self.answers.items():
                for file in exports.answer_files(ANSWERS[name].file, formats):
                    exports.write_frame(scratch / file, frame)
            self.embeddings.write_queries(scratch / QUERIES)
            if self.items.collection is not None and self.items.collection.skipped:
                exports.write_skipped(scratch / SKIPPED, self.items.collection.skipped)
            if page is not None:
                write_model(scratch, self.model.saved_form())
                (scratch / REPORT).write_text(page, encoding="utf-8")
            return write_metrics(scratch, self.metrics | {"peak_memory_mb": peak})
