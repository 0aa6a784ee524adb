"""Parse times from file names and EXIF tags."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxdist.errors import JaxdistError
from jaxdist.io.exif import CAPTURE_TIME, SUBSECONDS, UTC_OFFSET
from jaxdist.io.images import read_exif_tags
from jaxdist.sampling import get_uniform_indices

HOUR_SECONDS, DAY_SECONDS = 3600, 86400
_EXIF_PROBE_COUNT, _MAX_UNTIMED_PROBE_FRACTION = 16, 0.9
"""A few files decide whether every file's EXIF is read."""
_MAX_PLAUSIBLE_SPAN_RATIO = 10
"""A date format is rejected if it makes the recording this much longer than another does."""
_EPOCH = datetime(1970, 1, 1)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_YEAR, _SHORT_YEAR = r"(?P<year>(?:19|20)\d\d)", r"(?P<year>\d\d)"
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_MONTH, _DAY = r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_PADDED_MONTH, _PADDED_DAY = r"(?P<month>\d\d)", r"(?P<day>\d\d)"
_SEPARATOR = r"[-_.:, ]+"
_FRACTION = r"(?:(?P<point>[-_.,: ]?)(?P<fraction>\d+))?"
_SUFFIX = (
    r"(?:[\s_-]?(?P<meridiem>[ap])\.?m(?![a-z]))?(?P<offset>[+-](?:0\d|1[0-4])[:_-]?(?:00|30|45))?"
)
_TIME = (
    r"(?:[-_.,\sT]|at)*(?P<hour>\d\d|\d(?=\D))(?P<colon>[-_.:h ]?)(?P<minute>\d\d)"
    rf"(?:[-_.:m ]?(?P<second>\d\d)s?{_FRACTION})?{_SUFFIX}"
)
_UNIX_TIME = (
    r"(?P<unix>(?:1[1-9]|2[01])\d{8})"
    r"(?:(?P<point>[-_.,]|(?=(?:\d{3}){1,3}(?!\d)))(?P<fraction>\d+))?"
)
_CLOCK_TIME = (
    rf"(?P<hour>\d\d)(?P<colon>[-.:h])(?P<minute>\d\d)[-.:m](?P<second>\d\d)s?"
    rf"{_FRACTION}{_SUFFIX}"
)


def _join_date_fields(year: str, month: str, day: str, separator: str) -> list[str]:
    orders = (year, month, day), (day, month, year), (month, day, year)
    return [separator.join(fields) for fields in orders]


_COMPACT_DATES = _join_date_fields(_YEAR, _PADDED_MONTH, _PADDED_DAY, "")
_NAMED_DATES = _join_date_fields(_YEAR, _MONTH_NAME, _DAY, "[-_., ]*")
_YEAR_FIRST, *_YEAR_LAST = _join_date_fields(_YEAR, _MONTH, _DAY, _SEPARATOR)
_SHORT_DATES = _join_date_fields(_SHORT_YEAR, _PADDED_MONTH, _PADDED_DAY, "[-_.]?")
_SHORT_DATES_ALONE = _join_date_fields(_SHORT_YEAR, _PADDED_MONTH, _PADDED_DAY, "[-.]")
_PATTERN_GROUPS = [
    [pattern + _TIME for pattern in (_YEAR_FIRST, _COMPACT_DATES[0])],
    [pattern + _TIME for pattern in (*_NAMED_DATES, *_YEAR_LAST)],
    [_UNIX_TIME],
    [pattern + _TIME for pattern in _COMPACT_DATES[1:]],
    [pattern + _TIME for pattern in _SHORT_DATES],
    [_YEAR_FIRST, _COMPACT_DATES[0], *_NAMED_DATES, *_YEAR_LAST],
    [_CLOCK_TIME, *_SHORT_DATES_ALONE],
]
"""The first group with a pattern that fits every name is used. Its patterns are alternatives."""


class NameTimes(NamedTuple):
    seconds: np.ndarray
    has_time_of_day: bool


