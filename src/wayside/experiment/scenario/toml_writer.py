"""Formatting a scenario's tables as readable TOML."""

from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.items import Item

_MAX_INLINE_WIDTH = 100


def to_inline_toml(value: Any) -> Item:
    """Convert `value` to a TOML item in which all nested tables are inline."""
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({key: to_inline_toml(element) for key, element in value.items()})
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(to_inline_toml, value))
        return array
    item: Item = tomlkit.item(value)
    return item


def _build_section(table: Mapping[str, Any], depth: int) -> dict[str, Any]:
    section: dict[str, Any] = {}
    # Inline tables would come before the others, and a table of tables may depend on its order.
    has_only_tables = all(isinstance(value, Mapping) for value in table.values())
    for key, value in table.items():
        item = to_inline_toml(value)
        is_long = len(item.as_string()) > _MAX_INLINE_WIDTH
        if isinstance(value, Mapping) and (not depth or is_long or has_only_tables):
            section[key] = _build_section(value, depth + 1)
        else:
            section[key] = item.multiline(True) if is_long and isinstance(item, tomlkit.items.Array) else item
    return section


def format_toml(tables: Mapping[str, Any]) -> str:
    """Return TOML text in which top-level and long tables are sections, and long arrays are multi-line."""
    return tomlkit.dumps(_build_section(tables, 0))
