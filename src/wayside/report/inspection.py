"""Terminal output of `wayside inspect`."""

from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from wayside.units import describe_duration


def print_inspection(summary: dict[str, Any], console: Console) -> None:
    """Print an inspection's `summary` as a table of names and formatted values."""
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(style="dim")
    table.add_column(overflow="fold")
    for key, value in summary.items():
        name, text = _DISPLAY_NAMES.get(key, key.replace("_", " ")), _format_value(key, value)
        table.add_row(name, Text(text))
    console.print(table)


_DISPLAY_NAMES = {
    "duration_s": "duration",
    "interval_s": "median interval",
    "bbox": "west, south, east, north",
    "extent_m": "least x, y, most x, y",
}


_DROP_REASON_DESCRIPTIONS = {
    "unreadable": ": a value is not of its kind, or there are too many fields",
    "incomplete": ": a value is missing",
    "zero": ": a longitude or latitude of 0",
    "far": ": beyond `max_distance` from the middle of the fleet",
    "duplicate": ": it repeats an earlier row, or its vehicle and time",
    "stale": ": days before or after all the rest",
    "jump": ": out of reach within `max_speed`",
    "self": ": a node in contact with itself",
    "untimed": ": before a trip's first time or after its last",
}


def _format_value(key: str, value: Any) -> str:
    if key == "dropped":
        lines = [
            f"{count:,} {reason}{_DROP_REASON_DESCRIPTIONS.get(reason, '')}"
            for reason, count in value.items()
            if count
        ]
        return "\n".join(lines) or "nothing"
    if key == "columns":
        return ", ".join(role if role == header else f"{role} = {header}" for role, header in value.items())
    if isinstance(value, list):
        return ", ".join(element if isinstance(element, str) else f"{element:.8g}" for element in value)
    if isinstance(value, float):
        return describe_duration(value)
    return f"{value:,}" if isinstance(value, int) else str(value or "unknown")
