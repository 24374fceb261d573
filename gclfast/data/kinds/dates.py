"""A column of dates has the time, and its place in the year, the week and the day."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gclfast.data.column import Column
from gclfast.data.kinds.base import ColumnKind
from gclfast.data.words import is_missing
from gclfast.errors import InputError
from gclfast.runtime.alerts import warn_caller
from gclfast.runtime.arrays import sampled_rows
from gclfast.runtime.wording import listed

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = r"[12]\d{3}[-/.][01]?\d[-/.]\d\d?|(?:19|20)\d\d-[01]\d"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.][01]\d[-.]\d\d"
_NAMED = (
    rf"\d\d?[- /]?{_MONTH}[- ,/]*\d{{2,4}}|{_MONTH}[- ](?:\d\d?(?:st|nd|rd|th)?,? )?\d{{4}}|"
    rf"{_MONTH} +\d\d? \d\d:\d\d.{{0,14}} \d{{4}}"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = r"(?:(?:,?[ T:]| at )\d\d?[:.]\d\d.{0,24})?"
# Both Python's and Arrow's engine can run this.
DATE = rf"(?i)^\s*{_WEEKDAY}(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}){_TIME}\s*$"
# pandas reads neither the names of time zones, nor the times of web servers and of Oracle.
_REWRITES = (
    (r" [A-Z]{1,3}[SDE]T\b", ""),
    (r"(?<=/\d{4}):| at ", " "),
    (r" (\d\d?)\.(\d\d)\.(\d\d)(?=\.\d{6}| |$)", r" \1:\2:\3"),
)
# A year of two digits that would lie beyond this day, in 2040, is of the century before.
_LAST_SHORT_YEAR, _CENTURY = 25_600, 36_524
_SCREENED_WORDS, _MOSTLY = 200, 0.8
# These are a year, a week and a day, in days. A cycle counts for less than the time itself.
_CYCLES, _CYCLE_WEIGHT, _FARTHEST = (365.2425, 7.0, 1.0), 0.3, 4.0


def _days(words: Sequence[str], day_first: bool | None) -> np.ndarray:
    """Return the days since 1970, or NaN. One format for all cells is far faster than many."""
    import pandas

    cells = pandas.Series([word.strip() for word in words], dtype=object)
    days, dates = np.full(len(cells), np.nan), np.array([bool(re.match(DATE, w)) for w in words])
    for pattern, replacement in _REWRITES:
        cells = cells.str.replace(pattern, replacement, regex=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about the order of day and month, and zones.
        for form in ("ISO8601", None, "mixed"):
            if len(rest := np.flatnonzero(np.logical_and(np.isnan(days), dates))):
                options = {
                    "format": form,
                    "dayfirst": bool(day_first),
                    "errors": "coerce",
                    "utc": True,
                }
                times = pandas.to_datetime(cells[rest], **options)
                days[rest] = (times - pandas.Timestamp("1970", tz="UTC")).dt.total_seconds() / 86400
    for place in np.flatnonzero(days > _LAST_SHORT_YEAR).tolist():
        days[place] -= 0 if re.search(r"\d{4}", words[place]) else _CENTURY
    return days


def _has_day_first(column: Column, in_training: bool | None = None) -> bool | None:
    """Return None if the order makes no difference to this column."""
    starts = (re.match(r"\s*(\d\d?)([-/.])(\d\d?)[-/.]", word) for word in column.filled_words)
    found = [start for start in starts if start]
    if any(int(start[1]) > 12 or start[2] == "." for start in found):
        return True
    if any(int(start[3]) > 12 for start in found):
        return False
    if in_training is not None or all(start[1] == start[3] for start in found):
        return in_training
    raise InputError(
        f"{column.cell(found[0].string)} is a date, and no cell there shows whether the day or the "
        "month comes first. Write the dates as in 2024-12-31, or pass "
        f"{column.named_in('categorical')} or {column.named_in('drop_columns')}."
    )


def days_of(column: Column) -> np.ndarray:
    """Return the days since 1970 of a column that must hold only dates and gaps."""
    days = _days(words := column.words or (), _has_day_first(column))
    for word in (words[k] for k in np.flatnonzero(np.isnan(days)) if not is_missing(words[k])):
        raise InputError(f"{column.cell(word)} is no date or number. Correct or empty the cell.")
    return column.by_row(days[:, None], np.nan)[:, 0]


@dataclass(frozen=True)
class Dates(ColumnKind):
    noun, weight = "dates", 1.0
    day_first: bool | None
    center: float  # This and the rest are in days.
    spread: float
    cycles: tuple[float, ...]

    @classmethod
    def fit(cls, column: Column) -> ColumnKind | None:
        words = column.filled_words
        some = [words[k] for k in sampled_rows(len(words), _SCREENED_WORDS)]
        if column.declared or sum(bool(re.match(DATE, w)) for w in some) <= _MOSTLY * len(some):
            return None
        day_first = _has_day_first(column)
        days = column.by_row(_days(column.words or (), day_first)[:, None], np.nan)
        if len(days := days[~np.isnan(days)]) == 0:
            return None
        # Quantiles ignore placeholders such as 1900-01-01. These span 2.56 normal deviations.
        low, center, high = np.quantile(days, [0.1, 0.5, 0.9]).tolist()
        spread = (high - low) / 2.56 or float(days.std()) or 1.0
        cycles = (length for length in _CYCLES if length < high - low and np.ptp(days % length))
        return cls(day_first, center, spread, tuple(cycles))

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles)

    def encode(self, column: Column) -> np.ndarray:
        column = column.as_text()
        days = _days(words := column.words or (), _has_day_first(column, self.day_first))
        if odd := [words[k] for k in np.flatnonzero(np.isnan(days)) if not is_missing(words[k])]:
            warn_caller(
                f"{listed(odd)} in column {column.name!r} is no date, and counts as missing."
            )
        angles = 2 * np.pi * days[:, None] / np.array(self.cycles)
        time = ((days - self.center) / self.spread).clip(-_FARTHEST, _FARTHEST)
        cycles = _CYCLE_WEIGHT * np.hstack([np.sin(angles), np.cos(angles)])
        return column.by_row(np.nan_to_num(np.column_stack([time, cycles])))
