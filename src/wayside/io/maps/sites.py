"""Read tables of roadside unit sites."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from wayside.io.maps.geojson import is_json, read_geojson_points
from wayside.io.read_statistics import ReadStatistics
from wayside.io.sources import read_file_head
from wayside.io.tables.columns import POSITION_HEADERS, POSITION_ROLE_SETS, ColumnSpec, TableSchema
from wayside.io.tables.numbers import read_numbers
from wayside.io.tables.positions import read_positions
from wayside.io.tables.table import read_table
from wayside.io.traces.gtfs.feed import is_gtfs_feed
from wayside.io.traces.the_one_events import require_valid_rows

SITE_SCHEMA = TableSchema(
    kind="sites",
    role_headers={
        "site": "site siteid rsu rsuid id stopid name cell",
        "cost": "cost price capex",
        **POSITION_HEADERS,
    },
    required_role_sets=POSITION_ROLE_SETS,
    numeric_roles=tuple(POSITION_HEADERS),
)
_MAX_ABSOLUTE_COORDINATES = {"lon": 360, "lat": 90, "x": 1e8, "y": 1e8}


@dataclass(frozen=True)
class SiteTable:
    """Sites in file order.

    `rows` has a `site` name, `lon` and `lat` (degrees) or `x` and `y` (m), and optionally `cost`.
    """

    rows: pl.DataFrame
    read_statistics: ReadStatistics
    headers: dict[str, str]


def read_sites(path: Path, columns: ColumnSpec | None = None, with_costs: bool = False) -> SiteTable:
    """Read sites from a table, a GeoJSON file or the stops of a GTFS feed, dropping duplicate rows.

    A site without a name is named by its 1-based row number. `with_costs` also reads the `cost` column, if
    present.
    """
    if is_gtfs_feed(path):
        table = read_table(path, SITE_SCHEMA, columns, file_name="stops.txt")
    else:
        table = (read_geojson_points if is_json(read_file_head(path).data) else read_table)(
            path, SITE_SCHEMA, columns
        )
    positions = read_positions(table)
    has_any_coordinate = table.rows.select(
        pl.any_horizontal(pl.col([role for role in POSITION_HEADERS if role in table.rows]).is_not_null())
    ).to_series()
    for role, values in positions.items():
        # An invalid coordinate is an error: unlike a dropped GPS fix, a dropped site changes the results.
        is_invalid = (values.abs() > _MAX_ABSOLUTE_COORDINATES[role]).fill_null(has_any_coordinate)
        if is_invalid.any():
            row = is_invalid.arg_true()[0]
            raise table.make_row_error(
                row,
                f'"{table.get_cell_text(role, row)}" is not a valid {role} for a site',
                "Correct or remove the row",
            )
    default_names = pl.int_range(1, table.rows.height + 1, eager=True).cast(pl.String)
    names = table.rows["site"].fill_null(default_names) if "site" in table.rows.columns else default_names
    columns_read = {"site": names, **positions}
    if with_costs and "cost" in table.rows:
        columns_read["cost"] = read_numbers(table, "cost")
        require_valid_rows(
            table,
            columns_read["cost"] >= 0,
            "the site's `cost` is not a number of 0 or more",
            "Use a value such as 1500",
        )
    rows, read_statistics = table.select_valid_rows(columns_read, optional_roles=["site"])
    rows = read_statistics.filter_rows(rows, pl.struct(pl.all()).is_first_distinct(), "duplicate")
    return SiteTable(rows, read_statistics, table.headers)
