"""Numbers that are written with a unit or a bound, such as `$1,200`, `93 min`, `5%` or `<0.1`."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gclfast.data.column import Column
from gclfast.data.kinds.base import ColumnKind
from gclfast.data.words import BOOLEANS, is_missing
from gclfast.errors import InputError
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.wording import listed

_CURRENCY = (
    r"[A-Z]{0,2}[$\u00a3\u00a5\u20a0-\u20bf]|Rs\.?|kr\.?|"
    "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SGD|HKD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|KRW"
)
_BOUND = r"[<>]=?|[~\u2264\u2265]"
_UNIT = r"/\d+|[^\s\d.,|;()+-][^\s\d,|;()]{0,11}(?:(?<=[mt])[23]| (?:ft|m|km|mi)\.?)?"
# Accountants write a negative number in brackets, or with its sign at the end.
_QUANTITY = re.compile(
    rf"(?:{_BOUND})? ?(?P<sign>[-+\u2212(]?)(?P<currency>{_CURRENCY})?\s?"
    r"(?P<minus>[-(]?)(?P<digits>\d{1,3}(?:[\s']\d{3})+(?:[.,]\d+)?|[\d.,]*\d)"
    rf"(?P<exponent>[eE][-+]?\d\d?)?(?P<trailing>-?)\s?(?P<unit>(?<!-)(?:{_UNIT}))?\+?\)?"
)
_DURATION = re.compile(r"(\d+) ?h(?:rs?|ours?)?(?: ?(\d+) ?m(?:in(?:ute)?s?)?)")
_NOTATIONS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}([{other}]\d{{2,3}})*[{other}]\d{{3}})([{mark}]\d+)?")
    for mark, other in (".,", ",.")
}
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_MOST_UNITS, _SCREENED_WORDS, _LONGEST = 4, 200, 60
# A few words among numbers are taken for slips, unless the column has only so few values at all.
_FEW_VALUES, _NEARLY_ALL = 20, 0.95


class _Quantity(NamedTuple):
    digits: str
    factor: float
    unit: str

    def value(self, decimal: str) -> float:
        """A number that fits only the other notation is read in that."""
        marks = (mark for mark in (decimal, ".", ",") if _NOTATIONS[mark].fullmatch(self.digits))
        whole, _, fraction = self.digits.partition(next(marks))
        return self.factor * float(f"0{re.sub('[.,]', '', whole)}.{fraction}")


def _parsed(word: str, multiples: bool = False) -> _Quantity | None:
    """With `multiples`, K, M and B are thousands, millions and billions, as they are for money."""
    word = BOOLEANS.get(word.strip().lower(), word.strip())
    if duration := _DURATION.fullmatch(word):
        word = f"{60 * int(duration[1]) + int(duration[2])} min"
    if len(word) > _LONGEST or (found := _QUANTITY.fullmatch(word)) is None:
        return None
    digits, unit = re.sub(r"[\s']", "", found["digits"]), found["unit"] or ""
    if not any(notation.fullmatch(digits) for notation in _NOTATIONS.values()):
        return None
    factor = float(f"1{found['exponent'] or ''}")
    if found["minus"] or found["trailing"] or found["sign"] not in ("", "+"):
        factor = -factor
    if unit in _MULTIPLES and (multiples or found["currency"]):
        factor, unit = factor * _MULTIPLES[unit], ""
    singular = unit.lower().removesuffix("s") if len(unit) > 2 else unit.lower()
    return _Quantity(digits, factor, (found["currency"] or "") + singular)


def _decimal_mark(column: Column, found: list[_Quantity]) -> str:
    """The comma is the decimal mark if some cell needs that. `$1,200` is twelve hundred."""
    unfit = {
        mark: next((each for each in found if not notation.fullmatch(each.digits)), None)
        for mark, notation in _NOTATIONS.items()
    }
    if unfit["."] and unfit[","]:
        raise InputError(
            f"The column {column.name!r} has both {unfit['.'].digits!r} and {unfit[','].digits!r}. "
            f"Use one decimal mark, or pass {column.named_in('categorical')}."
        )
    # A price has no three decimals if others have none.
    prices = [each.digits for each in found if re.match(_CURRENCY, each.unit.upper())]
    decimals = {len(digits.partition(".")[2]) for digits in prices}
    return "," if unfit["."] or (decimals == {0, 3} and not unfit[","]) else "."


@dataclass(frozen=True)
class Quantities(ColumnKind):
    """Each unit has its own feature. Of several units, 0/1 features say which a cell has."""

    noun = "numbers with units"
    units: tuple[str, ...]
    decimal: str = "."
    multiples: bool = False
    skips_words: bool = False  # Cells that are no numbers count as missing.

    @classmethod
    def fit(cls, column: Column) -> ColumnKind | None:
        words, declared = column.filled_words, column.declared == "numbers"
        screened = (words[k] for k in sampled_rows(len(words), _SCREENED_WORDS))
        # Among other words, `no` may be Norway.
        numeric = [word for word in screened if word.lower() not in BOOLEANS] or words
        if not declared and (column.declared or not any(map(_parsed, numeric))):
            return None
        endings = {word[-1] for word in words if word[-1].isalpha()}
        bare = any(word[-1].isdecimal() for word in words)
        multiples = len(endings) + bare > 1 and endings <= _MULTIPLES.keys()
        # Words such as `<=50K` and `>50K` name ranges.
        bounded = sum(bool(re.search(rf"^({_BOUND})|\+$", word)) for word in words)
        if not declared and len(words) <= min(2 * bounded, _FEW_VALUES):
            return None
        parsed = {word: _parsed(word, multiples) for word in words}
        counts = dict(zip(column.words or (), column.counts.tolist(), strict=True))
        units: Counter[str] = Counter()
        for word, each in parsed.items():
            units.update({each.unit: counts[word]} if each else {})
        # A letter, or a rare unit, among bare numbers may be a typing error.
        doubtful = len(units) > 2 or any(len(unit) == 1 and unit.isalpha() for unit in units)
        doubtful |= units.total() - units[""] == 1
        if units[""] > (0.5 if doubtful else _NEARLY_ALL) * units.total():
            units = Counter({"": units[""]})
        elif len(units) == 2 and "" in units:
            units.update({max(units): units.pop("")})
        strays = [
            word for word, each in parsed.items() if not each or each.unit not in {*units, ""}
        ]
        rows = column.counts.sum()
        if declared and not units:
            raise InputError(f"{column.named_in('number_columns')}: that column has no number.")
        # Many different words among the numbers are codes, such as those of tickets.
        are_codes = len(strays) > _FEW_VALUES and units.total() < _NEARLY_ALL * rows
        if not declared and (len(units) > _MOST_UNITS or 2 * units.total() <= rows or are_codes):
            return None
        if strays and not declared:
            has_lists = any(re.search(r"\d ?[|;,] ?\d", word) for word in strays)
            if has_lists or len(words) <= min(_FEW_VALUES, rows / 5):
                return None
            raise InputError(
                f"{column.cell(strays[0])} is not a number, unlike most others there. Correct it, "
                f"or pass {column.named_in('number_columns')} to take such cells as missing, "
                f"{column.named_in('categorical')} or {column.named_in('drop_columns')}."
            )
        kept = sorted(sorted(units, key=lambda unit: (-units[unit], unit))[:_MOST_UNITS])
        decimal = _decimal_mark(column, [each for each in parsed.values() if each])
        return cls(tuple(kept), decimal, multiples, declared)

    @property
    def width(self) -> int:
        return 1 if len(self.units) == 1 else 2 * len(self.units)

    def encode(self, column: Column) -> np.ndarray:
        column = column.as_text()
        features = np.full((len(column.words or ()), self.width), np.nan)
        for row, word in zip(features, column.words or (), strict=True):
            found = _parsed(word, self.multiples)
            # A spreadsheet drops the unit when it saves the cells' values.
            if found and (found.unit in self.units or (self.width == 1 and not found.unit)):
                place = self.units.index(found.unit) if self.width > 1 else 0
                row[place] = found.value(self.decimal)
                row[len(self.units) :] = np.arange(self.width - len(self.units)) == place
            elif not (self.skips_words or is_missing(word)):
                units = "" if self.units == ("",) else f" in the units {listed(self.units)}"
                raise InputError(
                    f"{column.cell(word)} is not a number{units}, as in training. Correct it."
                )
        return column.by_row(features, np.nan)
