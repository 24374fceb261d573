"""The names that people give their columns, and the ways in which they write values."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "?", "-", ".", "\\n")
SPREADSHEET_ERRORS = ("#N/A", "#NAME?", "#DIV/0!", "#REF!", "#VALUE!", "#NUM!", "#NULL!")
SPLIT_PARTS = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("val", "valid", "validation", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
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
_PAIRS = (("u", "v"), ("i", "j"), ("head", "tail"), ("parent", "child"), ("row", "col"))
_IDS = ("id", "nodeid", "node", "vertexid", "vertex", "ids", "nodes")
_LABELS = ("label", "labels", "class", "classlabel", "y", "target", "category", "community")
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,]*\d|\d\.?|[.,]\d+)([eE][-+]?\d+)?")


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_]|(?<=\w)-", "", unicodedata.normalize("NFKC", name).casefold())


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor a spelling of a missing or a boolean value."""
    return not is_number(cell) and cell.lower() not in (*MISSING, "true", "false", "inf", "-inf")


def is_row_index(name: str) -> bool:
    """Whether this is what pandas or R calls the row numbers that it writes."""
    return name in ("", "Unnamed: 0", "__index_level_0__")


def is_role(name: str) -> bool:
    """Whether this is a kind of node, such as `friend`, and so unlikely to be one node's id."""
    return (
        re.fullmatch(f"(?:{_NOUN}|{_ROLES}|{'|'.join(_ENDS)})(?:id|name)?[12ab]?", name_key(name))
        is not None
    )


def _first(names: Sequence[str], wanted: Iterable[str]) -> int | None:
    keys = [name_key(name) for name in names]
    return next((keys.index(key) for key in wanted if key in keys), None)


def id_position(names: Sequence[str]) -> int | None:
    position = _first(names, _IDS)
    if position is None and names and re.fullmatch(_SUFFIX, name_key(names[0]) or "?"):
        return 0
    return _first(names, ("nodename", "name")) if position is None else position


def label_position(names: Sequence[str]) -> int | None:
    return _first(names, _LABELS)


def end_positions(names: Sequence[str]) -> tuple[int, int] | None:
    """The columns whose names say that they hold the two ends of an edge."""
    keys = [re.sub(r"[\W_]", "", name_key(name)) for name in names]
    sources, targets = (
        [
            position
            for position, key in enumerate(keys)
            if re.fullmatch(f"(?:{_NOUN}|id)?(?:{words}){_SUFFIX}", key)
        ]
        for words in _ENDS
    )
    # "start" and "end" may be dates, so any other pair comes first.
    for found in (sources, targets):
        found.sort(key=lambda position: keys[position] in ("start", "end"))
    if sources and targets and {keys[sources[0]], keys[targets[0]]} != {"start", "end"}:
        return sources[0], targets[0]
    stems = [
        key[:-1] for key in keys if re.fullmatch(f"(?:numeric)?{_SUFFIX}[1a]", key) and key[1:]
    ]
    pairs = [(stem + one, stem + two) for stem in stems for one, two in ("12", "ab")]
    for source, target in (*pairs, *_PAIRS, *[("start", "end")] * (len(keys) <= 3)):
        if source in keys and target in keys:
            return keys.index(source), keys.index(target)
    return None


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def listed(values: Sequence[object], most: int = 6) -> str:
    """The first few values, quoted so that no control character reaches a terminal."""
    shown = ", ".join(repr(str(value)[:60]) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
