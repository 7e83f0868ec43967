"""Read Parquet files into the same role-named columns as text files."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from wayside.io.sources import UnpackedFile, wrap_read_errors
from wayside.io.tables.columns import COORDINATE_ROLES, TableSchema
from wayside.io.tables.dialect import Dialect, TableBody, detect_header_dialect


def read_parquet_body(
    file: UnpackedFile,
    schema: TableSchema,
    positional_headers: Sequence[str],
    header_overrides: Mapping[str, str],
) -> TableBody:
    """Return the body of a Parquet file, with its columns mapped to roles and its rows counted."""
    with wrap_read_errors(file.name):
        rows = pl.scan_parquet(file.data)
        headers, row_count = rows.collect_schema().names(), rows.select(pl.len()).collect().item()
    dialect = detect_header_dialect(
        file, ["\t".join(positional_headers[: len(headers)] or headers)], schema, header_overrides
    )
    return TableBody(
        file.name,
        Dialect("", 0, headers, dialect.column_indices),
        np.frombuffer(file.data, np.uint8),
        row_count,
    )


def load_parquet(bodies: Sequence[TableBody]) -> pl.DataFrame:
    """Load the mapped columns of Parquet `bodies` into one data frame, named by role."""
    parts = []
    for body in bodies:
        with wrap_read_errors(body.file):
            header_by_role = {
                role: body.dialect.headers[index] for role, index in body.dialect.column_indices.items()
            }
            rows = pl.read_parquet(body.content.tobytes(), columns=list(header_by_role.values()))
            parts.append(
                pl.DataFrame(
                    {role: _convert_column(role, rows[name]) for role, name in header_by_role.items()}
                )
            )
    return pl.concat(parts, how="vertical_relaxed").with_columns(_overlong=pl.lit(None, pl.String))


def _convert_column(role: str, column: pl.Series) -> pl.Series:
    """Cast `column` to text, except numeric coordinates (to Float64) and a datetime `time` (unchanged)."""
    if role in COORDINATE_ROLES and column.dtype.is_numeric():
        return column.cast(pl.Float64)
    if role == "point" and column.dtype == pl.Binary:  # GeoParquet's points, in well-known binary.
        axes = (pl.lit(column).bin.slice(offset, 8).bin.reinterpret(dtype=pl.Float64) for offset in (5, 13))
        return pl.select(
            pl.when(column.bin.starts_with(b"\1\1\0\0\0")).then(pl.format("POINT({} {})", *axes))
        ).to_series()
    return column if role == "time" and column.dtype == pl.Datetime else column.cast(pl.String)
