"""Writes the files in examples/data. Every article, author and measurement in them is made up.

Run it as `python examples/generate_data.py`. The seed is fixed, so it writes the same files again.
"""

import csv
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random

ARTICLES, NEW_ARTICLES, AUTHORS, MOLECULES = 400, 3, 120, 200
WORDS = {
    "astronomy": "comet eclipse galaxy nebula orbit planet pulsar quasar star telescope",
    "botany": "fern flower leaf moss orchid petal pollen root seed stem",
    "economics": "bank credit inflation market price rent tariff tax trade wage",
    "music": "choir chord fugue harmony melody opera piano rhythm tempo violin",
}
TOPICS = list(WORDS)
COMMON_WORDS = "analysis change data early effect history method model pattern record survey theory"
# Each fragment of SMILES adds its number to a molecule's made-up solubility.
HEADS = {"": 0.0, "C": -0.4, "O": 1.0, "N": 0.8, "Cl": -0.8, "Br": -1.0, "OC(=O)": 0.7}
RINGS = {"c1ccc(cc1)": -1.5, "c1ccc(nc1)": -0.4, "C1CCC(CC1)": -1.9, "C1CCN(CC1)": 0.2}
CHAINS = {"C": -0.5, "CC": -1.0, "CCCC": -2.0, "COCC": -0.3}
TAILS = {"C": -0.5, "O": 1.0, "N": 0.8, "F": -0.2, "C#N": 0.2, "C(=O)N": 0.9}

Table = list[Sequence[object]]  # The first row is the header.


def topic_of(number: int) -> str:
    return TOPICS[number % len(TOPICS)]


def mostly_alike(random: Random, number: int, among: int, count: int) -> list[int]:
    """Draw up to `count` numbers below `among`. About four in five have the topic of `number`."""
    weights = [12 if topic_of(other) == topic_of(number) else 1 for other in range(among)]
    return sorted(set(random.choices(range(among), weights, k=count)))


def articles(random: Random, numbers: Iterable[int]) -> Table:
    """The title gives the topic away, so that a reader can check the answers."""
    rows: Table = [("id", "title", "abstract", "kind", "pages", "topic")]
    for number in numbers:
        topic = topic_of(number)
        # The text is only a weak hint, so the citations have something to add.
        words = random.choices(WORDS[topic].split(), k=2)
        words += random.choices(" ".join(WORDS.values()).split(), k=3)
        words += random.choices(COMMON_WORDS.split(), k=4)
        random.shuffle(words)
        kind = random.choice(["letter", "research", "review"])
        pages = random.randint(4, 20) + 2 * TOPICS.index(topic)
        label = topic if number < ARTICLES and random.random() < 0.3 else ""
        title = f"{topic.title()} {number}"
        rows.append((f"a{number}", title, " ".join(words), kind, pages, label))
    return rows


def citations(random: Random, numbers: Iterable[int]) -> Table:
    rows: Table = [("source", "target")]
    for number in numbers:
        cited = mostly_alike(random, number, ARTICLES, 4)
        rows += [(f"a{number}", f"a{other}") for other in cited if other != number]
    return rows


def authorships(random: Random) -> Table:
    rows: Table = [("article", "author")]
    for number in range(ARTICLES):
        rows += [(f"a{number}", f"p{each}") for each in mostly_alike(random, number, AUTHORS, 3)]
    return rows


def venues(random: Random) -> Table:
    rows: Table = [("article", "venue")]
    for number in range(ARTICLES):
        rows += [(f"a{number}", f"v{each}") for each in mostly_alike(random, number, 12, 1)]
    return rows


def authors(random: Random) -> Table:
    rows: Table = [("author", "country", "years_active")]
    for number in range(AUTHORS):
        country = random.choice(["Chile", "India", "Kenya", "Norway"])
        rows.append((f"p{number}", country, random.randint(1, 40)))
    return rows


def molecules(random: Random) -> Table:
    rows: Table = [("id", "smiles", "solubility")]
    choices = list(itertools.product(HEADS.items(), RINGS.items(), CHAINS.items(), TAILS.items()))
    for number, parts in enumerate(random.sample(choices, MOLECULES)):
        fragments, effects = zip(*parts, strict=True)
        solubility = sum(effects) + random.gauss(0, 0.3)
        rows.append((f"m{number}", "".join(fragments), f"{solubility:.2f}"))
    return rows


def write_all(folder: Path) -> None:
    random, old, new = Random(0), range(ARTICLES), range(ARTICLES, ARTICLES + NEW_ARTICLES)
    tables = {
        "nodes": articles(random, old),
        "edges": citations(random, old),
        "new_nodes": articles(random, new),
        "new_edges": citations(random, new),
        "article_author": authorships(random),
        "article_venue": venues(random),
        "authors": authors(random),
        "molecules": molecules(random),
    }
    folder.mkdir(exist_ok=True)
    for name, rows in tables.items():
        with open(folder / f"{name}.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    write_all(Path(__file__).parent / "data")
