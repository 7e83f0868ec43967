"""Read content request logs. MovieLens ratings are read as requests."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from wayside.core.errors import InputError
from wayside.io.read_statistics import ReadStatistics
from wayside.io.sources import list_file_names
from wayside.io.tables.columns import DATE_HEADERS, TIME_HEADERS, VEHICLE_HEADERS, ColumnSpec, TableSchema
from wayside.io.tables.numbers import read_numbers
from wayside.io.tables.table import read_table
from wayside.io.tables.times import Calendar, DateOrder, read_times

REQUEST_SCHEMA = TableSchema(
    kind="requests",
    role_headers={
        "time": f"{TIME_HEADERS} date",
        "date": DATE_HEADERS,
        "vehicle": VEHICLE_HEADERS,
        "user": "user userid client host rider",
        "item": "item itemid content contentid object objectid objid movieid url key file lbn",
        "rating": "rating stars",
        "size": "size bytes sizebytes sizeb objsize",
    },
    required_role_sets=[("time", "vehicle", "item"), ("time", "item")],
    numeric_roles=("time",),
)
_HEADERLESS_COLUMNS = "user,item,rating,time"
MOVIELENS_COLUMNS: dict[str, str | None] = {
    "u.data": _HEADERLESS_COLUMNS,
    "ratings.dat": _HEADERLESS_COLUMNS,
    "ratings.csv": None,
}
_RATINGS_FILE_BY_FILM_FILE = {"u.item": "u.data", "movies.dat": "ratings.dat"}


@dataclass(frozen=True)
class RequestLog:
    """Requests stably sorted by `time` (s).

    `rows` also has `item`, and optionally `vehicle`, `user`, `size` (bytes) and `rating`.
    """

    rows: pl.DataFrame
    calendar: Calendar
    read_statistics: ReadStatistics
    headers: dict[str, str]


def find_ratings_file_name(path: Path) -> str:
    """Return the name of the MovieLens ratings file at `path` (a file, directory or zip archive), or "".

    Raise an `InputError` if `path` has a MovieLens film file but no ratings file.
    """
    names = list_file_names(path)
    ratings_file_name = next((name for name in MOVIELENS_COLUMNS if name in names), "")
    for film_file_name, expected_file_name in _RATINGS_FILE_BY_FILM_FILE.items():
        if film_file_name in names and not ratings_file_name:
            raise InputError(
                f"this MovieLens data set lacks its {expected_file_name}",
                "Unpack the whole archive, or specify the archive itself",
                path,
            )
    return ratings_file_name


def read_requests(
    path: Path, columns: ColumnSpec | None = None, date_order: DateOrder | None = None
) -> RequestLog:
    """Read a request log or MovieLens ratings. A negative `size` is treated as missing."""
    ratings_file_name = find_ratings_file_name(path)
    table = read_table(
        path, REQUEST_SCHEMA, columns or MOVIELENS_COLUMNS.get(ratings_file_name), file_name=ratings_file_name
    )
    time, calendar = read_times(table, date_order)
    values = {"time": time}
    values |= {
        role: table.read_identifiers(role)
        for role in ("item", "vehicle", "user")
        if role in table.rows.columns
    }
    if "size" in table.rows.columns:
        size = read_numbers(table, "size")
        values["size"] = size.set(size < 0, None)
    if "rating" in table.rows.columns:
        values["rating"] = read_numbers(table, "rating")
    rows, read_statistics = table.select_valid_rows(values, optional_roles=["size", "user", "rating"])
    return RequestLog(rows.sort("time", maintain_order=True), calendar, read_statistics, table.headers)
