"""The `[sweep]` table: lists of values for dotted keys, expanded to their Cartesian product."""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator

MAX_RUNS = 100_000
_UNSWEEPABLE_KEYS = ("name", "seeds", "sweep", "report")


def split_axis_keys(axis: str) -> list[str]:
    """Return the comma-separated keys of a sweep axis. The keys of one axis advance together."""
    return [key.strip() for key in axis.split(",")]


def flatten_table(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested tables to dotted keys, undoing TOML's nesting of unquoted dotted keys."""
    flat_tables = (
        flatten_table(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
        for key, value in table.items()
    )
    return {key: value for part in flat_tables for key, value in part.items()}


def validate_axes(table: object) -> dict[str, list[Any]]:
    """Return the sweep `table` as a list of values per axis. Raise `ValueError` if it is invalid."""
    if not isinstance(table, Mapping):
        raise ValueError(
            f"expected a table, got {type(table).__name__}. "
            'Write it like { "radio.range" = ["100 m", "200 m"] }'
        )
    axes = {
        axis: list(values) if isinstance(values, tuple | range) else values
        for axis, values in flatten_table(table).items()
    }
    swept_keys = [key for axis in axes for key in split_axis_keys(axis)]
    for axis, values in axes.items():
        keys = split_axis_keys(axis)
        if not (isinstance(values, list) and values):
            raise ValueError(f'"{axis}" has no list of values, got {values!r}. Give a non-empty list in [ ]')
        if len(keys) > 1 and not all(
            isinstance(entry, list | tuple) and len(entry) == len(keys) for entry in values
        ):
            raise ValueError(f'"{axis}" joins {len(keys)} keys. Give {len(keys)} values in each entry')
        if len(set(map(to_cell_value, values))) < len(values):
            raise ValueError(f'"{axis}" has a duplicate value. List each value once')
        for key in keys:
            if (
                key.partition(".")[0] in _UNSWEEPABLE_KEYS
                or key.endswith((".algorithms", ".baseline"))
                or swept_keys.count(key) > 1
            ):
                raise ValueError(
                    f'"{key}" cannot be swept here. Every point has all the seeds '
                    f"and algorithms, and one value for a key"
                )
    if (point_count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise ValueError(f"the sweep has {point_count:,} points, and the limit is {MAX_RUNS:,} runs")
    return axes


Sweep: TypeAlias = Annotated[dict[str, list[Any]], BeforeValidator(validate_axes)]


def iterate_sweep_points(sweep: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    """Yield each combination of values, by key. An empty sweep yields one empty combination."""
    for values in product(*sweep.values()):
        yield {
            key: key_value
            for axis, axis_value in zip(sweep, values, strict=True)
            for key, key_value in zip(
                split_axis_keys(axis), axis_value if "," in axis else [axis_value], strict=True
            )
        }


def to_cell_value(value: object) -> object:
    """Convert a swept value to a result table cell: a number, JSON for a container, or else a string."""
    if isinstance(value, Mapping | list | tuple):
        return json.dumps(value, default=str, ensure_ascii=False)
    return value if isinstance(value, int | float) else str(value)
