"""The service calendar of a GTFS feed. Days are integers, counted from 1970-01-01."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wayside.core.errors import InputError
from wayside.io.traces.gtfs.feed import WEEKDAYS, GtfsFeed

_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday.
_MAX_CHANGE_DAYS = 400


def format_day(day: int) -> str:
    """Return `day` as YYYY-MM-DD."""
    return str(np.datetime64(day, "D"))


@dataclass(frozen=True)
class ServiceCalendar:
    """The weekly patterns of calendar.txt and the exceptions of calendar_dates.txt."""

    weekly_patterns: pl.DataFrame
    exceptions: pl.DataFrame

    @classmethod
    def from_feed(cls, feed: GtfsFeed) -> "ServiceCalendar":
        """Load the calendar of `feed`. Raise an InputError if it has no service dates."""
        calendar = cls(feed.load_table("calendar"), feed.load_table("calendar_dates"))
        if not calendar.list_change_days():
            message = "the feed has no service dates in calendar.txt or calendar_dates.txt"
            raise InputError(message, "Provide a complete GTFS feed", feed.path)
        return calendar

    def list_change_days(self) -> list[int]:
        """Return the sorted days on which a service begins, ends or is added."""
        added_days = self.exceptions.filter(exception_type=1)["date"]
        return sorted({*self.weekly_patterns["start_date"], *self.weekly_patterns["end_date"], *added_days})

    def find_active_services(self, days: list[int]) -> pl.DataFrame:
        """Return a row of `date` and `service_id` for each service that runs on each of `days`."""
        dates, keys = pl.DataFrame({"date": days}, {"date": pl.Int32}), ["date", "service_id"]
        runs_on_weekday = pl.concat_list(WEEKDAYS).list.get((pl.col("date") + _EPOCH_WEEKDAY) % 7) == 1
        weekly_services = dates.join(self.weekly_patterns, how="cross").filter(
            pl.col("date").is_between("start_date", "end_date") & runs_on_weekday
        )
        exceptions = self.exceptions.join(dates, on="date")
        active_services = pl.concat(
            [weekly_services[keys], exceptions.filter(exception_type=1)[keys]]
        ).unique()
        return active_services.join(exceptions.filter(exception_type=2), on=keys, how="anti")

    def find_busiest_day(self, departures: pl.DataFrame) -> int | None:
        """Return the earliest of the days with the most `departures`, or None if none has any.

        Weekly service changes only on a change day, so only the week that starts on each of the last
        `_MAX_CHANGE_DAYS` change days is searched.
        """
        days = sorted(
            {
                day + day_offset
                for day in self.list_change_days()[-_MAX_CHANGE_DAYS:]
                for day_offset in range(7)
            }
        )
        counts = self.find_active_services(days).join(
            departures.group_by("service_id").len(), on="service_id"
        )
        totals = (
            counts.group_by("date").agg(pl.col("len").sum()).sort("len", "date", descending=[True, False])
        )
        return totals["date"][0] if totals.height else None
