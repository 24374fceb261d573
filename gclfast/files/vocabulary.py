"""Lists the conventional names of columns."""

import re
from collections.abc import Iterable, Sequence
from itertools import product

from gclfast.data.words import MISSING, is_number, name_key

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
_PAIRS += [("subject", "object"), ("ego", "alter"), ("payer", "payee"), ("caller", "callee")]
_PAIRS += [("buyer", "seller"), ("lender", "borrower")]
# Ends with these names are of one type, and their order matters.
_DIRECTED = (
    "sender|receiver|recipient|citing|cited|follower|followee|followed|payer|payee|caller|callee|"
    "buyer|seller|lender|borrower|parent|child|origin|destination|head|tail|subject|object|ego|"
    "alter|winner|loser|predator|prey|exporter|importer|debtor|creditor|regulator|beneficiary|"
    "orig|dest"
)
_ONE_WAY = "follower|followee|follows|cites|manager|boss|mentor|parent"
_RELATIVES = f"friend|contact|neighbou?r|colleague|partner|coauthor|{_ONE_WAY}"
_SPAN = ("start", "end")
_OF_EDGES = (
    "weight|w|n|count|score|rating|value|amount|strength|time(stamp)?|ts|date|year|type|edgetype|"
    "rel(ation(ship)?)?|predicate|interaction(type)?|label|sign|edge(id)?|index|row"
)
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


def type_name(name: str) -> str:
    """Return `paper` for the columns `Paper`, `paper_id` and `paperId`."""
    return re.sub(r"(?<=\w)[_ ](?i:id)$|(?<=[a-z])I[dD]$", "", name.strip()).lower()


def are_roles(names: Sequence[str]) -> bool:
    """Return whether the names of an edge's ends are like `payer` and `payee`."""
    first, second = (re.sub(rf"^name|{_SUFFIX}$", "", name_key(name)) for name in names)
    if all(re.fullmatch(_DIRECTED, name) for name in (first, second)):
        return True
    stem = re.fullmatch(r"(\w{3,})(?:[eo]r|ing)", first)
    return stem is not None and second in (f"{stem[1]}ee", f"{stem[1]}ed")


def have_direction(names: Sequence[str]) -> bool:
    """Return whether the order of two ends matters, as in `from_account,to_account`."""
    first, second = map(name_key, names)
    moved = re.fullmatch(r"(?:from|src)(?!node|id$|vertex)(\w+)", first)
    if moved is not None and second in (f"to{moved[1]}", f"dst{moved[1]}"):
        return True
    return are_roles(names) or re.match(f"{_ONE_WAY}|followed|cited", second) is not None


def is_relative(name: str) -> bool:
    """Return whether an end, such as `friend`, is of the other end's type."""
    return re.fullmatch(_RELATIVES, name_key(name)) is not None


def are_two_kinds(names: Sequence[str]) -> bool:
    """Return whether the names of an edge's ends are like `userId` and `movieId`."""
    kinds = (
        f"(?:{words})s?(?:id|idx|index|no|name)?|[{letters}]id"
        for words, letters in ((_ACTORS, "u"), (_THINGS, "im"))
    )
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


def is_class_name(name: str) -> bool:
    return re.search("label|class|categor|communit|cluster|group|type", name_key(name)) is not None


def is_measure_name(name: str) -> bool:
    words = "age|years?|days|count|price|score|size|weight|height|income|views|amount"
    return re.search(rf"(?i)(?<![a-z])({words})(?![a-z])", name) is not None


def describes_edges(name: str) -> bool:
    """Return whether this is a usual name for an edge's weight, time or relation."""
    return re.fullmatch(_OF_EDGES, name_key(name)) is not None


def named_ends(names: Sequence[str]) -> list[tuple[int, int]]:
    """Return the pairs of columns whose names say that they hold the ends, the surest first."""
    # Neo4j writes `:START_ID(Person)`.
    keys = [re.sub(r"(?<=id)\(\w*\)$|\W", "", name_key(name)) for name in names]
    patterns = (re.compile(f"(?:{_NOUN}|id)?(?:{words}){_SUFFIX}") for words in _ENDS)
    sources, targets = ([k for k, key in enumerate(keys) if p.fullmatch(key)] for p in patterns)
    # "start" and "end" may be numbers of another kind, so any other pair comes first.
    found = sorted(product(sources, targets), key=lambda pair: sum(keys[k] in _SPAN for k in pair))
    found = [pair for pair in found if {keys[k] for k in pair} != {*_SPAN}]
    stems = [key[:-1] for key in keys if re.fullmatch(f"(?=..)(?:numeric)?{_SUFFIX}[1a]", key)]
    pairs = [(stem + one, stem + two) for stem in stems for one, two in ("12", "ab")] + _PAIRS
    if len(keys) <= 3:
        pairs.append(_SPAN)
    return found + [(keys.index(a), keys.index(b)) for a, b in pairs if a in keys and b in keys]


def end_positions(names: Sequence[str]) -> tuple[int, int] | None:
    return next(iter(named_ends(names)), None)
