"""Parse time columns to seconds, with a calendar that converts them to local time."""

import re
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Annotated, Literal, TypeAlias
from zoneinfo import available_timezones

import numpy as np
import polars as pl
from dateutil import parser
from pydantic import AfterValidator

from wayside.core.arrays import FloatArray
from wayside.io.tables.columns import normalize_header
from wayside.io.tables.iso_times import parse_iso_times
from wayside.io.tables.numbers import read_numbers
from wayside.io.tables.table import ParsedTable

DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
TimeKind: TypeAlias = Literal["seconds", "local", "utc"]

SECONDS_PER_DAY = 86400.0
_EPOCH = date(1970, 1, 1)
_MIN_EPOCH_SECONDS = 1e8  # Over three years, which exceeds any simulation clock.
_SPREADSHEET_DAY_RANGE = (36526, 54789)  # The years 2000 to 2050.
_TIMESTAMP_PATTERN = (
    r"(?i)^(?<date>.*?)[T,\s_]*(?:(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?<utc>Z|UTC|GMT)?(?:(?<sign>[-+])(?<zone>\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
_MIN_DISTINCT_TIMES = 30
_AMBIGUOUS_TIME_POLICIES: tuple[Literal["earliest", "latest"], ...] = ("earliest", "latest")
_NUMERIC_DATE_PATTERN = re.compile(r"(\d{1,4})[-/.] ?(\d{1,2})[-/.] ?(\d{1,4})\.?|(\d{4})(\d\d)(\d\d)")


def _validate_time_zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError(f'"{name}" is not a time zone. Use a name such as "America/Chicago"')
    return name


TimeZone = Annotated[str, AfterValidator(_validate_time_zone)]


@dataclass(frozen=True)
class Calendar:
    """The time base of a table: relative seconds, local time since 1970, or Unix time with UTC offsets."""

    kind: TimeKind = "seconds"
    transition_times: FloatArray = field(default_factory=lambda: np.zeros(0))
    utc_offsets: FloatArray = field(default_factory=lambda: np.zeros(1))
    """The UTC offset (s) before the first of `transition_times`, and after each of them."""

    def to_local(self, seconds: FloatArray | float) -> FloatArray:
        """Return the local time (s) of `seconds`, by adding the UTC offset in effect."""
        return np.asarray(
            seconds + self.utc_offsets[np.searchsorted(self.transition_times, seconds, "right")]
        )

    def from_local(self, local_seconds: FloatArray | float) -> FloatArray:
        """Return the table time (s) of the local time `local_seconds`. This is the inverse of `to_local`."""
        local_transition_times = self.transition_times + self.utc_offsets[:-1]
        return np.asarray(
            local_seconds - self.utc_offsets[np.searchsorted(local_transition_times, local_seconds, "right")]
        )

    def format_time(self, seconds: float) -> str:
        """Format `seconds` as a local date and time, or as "12.5 s" if the times are relative."""
        if self.kind == "seconds":
            return f"{seconds:.10g} s"
        return str(np.datetime64(int(self.to_local(seconds).clip(-1e11, 1e11)), "s")).replace("T", " ")


def read_times(
    table: ParsedTable, date_order: DateOrder | None = None, time_zone: str | None = None
) -> tuple[pl.Series, Calendar]:
    """Return the `time` column in seconds, null where it cannot be parsed, and its calendar.

    A column that has only times of day is combined with the `date` column, if there is one.
    """
    text = table.rows["time"]
    if isinstance(text.dtype, pl.Datetime):
        seconds, column_time_zone = text.dt.epoch("us") / 1e6, text.dtype.time_zone
        if column_time_zone is None:
            return _convert_local_times(table, seconds, time_zone)
        return seconds, _build_calendar(seconds, _compute_utc_offsets(time_zone or column_time_zone, seconds))
    if "_offset" in table.rows:
        return _convert_offset_times(table, text, table.rows["_offset"], time_zone)
    text = _expand_numeric_times_of_day(table)
    if text.dtype.is_float():
        return _convert_numeric_times(table, text, time_zone)
    sample = _sample_non_null(text)
    if "date" in table.rows.columns and is_time_of_day(text):
        text = table.rows["date"].str.replace(r"[T ]0?0:00(:00)?$", "") + " " + text
    elif sample.str.contains(r"^[-+]?[\d.,'\s]+([eE][-+]?\d+)?$").sum() * 2 > len(sample):
        if sample.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d$").all():
            datetimes = text.str.to_datetime("%Y%m%d%H%M%S", time_unit="ms", strict=False)
            return _convert_local_times(table, datetimes.dt.epoch("ms") / 1e3, time_zone)
        return _convert_numeric_times(table, read_numbers(table, "time"), time_zone)
    seconds, offsets = parse_iso_times(text)
    if seconds.null_count() > text.null_count() or 0 < offsets.count() < seconds.count():
        return _parse_timestamps(table, text, date_order, time_zone)
    return _convert_offset_times(table, seconds, offsets, time_zone)


def _expand_numeric_times_of_day(table: ParsedTable) -> pl.Series:
    """Return the `time` column, with numeric times of day converted to H:MM:SS if there is a `date` column.

    The numbers are interpreted as HHMMSS or as seconds since midnight.
    """
    text = table.rows["time"]
    if (
        "date" not in table.rows
        or not _sample_non_null(table.rows["date"]).str.contains(r"\d[-/.]\w+[-/.]|^\d{8}$").all()
    ):
        return text
    numbers = text.cast(pl.Float64, strict=False)
    if 2 * numbers.count() <= text.count() or not numbers.is_between(0, 240000).all():
        return text
    fits_hhmmss = (numbers % 100 < 60).all() and (numbers % 10000 < 6000).all()
    fits_seconds = (numbers < SECONDS_PER_DAY).all()
    if table.rows["date"].n_unique() == 1 and not fits_hhmmss:
        return text
    if fits_hhmmss and fits_seconds and numbers.n_unique() < _MIN_DISTINCT_TIMES:
        message = f'the time "{table.get_cell_text("time", 0)}" may be HHMMSS, or seconds since midnight'
        raise table.make_row_error(0, message, "Use the format HH:MM:SS, such as 08:30:00")
    if not (fits_hhmmss or fits_seconds):
        return text
    hour_divisor, minute_divisor = (10000, 100) if fits_hhmmss else (3600, 60)
    parts = (
        (numbers // hour_divisor).cast(pl.Int64),
        (numbers % hour_divisor // minute_divisor).cast(pl.Int64),
        numbers % minute_divisor,
    )
    hours, minutes, seconds = (pl.lit(part) for part in parts)
    second_parts = pl.when(seconds < 10).then(pl.lit("0")).otherwise(pl.lit("")), seconds.round(4)
    return pl.select(
        pl.format("{}:{}:{}{}", hours, minutes.cast(pl.String).str.zfill(2), *second_parts)
    ).to_series()


def _sample_non_null(text: pl.Series) -> pl.Series:
    return (text.drop_nulls() if text.has_nulls() else text).head(200)


def is_time_of_day(text: pl.Series) -> bool:
    """Return whether most of the first 200 non-null values start with H:MM or HH:MM."""
    sample = _sample_non_null(text).cast(pl.String)
    return bool(sample.str.contains(r"^\d{1,2}:\d\d").sum() * 2 > len(sample))


def _reject_serial_dates(table: ParsedTable, times: FloatArray) -> None:
    """Raise an `InputError` for spreadsheet serial dates, which would otherwise be misread as seconds."""
    if not (
        len(times) > 1 and _SPREADSHEET_DAY_RANGE[0] < times.min() < times.max() < _SPREADSHEET_DAY_RANGE[1]
    ):
        return
    if np.ptp(times) < 400 and np.mean(times != times.round(3)) > 0.5:
        message = f'the time "{table.rows["time"][0]}" looks like a spreadsheet\'s count of days'
        raise table.make_row_error(
            0, message, "Format the column as a date and time, and save the file again"
        )


def _convert_numeric_times(
    table: ParsedTable, numbers: pl.Series, time_zone: str | None
) -> tuple[pl.Series, Calendar]:
    _reject_serial_dates(table, numbers.drop_nulls().to_numpy())
    median = numbers.median()
    in_milliseconds = normalize_header(table.headers.get("time", "")).endswith(("ms", "millis"))
    if not isinstance(median, float) or median < _MIN_EPOCH_SECONDS * (1e3 if in_milliseconds else 1):
        return numbers / 1e3 if in_milliseconds else numbers, Calendar()
    while (has_subsecond_unit := numbers >= 1e3 * _MIN_EPOCH_SECONDS).any():  # Milliseconds, or finer.
        numbers = (numbers / 1e3).zip_with(has_subsecond_unit, numbers)
    return numbers, _build_calendar(
        numbers, _compute_utc_offsets(time_zone, numbers)
    ) if time_zone else Calendar("utc")


def _convert_local_times(
    table: ParsedTable, local_seconds: pl.Series, time_zone: str | None
) -> tuple[pl.Series, Calendar]:
    if time_zone is None:
        return local_seconds, Calendar("local")
    seconds, latest_seconds = (
        _convert_to_datetimes(local_seconds)
        .dt.replace_time_zone(time_zone, ambiguous=policy, non_existent="null")
        .dt.epoch("ms")
        / 1e3
        for policy in _AMBIGUOUS_TIME_POLICIES
    )
    if len(ambiguous_rows := (seconds != latest_seconds).arg_true()):
        vehicles = table.rows["vehicle"] if "vehicle" in table.rows else local_seconds.is_null()
        second_occurrence_rows = ambiguous_rows.filter(
            _find_second_occurrences(local_seconds.gather(ambiguous_rows), vehicles.gather(ambiguous_rows))
        )
        seconds = seconds.scatter(second_occurrence_rows, latest_seconds.gather(second_occurrence_rows))
    return seconds, _build_calendar(seconds, _compute_utc_offsets(time_zone, seconds))


def _find_second_occurrences(local_seconds: pl.Series, vehicles: pl.Series) -> pl.Series:
    """Return which ambiguous local times are in the second occurrence of the hour repeated when DST ends.

    The occurrence is inferred from the order of each vehicle's rows.
    """
    step = pl.col("local").diff().fill_null(0)
    is_ascending = (step > 0).sum() >= (step < 0).sum()
    reversal_count = pl.when(is_ascending).then(step < 0).otherwise(step > 0).cum_sum()
    is_second_occurrence = (reversal_count.max() == 1) & ((reversal_count == 1) == is_ascending)
    rows = pl.DataFrame({"local": local_seconds, "owner": vehicles})
    return rows.select(is_second_occurrence.over("owner", pl.col("local") // SECONDS_PER_DAY)).to_series()


def _convert_offset_times(
    table: ParsedTable, local_seconds: pl.Series, offsets: pl.Series, time_zone: str | None
) -> tuple[pl.Series, Calendar]:
    if not offsets.count():
        return _convert_local_times(table, local_seconds, time_zone)
    seconds = local_seconds - offsets
    return seconds, _build_calendar(
        seconds, _compute_utc_offsets(time_zone, seconds) if time_zone else offsets
    )


def _parse_timestamps(
    table: ParsedTable, text: pl.Series, date_order: DateOrder | None, time_zone: str | None
) -> tuple[pl.Series, Calendar]:
    distinct_texts = text.drop_nulls().unique()
    parts = distinct_texts.str.extract_groups(_TIMESTAMP_PATTERN).struct.unnest()
    has_dates = (parts["date"] != "").sum() * 2 > parts.height
    days = (
        _parse_dates(table, text, parts["date"].drop_nulls().unique().to_list(), date_order)
        if has_dates
        else {"": 0}
    )

    def parse_field(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_null(0)

    meridiem = pl.col("half").str.to_lowercase()
    hour = (
        pl.when(meridiem.is_null())
        .then(parse_field("hour"))
        .otherwise(parse_field("hour") % 12 + 12 * (meridiem == "p"))
    )
    day = pl.col("date").replace_strict(days, default=None, return_dtype=pl.Float64)
    is_valid = (parse_field("minute") < 60) & (parse_field("second") < 61) & ((hour <= 24) | (not has_dates))
    utc_offset = (parse_field("zone") * 3600 + parse_field("zone_minute") * 60) * pl.when(
        pl.col("sign") == "-"
    ).then(-1).otherwise(1)
    parsed = parts.select(
        text=distinct_texts,
        local=pl.when(is_valid).then(
            day * SECONDS_PER_DAY + hour * 3600 + parse_field("minute") * 60 + parse_field("second")
        ),
        offset=pl.when(pl.col("utc").is_not_null() | pl.col("sign").is_not_null()).then(utc_offset),
    )
    rows = text.to_frame("text").join(parsed, on="text", how="left", maintain_order="left")
    if not has_dates:
        times = np.unique(rows["local"].drop_nulls().to_numpy())
        if (
            len(times) > 1
            and times[-1] < SECONDS_PER_DAY
            and np.diff(times).max() > max(SECONDS_PER_DAY / 2, SECONDS_PER_DAY - np.ptp(times))
        ):
            raise table.make_row_error(
                0, "the times have no date, and appear to cross midnight", "Add a date column"
            )
        return rows["local"], Calendar()
    return _convert_offset_times(table, rows["local"], rows["offset"], time_zone)


def _parse_dates(
    table: ParsedTable, text: pl.Series, dates: list[str], date_order: DateOrder | None
) -> dict[str, int]:
    """Map each date string to days since 1970, using the day and month order that parses the most dates."""
    orders: tuple[DateOrder, ...] = (date_order,) if date_order else ("dmy", "mdy")
    days_per_order = [
        {
            date_text: day
            for date_text in dates
            if (day := _parse_date(date_text, candidate_order)) is not None
        }
        for candidate_order in orders
    ]
    if (
        len(days_per_order) == 2
        and len(days_per_order[0]) == len(days_per_order[1])
        and days_per_order[0] != days_per_order[1]
    ):
        date_text = min(
            date_text
            for date_text in dates
            if days_per_order[0].get(date_text) != days_per_order[1].get(date_text)
        )
        row = text.str.starts_with(date_text).arg_true()[0]
        message = f'the date "{date_text}" may have its day or its month first'
        raise table.make_row_error(row, message, 'Set `date_order` to "dmy" or "mdy"')
    return max(days_per_order, key=len)


def _parse_date(date_text: str, date_order: DateOrder) -> int | None:
    """Return the days since 1970 of `date_text`, or None if it is not a complete, valid date."""
    try:
        if match := _NUMERIC_DATE_PATTERN.fullmatch(date_text):
            numbers = [part for part in match.groups() if part]
            date_fields = dict(
                zip("ymd" if len(numbers[0]) == 4 else date_order, map(int, numbers), strict=True)
            )
            century = 0 if date_fields["y"] >= 100 else 2000 if date_fields["y"] < 70 else 1900
            return (date(date_fields["y"] + century, date_fields["m"], date_fields["d"]) - _EPOCH).days
        # Month names. Parsing with two different defaults detects a missing year, month or day.
        first_result, second_result = (
            parser.parse(date_text, ignoretz=True, default=datetime(year, year % 10, year % 10))
            for year in (2001, 2003)
        )
    except (ValueError, OverflowError):
        return None
    return (
        (first_result.date() - _EPOCH).days
        if first_result == second_result and re.search("[A-Za-z]{3}", date_text)
        else None
    )


def _convert_to_datetimes(seconds: pl.Series) -> pl.Series:
    return (seconds.clip(-1e10, 1e11) * 1e3).round().cast(pl.Int64).cast(pl.Datetime("ms"))


def _compute_utc_offsets(time_zone: str, seconds: pl.Series) -> pl.Series:
    local_datetimes = (
        _convert_to_datetimes(seconds).dt.replace_time_zone("UTC").dt.convert_time_zone(time_zone)
    )
    return (
        (local_datetimes.dt.base_utc_offset() + local_datetimes.dt.dst_offset())
        .dt.total_seconds()
        .cast(pl.Float64)
    )


def _build_calendar(seconds: pl.Series, offsets: pl.Series) -> Calendar:
    valid_rows = pl.DataFrame({"time": seconds, "offset": offsets}).drop_nulls()
    if valid_rows.is_empty():
        return Calendar("utc")
    valid_rows = valid_rows.sort("time", "offset") if offsets.min() != offsets.max() else valid_rows.head(1)
    transitions = valid_rows.filter(pl.col("offset").ne_missing(pl.col("offset").shift()))
    return Calendar("utc", transitions["time"].to_numpy()[1:], transitions["offset"].to_numpy())
