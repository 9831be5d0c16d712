"""Times that are written as text are read here, so that rows can be put in time order."""

from __future__ import annotations

import re
import warnings

import pandas as pd

from predconf._base import PredconfError, quoted

_YEAR = r"(?<!\d)\d{4}(?!\d)"
_MONTH_NAME = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH_AND_YEAR = r"(0?[1-9]|1[0-2])[-/.]((?:19|20)\d\d)"
_YEAR_LAST = rf"^(\d\d?)[-/. ](\d\d?)[-/. ]({_YEAR})"
# The letters stand for half-years, quarters, months and weeks, as in Stata and at Eurostat.
_PERIODS_PER_YEAR = {"h": 2, "s": 2, "q": 4, "m": 12, "w": 53}
_NUMBERED_PERIODS = (
    r"^(?P<year>\d{4})[-/:_ ]?(?P<unit>[hsqmw])(?P<number>\d\d?)$",
    r"^(?P<unit>[hsqmw])(?P<number>\d\d?)[-/:_ ](?P<year>\d{4})$",
    r"^(?P<number>\d)(?P<unit>[hq])[-/:_ ]?(?P<year>\d{4})$",
)


def as_times(values: pd.Series) -> pd.Series:
    """Return values that sort as the times do. Labels with no certain order are refused."""
    ordered = isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered
    if ordered or values.dtype.kind in "iufMm" or isinstance(values.dtype, pd.PeriodDtype):
        return values
    codes, labels = pd.factorize(values.astype(object))
    text = pd.Series([str(label).strip() for label in labels], dtype=object)
    # A month such as 03.2020 must not be taken for a number.
    if text.str.fullmatch(_MONTH_AND_YEAR).all():
        text = text.str.replace(_MONTH_AND_YEAR, r"\2-\1", regex=True)
    for read in (_numbers, _iso_dates, _numbered_periods, _other_dates):
        times = read(text)
        if times is not None and times.notna().all():
            return times.reindex(codes).reset_index(drop=True)
    raise PredconfError(
        f"time holds labels with no order, such as {quoted(labels, 3)}. Give numbers, dates, an "
        "ordered categorical, or text with the whole year, such as 2020-01-31 or 2020Q1."
    )


def _numbers(text: pd.Series) -> pd.Series:
    return pd.to_numeric(text.replace({"False": "0", "True": "1"}), errors="coerce")


def _iso_dates(text: pd.Series) -> pd.Series:
    """Read ISO 8601 dates. pandas writes a week as its first and last days; the first counts."""
    starts = text.str.replace(r"/\d{4}-\d\d?-\d\d?$", "", regex=True)
    return pd.to_datetime(starts, errors="coerce", format="ISO8601", utc=True)


def _numbered_periods(text: pd.Series) -> pd.Series | None:
    """Count the periods since the year 0, for labels such as 1982Q3, 1999m3 and 2020-W05."""
    for pattern in _NUMBERED_PERIODS:
        parts = text.str.lower().str.extract(pattern)
        if parts["unit"].notna().all() and parts["unit"].nunique() == 1:
            per_year = _PERIODS_PER_YEAR[parts["unit"].iloc[0]]
            number = parts["number"].astype(int)
            periods = parts["year"].astype(int) * per_year + number
            return periods.where(number.between(1, per_year))
    return None


def _other_dates(text: pd.Series) -> pd.Series | None:
    """Read dates with a whole year. pandas would invent the year or the century of any other."""
    if text.str.contains(_MONTH_NAME, flags=re.I).all() and text.str.contains(_YEAR).all():
        day_first = False
    else:
        parts = text.str.extract(_YEAR_LAST).astype(float)
        first, second = parts[0], parts[1]
        if first.isna().any():
            return None
        day_first = bool(first.max() > 12)
        if day_first == (second.max() > 12) and (day_first or (first != second).any()):
            raise PredconfError(
                f"In time, dates such as {quoted(text, 3)} do not "
                "show whether the day or the month comes first. Write them as 2020-01-31, or "
                "convert them to dates."
            )
    with warnings.catch_warnings(action="ignore"):  # pandas warns of unknown time zones
        return pd.to_datetime(text, errors="coerce", format="mixed", dayfirst=day_first, utc=True)
