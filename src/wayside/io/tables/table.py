"""Read delimited text, workbooks and Parquet files into tables whose columns are named by role."""

import csv
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from wayside.core.errors import InputError
from wayside.io.read_statistics import ReadStatistics
from wayside.io.sources import check_row_count, iterate_files
from wayside.io.tables.columns import COORDINATE_ROLES, ColumnSpec, TableSchema
from wayside.io.tables.csv_scanner import scan_regular_csv
from wayside.io.tables.dialect import (
    Dialect,
    TableBody,
    detect_header_dialect,
    detect_headerless_dialect,
    read_first_lines,
)
from wayside.io.tables.parquet import load_parquet, read_parquet_body

_MAX_MALFORMED_FRACTION = 0.05
_NODE_ROLES, _NULL_TEXT_PATTERN = ("vehicle", "a", "b"), r"(?i)^(null|nan|none|n/a|\\N|#[A-Z/0]+[!?]?)$"
_PADDING = ' \t"\u00a0'


class EmptyTableError(InputError):
    """The input has no data rows."""


def has_too_many_malformed(malformed_count: int, row_count: int) -> bool:
    """Return whether `malformed_count` exceeds both 3 and 5% of `row_count`."""
    return malformed_count > max(3, _MAX_MALFORMED_FRACTION * row_count)


class RowOrigin(NamedTuple):
    """The file and line number at which a contiguous range of table rows starts."""

    first_row: int
    file: str
    first_line: int
    unit: str = "line"


@dataclass(frozen=True)
class ParsedTable:
    """A table with one column per role, and the origin of each row. Columns are text unless already parsed.

    `rows` also has `_row`, the row's index before blank rows were removed, and `_overlong`, which flags a row
    with more fields than the header. `headers` maps each role to its header in the file.
    """

    rows: pl.DataFrame
    origins: list[RowOrigin]
    headers: dict[str, str]

    def make_row_error(self, row: int, message: str, hint: str) -> InputError:
        """Return an `InputError` located at the file and line of the row with index `row`."""
        row = self.rows["_row"][row]
        origin = self.origins[bisect_right(self.origins, row, key=lambda origin: origin.first_row) - 1]
        return InputError(
            message, hint, origin.file, f"{origin.unit} {origin.first_line + row - origin.first_row}"
        )

    @property
    def file_names(self) -> list[str]:
        """The name of each source file, in order."""
        return [origin.file for origin in self.origins]

    def add_per_file_column(self, role: str, values: Sequence[str] | None) -> "ParsedTable":
        """Return a copy with a column `role` that has one of `values` per file, or `self` if `values` is
        None.
        """
        if values is None:
            return self
        file_indices = (
            pl.Series([origin.first_row for origin in self.origins]).search_sorted(self.rows["_row"], "right")
            - 1
        )
        rows = self.rows.with_columns(pl.Series(role, values).gather(file_indices))
        return ParsedTable(rows, self.origins, self.headers | {role: "the file's name"})

    def read_identifiers(self, role: str) -> pl.Series:
        """Return the column `role` as NFKC-normalized identifiers. Node names such as "null" become null.

        Invalid UTF-8 raises an `InputError`, because replacement characters could merge distinct identifiers.
        """
        column = self.rows[role]
        distinct_values = column.unique().cast(pl.String)
        if role in _NODE_ROLES and len(
            null_texts := distinct_values.filter(distinct_values.str.contains(_NULL_TEXT_PATTERN))
        ):
            column = column.cast(pl.String).replace(null_texts, None)
        if (distinct_values.str.len_bytes() == distinct_values.str.len_chars()).all():
            return column
        column = column.cast(pl.String)
        if (has_invalid_bytes := column.str.contains("\ufffd", literal=True)).any():
            raise self.make_row_error(
                has_invalid_bytes.arg_true()[0], f"the {role} is not UTF-8 text", "Save the file as UTF-8"
            )
        return column.str.normalize("NFKC")  # Accented letters and spaces have several encodings.

    def select_valid_rows(
        self, values: Mapping[str, pl.Series], optional_roles: Sequence[str] = ()
    ) -> tuple[pl.DataFrame, ReadStatistics]:
        """Return the complete, well-formed rows of the parsed columns `values`, and the read statistics.

        Other rows are dropped and counted. Raise an `InputError` if too many are malformed or none remains.
        Columns in `optional_roles` may be empty.
        """
        required_roles = [role for role in values if role not in optional_roles]
        is_incomplete = self.rows.select(
            pl.any_horizontal(pl.col(list(set(map(self._get_source_column, required_roles)))).is_null())
        ).to_series()
        is_unparsed_by_role = {
            role: values[role].is_null() & self.rows[self._get_source_column(role)].is_not_null()
            for role in values
            if self._get_source_column(role) in self.rows
        }
        is_malformed = (
            pl.DataFrame(is_unparsed_by_role).select(pl.any_horizontal(pl.all())).to_series()
            | self.rows["_overlong"]
        )
        malformed_count = int(is_malformed.sum())
        if has_too_many_malformed(malformed_count, len(is_malformed)) or (
            malformed_count and (is_malformed | is_incomplete).all()
        ):
            row = is_malformed.arg_true()[0]
            role = next((role for role in is_unparsed_by_role if is_unparsed_by_role[role][row]), None)
            detail = (
                f'"{self.get_cell_text(role, row)[:60]}" is not a {role}'
                if role
                else "the row has too many fields"
            )
            message = (
                f"{malformed_count:,} of {len(is_malformed):,} rows cannot be read; in the first, {detail}"
            )
            raise self.make_row_error(
                row, message, "Correct the rows, or map roles to columns with `columns`"
            )
        if (is_malformed | is_incomplete).all():
            raise self.make_row_error(
                0, f"every row lacks one of: {', '.join(required_roles)}", "Provide values in these columns"
            )
        read_statistics = ReadStatistics(
            len(is_malformed),
            {"unreadable": malformed_count, "incomplete": int((is_incomplete & ~is_malformed).sum())},
        )
        rows = pl.DataFrame(dict(values))
        return rows.filter(
            ~(is_malformed | is_incomplete)
        ) if read_statistics.rows_kept < rows.height else rows, read_statistics

    def get_cell_text(self, role: str, row: int) -> str:
        """Return the source cell for `role` in row `row` as text, or "" if it is empty."""
        value = self.rows[self._get_source_column(role)][row]
        return "" if value is None else str(value)

    def _get_source_column(self, role: str) -> str:
        """Return the column that `role` is parsed from. Both coordinates may come from one column."""
        point_columns = [name for name in ("point", "latlon") if name in self.rows]
        return point_columns[0] if point_columns and role in COORDINATE_ROLES else role


