"""Choice of a display unit and precision for a metric's values."""

import math
from dataclasses import dataclass

from wayside.study import Metric

_PREFIXES = {"G": 1e9, "M": 1e6, "k": 1e3, "": 1.0}
_UNIT_SIZES = {
    "s": {"h": 3600.0, "min": 60.0, "s": 1.0, "ms": 1e-3, "µs": 1e-6},
    "B": {f"{prefix}B": scale for prefix, scale in _PREFIXES.items()},
    "J": {f"{prefix}J": scale for prefix, scale in (_PREFIXES | {"m": 1e-3}).items()},
}


@dataclass(frozen=True)
class MetricScale:
    """The display unit and precision of a metric. `unit_size` is the display unit in base units."""

    title: str
    unit_size: float
    decimals: int
    unit: str = ""

    @classmethod
    def from_values(cls, metric: Metric, *values: float) -> "MetricScale":
        """Choose the unit and the number of decimals for `values`, which are in the metric's base unit."""
        largest, smallest = max(values, default=0), min((value for value in values if value > 0), default=1)
        if metric.unit == "%":
            return cls(f"{metric.title} (%)", 0.01, 1, "%")
        units = _UNIT_SIZES.get(metric.unit, {"": 1.0})
        unit = next(
            (unit for unit, size in units.items() if largest >= size * (10 if unit == "min" else 3)),
            metric.unit,
        )
        # Three significant digits of the largest value, or up to five so that the smallest has two.
        max_exponent, min_exponent = (
            math.floor(math.log10((value or 100) / units[unit])) for value in (largest, smallest)
        )
        decimals = max(0, 2 - max_exponent, min(1 - min_exponent, 4 - max_exponent))
        return cls(f"{metric.title} ({unit})" if unit else metric.title, units[unit], decimals, unit)

    def format_value(self, value: float) -> str:
        """Convert `value` from the base unit to the display unit, and format it without the unit's symbol."""
        return f"{value / self.unit_size:,.{self.decimals}f}"

    def format_with_unit(self, value: float) -> str:
        """Like `format_value`, with the unit's symbol appended."""
        return self.format_value(value) + (self.unit if self.unit in ("", "%") else f" {self.unit}")
