"""The answers that a run can give. A new one needs its own file, and an entry here."""

from gclfast.pipeline.answers.base import Answer
from gclfast.pipeline.answers.communities import Communities
from gclfast.pipeline.answers.labels import Labels
from gclfast.pipeline.answers.links import Links
from gclfast.pipeline.answers.similar import Similar

# They are found in this order. The searches come last, since their long tables stay in memory.
ANSWERS: dict[str, Answer] = {
    "labels": Labels(),
    "communities": Communities(),
    "similar": Similar(),
    "links": Links(),
}