def read_table(
    path: Path,
    schema: TableSchema,
    columns: ColumnSpec | None = None,
    file_name: str = "",
    title_line_count: int = 0,
) -> ParsedTable:
    """Read every file at `path` into one table, skipping blank rows and the lines above the header.

    `file_name` selects files by normalized name. The first `title_line_count` lines of a text file are
    ignored.
    """
    bodies, origins, headers, row_count = [], [], dict[str, str](), 0
    for body in _iterate_bodies(path, schema, columns, file_name, title_line_count):
        dialect = body.dialect
        origins.append(
            RowOrigin(
                row_count, body.file, dialect.skipped_line_count + 1, "line" if dialect.separator else "row"
            )
        )
        headers |= {role: dialect.headers[index].strip() for role, index in dialect.column_indices.items()}
        check_row_count(row_count := row_count + body.line_count, path)
        bodies.append(body)
    rows = _parse_bodies(bodies, path) if bodies else pl.DataFrame()
    if rows.is_empty():
        raise EmptyTableError(
            "the input has no rows of data", f"Provide a file that contains {schema.kind}", path
        )
    return ParsedTable(rows, origins, headers)


def _parse_bodies(bodies: Sequence[TableBody], path: Path) -> pl.DataFrame:
    is_trace = "time" in bodies[0].dialect.column_indices and any(
        role in bodies[0].dialect.column_indices for role in COORDINATE_ROLES
    )
    if is_trace and all(body.dialect.separator for body in bodies):
        rows = scan_regular_csv(bodies, COORDINATE_ROLES)
        if rows is not None:
            return rows.with_columns(
                (cs.categorical() - cs.by_name("vehicle", "line", require_all=False)).cast(pl.String)
            ).with_row_index("_row")
    # Consecutive files of one format are parsed as one buffer, which is much faster for many small files.
    groups = [list(group) for _, group in groupby(bodies, TableBody.get_format_key)]
    parts = [
        _parse_text_bodies(group, path) if group[0].dialect.separator else load_parquet(group)
        for group in groups
    ]
    return _remove_blanks(pl.concat(parts, how="diagonal_relaxed").with_row_index("_row"))


