"""Access to one study's results and per-algorithm styles, for drawing charts."""

import textwrap
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from wayside.experiment.analysis.comparison import Comparison
from wayside.report.figures.style import FOREGROUND_COLOR, PALETTE
from wayside.report.tables import format_algorithm_label
from wayside.study import Metric

_LINE_STYLES = ("-", "--", "-.", ":")
_HATCHES = ("", "////", "....", "xxxx")
_MARKERS = "osD^"


@dataclass(frozen=True)
class ChartData:
    """The results at one sweep point, with a style for each algorithm that is consistent across charts."""

    comparison: Comparison
    spans_sweep: bool = False
    """Whether the chart has all points, so that an algorithm counts as a bound if it is one at any."""

    @cached_property
    def labels(self) -> list[str]:
        """The algorithms' labels in scenario order, so that a failed run changes no algorithm's colour."""
        return [
            entry["label"]
            for entry in self.comparison.results.manifest["scenario"][self.comparison.study]["algorithms"]
        ]

    def is_bound(self, label: str) -> bool:
        """Return whether the algorithm `label` is drawn as a bound."""
        if self.spans_sweep:
            return label in self.comparison.results.manifest["bounds"][self.comparison.study]
        return self.comparison.is_bound(label)

    def find_upper_bounds(self, metric: Metric) -> list[str]:
        """Return the algorithms that are upper bounds on `metric` for every rival."""
        return self.comparison.find_bounds(metric.column, self.comparison.competitors)

    def format_label(self, label: str) -> str:
        """Return the display form of `label`, wrapped to at most two lines of 26 characters."""
        return textwrap.fill(
            format_algorithm_label(label, self.is_bound(label)), 26, max_lines=2, placeholder="…"
        )

    def get_line_style(self, label: str) -> dict[str, Any]:
        """Return Matplotlib line properties for `label`. The dash pattern changes when the colours repeat."""
        if self.is_bound(label):
            return {"color": FOREGROUND_COLOR, "linestyle": "--", "zorder": 2.5}
        cycle_index, color_index = divmod(
            [other_label for other_label in self.labels if not self.is_bound(other_label)].index(label),
            len(PALETTE),
        )
        return {"color": PALETTE[color_index], "linestyle": _LINE_STYLES[cycle_index % len(_LINE_STYLES)]}

    def get_hatch(self, label: str) -> str:
        """Return the bar hatch that corresponds to the dash pattern of `label`; empty for a bound."""
        return (
            ""
            if self.is_bound(label)
            else _HATCHES[_LINE_STYLES.index(self.get_line_style(label)["linestyle"])]
        )

    def get_marker(self, label: str) -> str:
        """Return the marker that corresponds to the dash pattern of `label`; empty for a bound."""
        if self.is_bound(label):
            return ""
        return _MARKERS[_LINE_STYLES.index(self.get_line_style(label)["linestyle"])]

    def load_table(self, name: str) -> pl.DataFrame:
        """Load the detail table `name` for this point and its paired seeds; empty if no run wrote it."""
        results, rows = self.comparison.results, self.comparison.paired_rows
        if (name := f"{self.comparison.study}_{name}") not in results.tables:
            return pl.DataFrame(schema={"algorithm": str})
        point_filters = [pl.col(key) == rows[key][0] for key in results.swept_keys]
        return (
            pl.scan_parquet(results.tables.parquet_bytes[name])
            .filter(pl.col("seed").is_in(rows["seed"].implode()), *point_filters)
            .collect()
        )

    def compute_baseline(self, metric: Metric | None) -> dict[str, float]:
        """Return the mean of `metric` over the paired runs, keyed by its title; empty if it has no values."""
        rows = self.comparison.paired_rows
        if not (metric and metric.column in rows and rows[metric.column].count()):
            return {}
        return {metric.title: float(np.mean(rows[metric.column].drop_nulls().to_numpy()))}
