"""The answers that a run can give. A new one needs its own file, and an entry here."""

from gclfast.pipeline.answers.base import Answer
from gclfast.pipeline.answers.communities import CommunitiesAnswer
from gclfast.pipeline.answers.labels import LabelsAnswer
from gclfast.pipeline.answers.links import LinksAnswer
from gclfast.pipeline.answers.similar import SimilarAnswer

# They are found in this order. The searches come last, since their long tables stay in memory.
ANSWERS: dict[str, Answer] = {
    "labels": LabelsAnswer(),
    "communities": CommunitiesAnswer(),
    "similar": SimilarAnswer(),
    "links": LinksAnswer(),
}