def _iterate_bodies(
    path: Path, schema: TableSchema, columns: ColumnSpec | None, file_name: str, title_line_count: int
) -> Iterator[TableBody]:
    try:
        positional_headers, header_overrides = schema.parse_column_spec(columns)
    except InputError as error:
        raise error.with_location(path) from None
    for file in iterate_files(path, file_name=file_name):
        if file.is_parquet:
            yield read_parquet_body(file, schema, positional_headers, header_overrides)
            continue
        lines = [""] * title_line_count + read_first_lines(file)[title_line_count:]
        if not any(lines):
            continue
        dialect = (
            detect_headerless_dialect(file, lines, schema, positional_headers)
            if positional_headers
            else detect_header_dialect(file, lines, schema, header_overrides)
        )
        yield TableBody.from_file(file, dialect)


def _parse_text_bodies(bodies: Sequence[TableBody], path: Path) -> pl.DataFrame:
    """Parse text bodies that share one format.

    A quoted field may span lines. If it absorbs lines that look like rows, its quotation mark is taken to be
    unmatched, and the text is parsed again with the quotes normalized line by line.
    """
    dialect, text = bodies[0].dialect, b"".join(body.content.data for body in bodies)
    with suppress(pl.exceptions.PolarsError):
        rows = _parse_csv(text, dialect)
        if rows.height >= sum(body.line_count for body in bodies):
            return rows
        separator, min_separator_count = dialect.separator.encode(), len(dialect.headers) - 1
        if sum(line.count(separator) >= min_separator_count for line in text.split(b"\n")) <= rows.height:
            return rows
    try:
        return _parse_csv(
            b"\n".join(
                _normalize_quotes(line, dialect.separator) if b'"' in line else line
                for line in text.split(b"\n")
            ),
            dialect,
        )
    except (pl.exceptions.PolarsError, csv.Error):
        file = bodies[0].file if len(bodies) == 1 else path
        raise InputError(
            "the input cannot be read as a table", "Check for an unterminated quotation mark", file
        ) from None


def _normalize_quotes(line: bytes, separator: str) -> bytes:
    """Return `line` with every field quoted and all other quotation marks removed."""
    cells = next(csv.reader([line.decode("utf-8", "replace")], delimiter=separator, skipinitialspace=True))
    return separator.join('"' + cell.replace('"', "") + '"' for cell in cells).encode()


def _parse_csv(text: bytes, dialect: Dialect) -> pl.DataFrame:
    # One column more than the header has, to detect rows with too many fields.
    roles = {index: role for role, index in dialect.column_indices.items()} | {
        len(dialect.headers): "_overlong"
    }
    rows = pl.scan_csv(
        text,
        has_header=False,
        separator=dialect.separator,
        schema={roles.get(index, f"_{index}"): pl.String for index in range(len(dialect.headers) + 1)},
        encoding="utf8-lossy",
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
    )
    return rows.select(roles.values()).collect()


def _remove_blanks(rows: pl.DataFrame) -> pl.DataFrame:
    """Strip padding, convert empty cells to null, drop blank rows, and convert `_overlong` to a flag."""
    text = pl.col(pl.String)
    rows = rows.with_columns(text.str.strip_chars(_PADDING))
    rows = rows.with_columns(pl.when(text != "").then(text))
    has_value = rows.select(pl.any_horizontal(pl.exclude("_row", "_overlong").is_not_null())).to_series()
    return (rows if has_value.all() else rows.filter(has_value)).with_columns(
        pl.col("_overlong").is_not_null()
    )
