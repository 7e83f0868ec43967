"""Read the points of a GeoJSON file as a table."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from wayside.core.errors import InputError
from wayside.io.sources import iterate_files
from wayside.io.tables.columns import ColumnSpec, TableSchema
from wayside.io.tables.table import ParsedTable, RowOrigin


def is_json(head: bytes) -> bool:
    """Return whether the first bytes of a file, `head`, start a JSON object."""
    return head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")


def read_geojson_points(path: Path, schema: TableSchema, columns: ColumnSpec | None) -> ParsedTable:
    """Return one row per point, with `lon`, `lat` and the roles of `schema` among the feature's properties.

    The coordinates are `x` and `y` if the file's `units` is "metres", which a plan's output may have.
    """
    rows, headers, header_overrides = [], dict[str, str](), schema.parse_column_spec(columns)[1]
    for file in iterate_files(path):
        try:
            content = json.loads(file.data)
            axes = ("x", "y") if content.get("units") == "metres" else ("lon", "lat")
            for feature in content.get("features", [content]):
                properties = {"id": feature.get("id")} if "id" in feature else {}
                properties |= feature.get("properties") or {}
                property_names = list(properties)
                property_by_role = {
                    role: property_names[index]
                    for role, index in schema.locate_columns(property_names, header_overrides).items()
                }
                headers |= {
                    role: name for role, name in property_by_role.items() if role not in schema.numeric_roles
                }
                cells = {
                    role: None if properties[name] is None else str(properties[name])
                    for role, name in property_by_role.items()
                    if role in headers
                }
                for lon, lat, *_ in _get_point_coordinates(feature.get("geometry", feature), file.name):
                    rows.append(cells | dict(zip(axes, (str(lon), str(lat)), strict=True)))
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
            raise InputError(
                f"the file is not GeoJSON ({error})", "Save it as a FeatureCollection of points", file.name
            ) from None
    if not rows:
        raise InputError("the file has no points", f"Provide a file that contains {schema.kind}", path)
    table = pl.DataFrame(rows, dict.fromkeys([*headers, *axes], pl.String)).with_columns(_overlong=False)
    return ParsedTable(table.with_row_index("_row"), [RowOrigin(0, str(path), 1, "point")], headers)


def _get_point_coordinates(geometry: Any, file_name: str) -> list[Any]:
    if (geometry_type := (geometry or {}).get("type")) not in ("Point", "MultiPoint"):
        raise InputError(
            f"a feature's geometry is {geometry_type or 'missing'}, not a point",
            "Keep only Point and MultiPoint features",
            file_name,
        )
    return [geometry["coordinates"]] if geometry_type == "Point" else list(geometry["coordinates"])
