"""Count and report the rows dropped from an input, and reject an input that loses most of its rows."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from wayside.core.errors import InputError

OUTSIDE_WINDOW, OUTSIDE_SPAN = "outside the window", "outside the span"
ISOLATED, UNMATCHED_OWNER, NOT_SAMPLED = "isolated", "unmatched owner", "not sampled"

_USER_EXCLUSION_REASONS = {OUTSIDE_WINDOW, "on other days", UNMATCHED_OWNER, NOT_SAMPLED}
# These rows repeat a row that is kept, or are not of the kind that is being read.
_LOSSLESS_REASONS = {"duplicate", "already up", "not up", "other event", "not a vehicle"}
_HINTS = {
    OUTSIDE_SPAN: "Put both inputs on one clock. To use a part, set `mobility.start` and `mobility.end`",
    ISOLATED: "Raise `mobility.max_gap` or `mobility.max_speed`, and check the unit of the times",
}
_DEFAULT_HINT = "Check `columns` and the file itself; if those rows are not needed, remove them"

logger = logging.getLogger("wayside")


@dataclass
class ReadStatistics:
    """The number of a file's rows, and how many of them were dropped for each reason."""

    rows_read: int
    dropped_counts: dict[str, int] = field(default_factory=dict)

    @property
    def rows_kept(self) -> int:
        """The number of rows read minus the number dropped."""
        return self.rows_read - sum(self.dropped_counts.values())

    def record_dropped(self, reason: str, count: int) -> None:
        """Add `count` to the number of rows dropped for `reason`."""
        self.dropped_counts[reason] = self.dropped_counts.get(reason, 0) + count

    def copy_with_dropped(self, counts: Mapping[str, int]) -> "ReadStatistics":
        """Return a copy in which the non-zero entries of `counts` are set, replacing those of the same
        reason.
        """
        return ReadStatistics(
            self.rows_read, self.dropped_counts | {reason: count for reason, count in counts.items() if count}
        )

    def filter_rows(self, rows: pl.DataFrame, mask: pl.Expr | pl.Series, reason: str) -> pl.DataFrame:
        """Return the rows where `mask` is true, and count the others as dropped for `reason`."""
        kept_rows = rows if isinstance(mask, pl.Series) and mask.all() else rows.filter(mask)
        self.record_dropped(reason, rows.height - kept_rows.height)
        return kept_rows

    def to_record(self) -> dict[str, Any]:
        """Return the counts as a manifest stores them."""
        return {"read": self.rows_read, "kept": self.rows_kept, "dropped": self.dropped_counts}

    def check_row_loss(self, path: Path) -> None:
        """Raise an `InputError` if more rows were lost than kept. Excluded rows are not lost."""
        lost_counts = {
            reason: count
            for reason, count in self.dropped_counts.items()
            if count and reason not in _USER_EXCLUSION_REASONS | _LOSSLESS_REASONS
        }
        # Cleaning precedes the choice of a window, so its losses are compared with all the rows that it kept.
        excluded_count = self.dropped_counts.get(OUTSIDE_WINDOW, 0)
        if (lost_count := sum(lost_counts.values())) > self.rows_kept + excluded_count:
            raise InputError(
                f"{lost_count:,} of its {self.rows_read:,} rows would be dropped "
                f"({_format_counts(lost_counts)})",
                _HINTS.get(max(lost_counts, key=lost_counts.__getitem__), _DEFAULT_HINT),
                path,
            )


def serialize_read_statistics(statistics_by_path: Mapping[Path, ReadStatistics]) -> dict[str, dict[str, Any]]:
    """Return the statistics in the format of the manifest, keyed by path."""
    return {str(path): read_statistics.to_record() for path, read_statistics in statistics_by_path.items()}


def describe_dropped_rows(records: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Return a sentence for each input with dropped rows.

    `records` maps paths to `ReadStatistics.to_record()`.
    """
    return [
        f"Dropped {record['read'] - record['kept']:,} of the {record['read']:,} rows of "
        f"{PurePath(path).name}: {_format_counts(record['dropped'])}."
        for path, record in records.items()
        if record["kept"] < record["read"]
    ]


def log_dropped_rows(records: Mapping[str, Mapping[str, Any]]) -> None:
    """Log `describe_dropped_rows` as warnings, which the command line prints."""
    for sentence in describe_dropped_rows(records):
        logger.warning(sentence)


def _format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
