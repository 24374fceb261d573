"""Lists the names that people give their columns, and the ways in which they write values."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "?", "-", ".", "\\n")
SPREADSHEET_ERRORS = ("#N/A", "#NAME?", "#DIV/0!", "#REF!", "#VALUE!", "#NUM!", "#NULL!")
SPLIT_PARTS = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("val", "valid", "validation", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
    **dict.fromkeys(("na", "none", "-", ".", "unused", "unlabeled", "unlabelled"), -1),
}

_NOUN = (
    "(?:node|vertex|user|person|paper|author|page|item|gene|protein|account|entity|character|txid)"
)
_ROLES = (
    "friend|contact|neighbou?r|colleague|partner|member|employee|manager|buyer|seller|customer|"
    "product|caller|callee|coauthor|reference|citation|subject|object|left|right|first|second"
)
_SUFFIX = f"{_NOUN}?(?:id|name|index|idx|key)?"
_ENDS = (
    "source|src|from|start|origin|sender|citing|follower",
    "target|tgt|trg|dst|dest|destination|to|end|receiver|recipient|cited|followee|followed",
)
# These are headers only as a pair, and only if no edge uses them as ids.
_PAIRS = [("u", "v"), ("i", "j"), ("head", "tail"), ("parent", "child"), ("row", "col")]
_PAIRS += [("subject", "object")]
# A header that pairs one of the first words with one of the second names two kinds of node.
_ACTORS = "user|customer|person|author|actor|member|student|reviewer|patient|drug|plant"
_THINGS = (
    "item|movie|film|anime|video|product|asin|book|isbn|song|track|artist|paper|article|post|tag|"
    "club|group|course|event|disease|game|app|business|venue|place|recipe|repo"
)
GRAPH_NAMES = (
    *("graph", "graphid", "graphidx", "graphindex", "graphname", "gid"),
    *("molecule", "moleculeid", "moleculename", "molid"),
)
SMILES_NAMES = ("smiles", "canonicalsmiles", "isomericsmiles", "smile")
_IDS = ("id", "nodeid", "node", "vertexid", "vertex", "ids", "nodes")
_LABELS = ("label", "labels", "class", "classlabel", "y", "target", "category", "community")
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,]*\d|\d\.?|[.,]\d+)([eE][-+]?\d+)?")


def name_key(name: str) -> str:
    """Return one key for names that differ only in letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_]|(?<=\w)-", "", unicodedata.normalize("NFKC", name).casefold())


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Return whether a cell is neither a number, nor a missing value, nor a boolean."""
    return not is_number(cell) and cell.lower() not in (*MISSING, "true", "false", "inf", "-inf")


def is_row_index(name: str) -> bool:
    """Return whether this is what pandas or R calls the row numbers that it writes."""
    return name in ("", "Unnamed: 0", "__index_level_0__")


def is_role(name: str) -> bool:
    """Return whether this is a kind of node, such as `friend`, and so unlikely to be an id."""
    words = "|".join((_NOUN, _ROLES, _ACTORS, _THINGS, *_ENDS))
    return bool(re.fullmatch(f"(?:{words})(?:id|name)?[12ab]?", name_key(name)))


def are_two_kinds(names: Sequence[str]) -> bool:
    """Return whether the names of an edge's ends are like `userId` and `movieId`."""
    kinds = (f"(?:{words})s?(?:id|idx|index|no)?" for words in (_ACTORS, _THINGS))
    return all(any(re.fullmatch(kind, name_key(name)) for name in names) for kind in kinds)


def first_named(names: Sequence[str], wanted: Iterable[str]) -> int | None:
    keys = [name_key(name) for name in names]
    return next((keys.index(key) for key in wanted if key in keys), None)


def id_position(names: Sequence[str]) -> int | None:
    position = first_named(names, _IDS)
    if position is None and names and re.fullmatch(_SUFFIX, name_key(names[0]) or "?"):
        return 0
    return first_named(names, ("nodename", "name")) if position is None else position


def label_position(names: Sequence[str]) -> int | None:
    return first_named(names, _LABELS)


def end_positions(names: Sequence[str]) -> tuple[int, int] | None:
    """Return the columns whose names say that they hold the two ends of an edge."""
    # Neo4j writes `:START_ID(Person)`.
    keys = [re.sub(r"(?<=id)\(\w*\)$|\W", "", name_key(name)) for name in names]
    patterns = (re.compile(f"(?:{_NOUN}|id)?(?:{words}){_SUFFIX}") for words in _ENDS)
    sources, targets = ([k for k, key in enumerate(keys) if p.fullmatch(key)] for p in patterns)
    # "start" and "end" may be dates, so any other pair comes first.
    for found in (sources, targets):
        found.sort(key=lambda position: keys[position] in ("start", "end"))
    if sources and targets and {keys[sources[0]], keys[targets[0]]} != {"start", "end"}:
        return sources[0], targets[0]
    stems = [key[:-1] for key in keys if re.fullmatch(f"(?=..)(?:numeric)?{_SUFFIX}[1a]", key)]
    pairs = [(stem + one, stem + two) for stem in stems for one, two in ("12", "ab")]
    pairs += _PAIRS
    if len(keys) <= 3:
        pairs.append(("start", "end"))
    for source, target in pairs:
        if source in keys and target in keys:
            return keys.index(source), keys.index(target)
    return None


def category_key(value: str) -> str:
    """Return one key for `Red` and `red`, or `1` and `1.0`. A single letter keeps its case."""
    value = " ".join(unicodedata.normalize("NFKC", value).split())
    whole, mark, decimals = value.replace(",", ".").partition(".")
    if mark and decimals in ("0", "00") and is_number(whole):
        return whole
    return value.casefold() if len(value) > 1 else value


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def listed(values: Sequence[object], most: int = 6) -> str:
    """Return the first few values, quoted so that no control character reaches a terminal."""
    shown = ", ".join(repr(str(value)[:60]) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
