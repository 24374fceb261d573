"""A label for each item that has none."""

from typing import TYPE_CHECKING

from gclfast.answers.labels import given_labels, require_learnable
from gclfast.data.items import Items
from gclfast.models.embedder import AnyEmbedder
from gclfast.pipeline.answers.base import Answer, AnswerOptions, Headline
from gclfast.runtime.typing import Json

if TYPE_CHECKING:
    from pandas import DataFrame

    from gclfast.answers.embeddings import Embeddings

# Where one of two classes is rarer than this, the accuracy says little.
_RARE_PERCENT = 30


def certainty(facts: Json) -> str:
    low, high = facts["accuracy_interval"]
    return (
        f"95% interval {low:.0f}% to {high:.0f}%; "
        f"{facts['majority']:.1f}% for always the largest class"
    )


class LabelsAnswer(Answer):
    file, title = "predictions.csv", "Predicted labels"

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
        if facts["unfamiliar"]:
            text += f" ({facts['unfamiliar']:,} of them unlike the training data)"
        if "given" not in facts:
            return f"{text}, from the labels of the training run"
        text += f" from {facts['given']:,} given"
        if facts["method"] != "linear":
            text += ", with decision trees"
            text += " that read the neighbours' labels" if facts["reads_labels"] else ""
        source = "cross-validated"
        if "tested" in facts:
            source = f"on the {facts['tested']:,} test labels,"
        if "r2" in facts:
            return text if facts["r2"] is None else f"{text}; {source} R2 {facts['r2']:.3f}"
        if facts["accuracy"] is None:
            return f"{text}, which are too few to cross-validate"
        if "accuracy_interval" in metrics and facts["method"] == "linear":
            # The task `classes` has given this same accuracy.
            return f"{text}, by the classifier that was scored in 5 folds"
        text += f"; {source} accuracy {facts['accuracy']:.1f}% ({certainty(facts)})"
        if "roc_auc" not in facts:
            return text
        return (
            f"{text}, ROC-AUC {facts['roc_auc']:.1f}%, average precision "
            f"{facts['average_precision']:.1f}%"
        )

    def headline(self, facts: Json, noun: str) -> Headline | None:
        if "mean_error" in facts:
            return Headline(
                f"±{facts['mean_error']:.3g}",
                "is the average error, for known values that were hidden as a test",
                f"Always giving the typical value is off by {facts['mean_error_of_median']:.3g}.",
            )
        if facts.get("accuracy") is None:
            return None
        if "roc_auc" in facts and facts["positive_share"] < _RARE_PERCENT:
            return Headline(
                f"{facts['roc_auc']:.0f}%",
                f"of the time, a {noun} with the label “{facts['positive']}” is ranked as likelier "
                "to have it than one without",
                "Guessing does so 50% of the time.",
            )
        return Headline(
            f"{facts['accuracy']:.0f}%",
            "of the known labels that were hidden as a test came out right",
            f"Always giving the most common label gets {facts['majority']:.0f}%.",
        )