def parse_name_times(paths: Sequence[Path]) -> NameTimes | None:
    """Return None unless the names hold timestamps, and these differ."""
    stems = [path.stem for path in paths]
    if len(stems) < 2 or len(re.findall(r"\d", stems[len(stems) // 2])) < 5:
        return None
    for patterns in _PATTERN_GROUPS:
        readings = list(_parse_alternatives(paths, stems, patterns))
        if not readings:
            continue
        # Exchanging day and month turns steps of a day into steps of a month.
        best = min(readings, key=lambda reading: np.ptp(reading.seconds))
        order = np.argsort(best.seconds, kind="stable")
        max_span = _MAX_PLAUSIBLE_SPAN_RATIO * np.ptp(best.seconds)
        plausible = [seconds for seconds, _ in readings if np.ptp(seconds) <= max_span]
        if any((np.diff(seconds[order]) < 0).any() for seconds in plausible):
            raise JaxdistError(
                f"{paths[0]}: the order of day, month and year in the names is ambiguous; "
                "rename the frames with dates such as 2024-03-05"
            )
        return best if np.ptp(best.seconds) else None
    return None


def parse_name_datetime(stem: str) -> tuple[datetime, int] | None:
    """The date and time in one name, with its resolution in seconds; None if absent or ambiguous.

    >>> parse_name_datetime("ch1_20240305_213007"), parse_name_datetime("05-03-2024 21.30.07")
    ((datetime.datetime(2024, 3, 5, 21, 30, 7), 1), None)
    """
    stem = re.sub(r"(?<!\d)(20\d\d)_(\d{4}_\d{6})", r"\1\2", stem)  # Dashboard cameras.
    for patterns in _PATTERN_GROUPS[:-2]:  # The last two lack either the time or the date.
        readings = set()
        for pattern in patterns:
            if match := re.search(rf"(?<!\d){pattern}(?!\d)", stem, re.IGNORECASE):
                with suppress(ValueError):
                    readings.add(_convert_to_datetime(match))
        if readings:
            return readings.pop() if len(readings) == 1 else None
    return None


def _convert_to_datetime(match: re.Match[str]) -> tuple[datetime, int]:
    digits = match["fraction"] or ""
    is_fraction = len(digits) == 3 and match["point"] in (".", "")  # Else it may be a counter.
    fraction = timedelta(milliseconds=int(digits) if is_fraction else 0)
    if "unix" in match.re.groupindex:
        return datetime.fromtimestamp(int(match["unix"]), UTC) + fraction, 1
    if not (match["second"] or match["colon"] or int(match["hour"])):
        raise ValueError("a counter such as 0001 follows the date")
    seconds = _parse_date(*match.group("year", "month", "day")) + _parse_time_of_day(match)
    value = _EPOCH + timedelta(seconds=seconds) + fraction
    # Without seconds, as in 0900-0930, what looks like an offset is usually the end time.
    if (offset := match["offset"]) and match["second"]:
        value = value.replace(tzinfo=timezone(timedelta(seconds=_parse_utc_offset(offset))))
    elif re.match(r"Z(?![A-Za-z])", match.string[match.end() :]):
        value = value.replace(tzinfo=UTC)
    return value, 1 if match["second"] else 60


def _parse_alternatives(
    paths: Sequence[Path], stems: list[str], patterns: list[str]
) -> Iterator[NameTimes]:
    for pattern in patterns:
        search = re.compile(rf"(?<!\d){pattern}(?!\d)", re.IGNORECASE).search
        if not search(stems[len(stems) // 2]):
            continue
        matches = list(map(search, stems))
        valid_matches = [match for match in matches if match]
        try:
            seconds = _convert_matches(valid_matches)
        except ValueError:
            continue
        has_time_of_day = "hour" in pattern or "unix" in pattern
        if len(valid_matches) < len(matches):
            if 2 * len(valid_matches) <= len(matches) or not np.ptp(seconds):
                continue
            path = paths[matches.index(None)]
            raise JaxdistError(f"{path}: has no timestamp in its name, unlike the other frames")
        if "hour" in pattern and _is_12_hour_clock(valid_matches, seconds):
            raise JaxdistError(
                f"{paths[0]}: the hours in the names run from 12 to 1 without AM or PM, so the "
                "order is ambiguous; rename the frames with 24-hour times"
            )
        yield NameTimes(seconds, has_time_of_day)


def _convert_matches(matches: list[re.Match[str]]) -> np.ndarray:
    """Return seconds. Raise ValueError unless every match is a valid time."""
    groups = matches[0].re.groupindex
    if "unix" in groups:
        return _add_fractions(np.array([float(match["unix"]) for match in matches]), matches)
    seconds = np.zeros(len(matches))
    if "hour" in groups:
        seconds += [_parse_time_of_day(match) for match in matches]
        if not matches[0]["colon"] and seconds.max() < HOUR_SECONDS:
            digits = np.unique(
                [int(match["minute"] + (match["second"] or "")) for match in matches]
            )
            if digits[0] <= 1 and digits[-1] < 60 and (np.diff(digits) == 1).all():
                raise ValueError("a counter such as 000001 follows the date")
        if all(match["offset"] for match in matches):
            seconds -= [_parse_utc_offset(match["offset"]) for match in matches]
        seconds = _add_fractions(seconds, matches)
    if "year" in groups:
        return seconds + [_parse_date(*match.group("year", "month", "day")) for match in matches]
    ascending = np.sort(seconds)  # Without a date, the recording starts after the longest pause.
    start = ascending[np.diff(ascending, prepend=ascending[-1] - DAY_SECONDS).argmax()]
    return seconds + DAY_SECONDS * (seconds < start)


@lru_cache(maxsize=1024)
def _parse_date(year: str, month: str, day: str) -> int:
    month_number = int(month) if month.isdigit() else _MONTHS.index(month.lower()) + 1
    parsed = date(int(year) + (2000 if len(year) == 2 else 0), month_number, int(day))
    return (parsed - _EPOCH.date()).days * DAY_SECONDS


def _parse_time_of_day(match: re.Match[str]) -> int:
    hour, minute, second = int(match["hour"]), int(match["minute"]), int(match["second"] or 0)
    if hour > 23 or minute > 59 or second > 59:
        raise ValueError(f"{match[0]} is not a time")
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"] in "pP" else 0)
    return hour * HOUR_SECONDS + minute * 60 + second


def _parse_utc_offset(text: str) -> int:
    """Convert `+01:00` or `-0530` to seconds."""
    return int(text[:3]) * HOUR_SECONDS + int(text[0] + text[-2:]) * 60


def _add_fractions(seconds: np.ndarray, matches: list[re.Match[str]]) -> np.ndarray:
    """Add the digits after the seconds, unless they are a counter."""
    digits = [match["fraction"] or "" for match in matches]
    if not any(match["point"] == "." for match in matches):
        if set(map(len, digits)) not in ({2}, {3}, {6}, {9}):
            return seconds
        steps = np.abs(np.diff([int(text) for text in digits]))
        is_attached = not matches[0]["point"]
        if not is_attached and np.count_nonzero(steps == 1) > len(steps) / 2:
            return seconds
    return seconds + [float(f"0.{text}") for text in digits]


def _is_12_hour_clock(matches: list[re.Match[str]], seconds: np.ndarray) -> bool:
    """Test for hours from 1 to 12 only, with a pause of hours where 1 would follow 12."""
    hours = {int(match["hour"]) for match in matches if not match["meridiem"]}
    is_candidate = {1, 12} <= hours <= set(range(1, 13))
    return is_candidate and np.diff(np.sort(seconds % DAY_SECONDS)).max() > 2 * HOUR_SECONDS


def read_capture_times(paths: Sequence[Path]) -> np.ndarray | None:
    """Return EXIF times in seconds, NaN where missing; None if most are missing or all equal."""
    probes = [
        _read_capture_time(paths[i]) for i in get_uniform_indices(len(paths), _EXIF_PROBE_COUNT)
    ]
    if np.isnan(probes)[:, 0].mean() > _MAX_UNTIMED_PROBE_FRACTION:
        return None
    seconds, offsets = np.transpose([_read_capture_time(path) for path in paths])
    is_known = ~np.isnan(seconds)
    if not np.isnan(offsets[is_known]).any():
        seconds -= offsets
    return seconds if is_known.mean() >= 0.5 and np.ptp(seconds[is_known]) else None


def read_capture_datetime(path: Path) -> datetime | None:
    """The EXIF time, with a time zone only if the file records one."""
    seconds, offset = _read_capture_time(path)
    if np.isnan(seconds):
        return None
    is_valid_offset = abs(offset) < DAY_SECONDS
    zone = timezone(timedelta(seconds=offset)) if is_valid_offset else None
    return (_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=zone)


def _read_capture_time(path: Path) -> tuple[float, float]:
    """Return the local time and its UTC offset, in seconds."""
    seconds = offset = np.nan
    with suppress(ValueError):  # An unreadable file is reported when its pixels are read.
        tags = read_exif_tags(path)
        text = str(tags.get(CAPTURE_TIME))
        time = datetime.fromisoformat(f"{text[:4]}-{text[5:7]}-{text[8:19]}")
        seconds = (time.replace(tzinfo=None) - _EPOCH).total_seconds()
        if (digits := str(tags.get(SUBSECONDS))).isdecimal():
            seconds += float(f"0.{digits}")
        offset = _parse_utc_offset(str(tags.get(UTC_OFFSET)))
    return seconds, offset
