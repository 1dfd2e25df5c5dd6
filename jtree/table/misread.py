"""Noticing numbers and dates that a file's reader left as text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from jtree.table.column import ColumnError, shown
from jtree.table.spelling import parse_number
from jtree.table.time_text import parse_time

# As people and spreadsheets write them: 1.5, "1,5", "1 234.5", $12, 12 %, (12), 1e-3.
_NUMBER = re.compile(
    r"""\s* [-+−(']? [$€£¥]? \s? [-−]?
    (?: \d{1,3} (?: [\s,.'’] \d{2,3} )* [\s,.'’] \d{3} (?: [.,] \d* )? | \d+ (?: [.,] \d* )?
      | [.,] \d+ )
    (?: [eE] [-+]? \d+ )? \s? [%$€£¥]? [-)]? \s*""",
    re.VERBOSE,
)
# 31/01/2024, 2024.01.31, 1-Jan-24 or "January 31, 2024", with or without a time.
_DATE = re.compile(
    r"""\s* (?: \d{4} ([-/.]) \d\d? \1 \d\d? | \d\d? ([-/.]) \d\d? \2 (?: \d\d ){1,2}
      | (?: \d\d? [-\s.]+ )? (?: jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec )
        (?: r?uary|ch|il|e|y|ust|t|t?ember|ober )? (?: [-\s.]+ \d\d? )? [-\s.,]+ \d{2,4} )
    (?: [T\s] \d\d? : \d\d .* )? \s*""",
    re.VERBOSE | re.IGNORECASE,
)
_TIME = re.compile(r"\s*(?:-?\d+ days?,? \+?)?\d+:\d\d(?::\d\d)?(?:[.,]\d+)? ?(?:[AP]M)?\s*", re.I)
_SAMPLE = 100  # levels, which suffice to clear a column of ordinary text
_LONGEST = 40  # characters; also bounds the time that a pattern can take
_MANY = 20  # more distinct values than this are no list of codes...
_SEVERAL = 8  # ...and nor are more than this, if they hardly repeat
_SHARE = 0.8  # of the distinct values


def _lookalikes(
    levels: Sequence[Any], pattern: re.Pattern[str], share: float
) -> tuple[list[Any], list[Any]]:
    """The levels that fit the pattern and those that do not; neither unless that `share` fit."""
    alike, others = [], []
    for level in levels:
        text = str(level)
        if len(text) <= _LONGEST and pattern.fullmatch(text):
            alike.append(level)
        else:
            others.append(level)
            if len(levels) - len(others) < share * len(levels):
                return [], []
    return alike, others


def refuse_misread(levels: Sequence[Any], n_rows: int) -> None:
    """As categories such values would lose their order, and new ones would count as missing."""
    most = min(_MANY, max(_SEVERAL, n_rows // 2))
    if len(levels) <= most:
        return
    step = len(levels) // _SAMPLE
    for what, pattern, parse, remedy in (
        (
            "numbers",
            _NUMBER,
            parse_number,
            "tell the file's reader how it marks missing values, decimals and thousands",
        ),
        ("dates", _DATE, parse_time, "give their format"),
        ("times", _TIME, parse_time, "give their format"),
    ):
        if step > 1 and not _lookalikes(levels[::step], pattern, _SHARE / 2)[0]:
            continue
        alike, others = _lookalikes(levels, pattern, _SHARE)
        if len(alike) > most:
            unreadable = (level for level in (*others, *alike) if parse(str(level)) is None)
            # A blank is seldom what kept the column from being read, so it is named last.
            culprit = shown(
                next(filter(lambda level: str(level).strip(), unreadable), (others or alike)[0])
            )
            raise ColumnError(
                f"is text, such as {culprit}, though {len(alike):,} of its "
                f"{len(levels):,} distinct values look like {what}. Either convert the column to "
                f"{what} ({remedy}) or, if they are codes, list it in categorical_features.",
                culprit,
            )
