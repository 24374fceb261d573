"""A label for each item that has none."""

from typing import TYPE_CHECKING

from gclfast.answers.labels import given_labels, require_learnable
from gclfast.data.items import Items
from gclfast.models.embedder import AnyEmbedder
from gclfast.pipeline.answers.base import Answer, AnswerOptions
from gclfast.runtime.typing import Json

if TYPE_CHECKING:
    from pandas import DataFrame

    from gclfast.answers.embeddings import Embeddings


def certainty(facts: Json) -> str:
    low, high = facts["accuracy_interval"]
    return (
        f"95% interval {low:.0f}% to {high:.0f}%; "
        f"{facts['majority']:.1f}% for always the largest class"
    )


class LabelsAnswer(Answer):
    file = "predictions.csv"

    def check(self, items: Items, model: AnyEmbedder) -> None:
        if model.predictor is None or len(given_labels(items)[0]):
            require_learnable(items)

    def find(
        self, embeddings: "Embeddings", model: AnyEmbedder, options: AnswerOptions
    ) -> "DataFrame":
        # The model keeps what it has learned, so that it can label new data.
        model.predictor = embeddings.predictor
        return embeddings.predict_labels().reset_index()

    def remark(self, facts: Json, metrics: Json) -> str:
        text = f"{facts['predicted']:,} predicted"
        if "given" not in facts:
            return f"{text}, from the labels of the training run"
        text += f" from {facts['given']:,} given"
        source = "cross-validated"
        if "tested" in facts:
            source = f"on the {facts['tested']:,} test labels,"
        if "r2" in facts:
            return text if facts["r2"] is None else f"{text}; {source} R2 {facts['r2']:.3f}"
        if facts["accuracy"] is None:
            return f"{text}, which are too few to cross-validate"
        if "accuracy_interval" in metrics:  # The task `classes` has given this same accuracy.
            return f"{text}, by the classifier that was scored in 5 folds"
        return f"{text}; {source} accuracy {facts['accuracy']:.1f}% ({certainty(facts)})"
