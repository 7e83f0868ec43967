"""Detect the header line and field separator of a text table from the columns that its schema requires."""

import codecs
import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wayside.core.arrays import Array
from wayside.core.errors import InputError
from wayside.io.sources import HEAD_BYTES, UnpackedFile, read_file_head
from wayside.io.tables.columns import ColumnSpec, MissingColumnError, TableSchema, normalize_header

_SEPARATORS = "\t;|, "  # In order of priority. A comma ranks low: it may be a decimal comma.
_MAX_TITLE_LINES = 50


@dataclass(frozen=True)
class Dialect:
    """A file's field separator, number of lines before the data, headers, and column index per role."""

    separator: str
    skipped_line_count: int
    headers: Sequence[str]
    column_indices: Mapping[str, int]


@dataclass(frozen=True)
class TableBody:
    """The bytes of one file below its header.

    For Parquet, `content` is the whole file and the separator is "".
    """

    file: str
    dialect: Dialect
    content: Array
    line_count: int

    @classmethod
    def from_file(cls, file: UnpackedFile, dialect: Dialect) -> "TableBody":
        """Return the body of `file`, without trailing blank lines.

        Repeated separator spaces are collapsed.
        """
        file_bytes, start = normalize_text(file), 0
        if dialect.separator == " " and (
            b"  " in file_bytes or b"\n " in file_bytes or file_bytes.startswith(b" ")
        ):
            file_bytes = re.sub(rb"(?m)^ +| +(?= )", b"", file_bytes)
        for _ in range(dialect.skipped_line_count):
            start = file_bytes.index(b"\n", start) + 1
        content = np.frombuffer(file_bytes, np.uint8)[
            start : len(file_bytes) - _count_trailing_blank_lines(file_bytes)
        ]
        chunks = np.array_split(content, len(content) // HEAD_BYTES + 1)
        return cls(
            file.name, dialect, content, sum(int(np.count_nonzero(chunk == ord("\n"))) for chunk in chunks)
        )

    def get_format_key(self) -> object:
        """Return a key that is equal for bodies that can be concatenated and parsed together."""
        return self.dialect.separator, len(self.dialect.headers), self.dialect.column_indices


def _count_trailing_blank_lines(text: bytes) -> int:
    return len(text[-100:]) - len(text[-100:].rstrip(b"\n")) - 1


def normalize_text(file: UnpackedFile) -> bytes:
    """Return the file's bytes without a byte order mark, with every line terminated by one line feed.

    MovieLens 1M's `::` separator becomes a tab. A NUL in the first 256 bytes raises an `InputError`.
    """
    if b"\0" in file.data[:256]:
        raise InputError("the file is not UTF-8 text", "Save it as a CSV file in UTF-8", file.name)
    text = file.data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if re.search(rb"(?m)^\d+::\d+::", text[:256]):  # MovieLens 1M's separator.
        text = text.replace(b"::", b"\t")
    return text if text.endswith(b"\n") else text + b"\n"


def read_first_lines(file: UnpackedFile) -> list[str]:
    """Return up to `_MAX_TITLE_LINES` lines from the start of `file`, decoded and stripped of spaces."""
    lines = normalize_text(UnpackedFile(file.name, file.data[:HEAD_BYTES])).split(b"\n", _MAX_TITLE_LINES)
    return [line.decode("utf-8", "replace").strip(" ") for line in lines[:_MAX_TITLE_LINES]]


def has_columns(path: Path, schema: TableSchema, columns: ColumnSpec | None = None) -> bool:
    """Return whether the header and `columns` together provide all the roles that `schema` requires."""
    try:
        positional_headers, header_overrides = schema.parse_column_spec(columns)
    except InputError:
        return False
    candidate_headers = (
        cells for _, _, cells in _iterate_line_splits(read_first_lines(read_file_head(path)))
    )
    return bool(positional_headers) or any(
        not schema.find_missing_roles(
            schema.locate_columns(cells, header_overrides) | dict.fromkeys(header_overrides, 0)
        )
        for cells in candidate_headers
    )


def _iterate_line_splits(lines: Sequence[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Yield the line index, separator and cells for each candidate separator of each line."""
    for line_index, line in enumerate(lines):
        for separator in _SEPARATORS:
            if separator in line or (separator == "," and line.isidentifier()):
                yield (
                    line_index,
                    separator,
                    next(csv.reader([line], delimiter=separator, skipinitialspace=True)),
                )


def detect_header_dialect(
    file: UnpackedFile, lines: Sequence[str], schema: TableSchema, header_overrides: Mapping[str, str]
) -> Dialect:
    """Return the dialect of the first line and separator that provide all the required columns.

    Raise a `MissingColumnError` that describes the closest header if there is none.
    """
    closest_dialect, closest_missing = Dialect(",", 0, [], {}), list[str]()
    for line_index, separator, cells in _iterate_line_splits(lines):
        dialect = Dialect(separator, line_index + 1, cells, schema.locate_columns(cells, header_overrides))
        missing = [
            f'"{name}"' for role, name in header_overrides.items() if role not in dialect.column_indices
        ]
        missing = missing or schema.find_missing_roles(dialect.column_indices)
        if not missing:
            _reject_duplicate_headers(file, dialect)
            return dialect
        if len(dialect.column_indices) > len(closest_dialect.column_indices):
            closest_dialect, closest_missing = dialect, missing
    if closest_missing:
        role = next(iter(schema.find_missing_roles(closest_dialect.column_indices)), "time")
        raise MissingColumnError(
            f"the header ({', '.join(closest_dialect.headers)[:200]}) "
            f"has no {' and no '.join(closest_missing)} column",
            f'Map roles to headers with `columns`, such as "{role}=its_header"',
            file.name,
            f"line {closest_dialect.skipped_line_count}",
        )
    raise MissingColumnError(
        f'no header names the columns of {schema.kind}; the file begins "{next(filter(None, lines))[:80]}"',
        f'Name its columns in order with `columns`, such as "{",".join(schema.required_role_sets[0])}"'
        + (
            ", or give its `layout`" if "lat" in schema.role_headers and "time" in schema.role_headers else ""
        ),
        file.name,
    )


def _reject_duplicate_headers(file: UnpackedFile, dialect: Dialect) -> None:
    names = [normalize_header(header) for header in dialect.headers]
    for index in dialect.column_indices.values():
        if names.count(names[index]) > 1:
            message = f'two columns are both headed "{dialect.headers[index]}"'
            raise InputError(message, "Rename one of them", file.name, f"line {dialect.skipped_line_count}")


def detect_headerless_dialect(
    file: UnpackedFile, lines: Sequence[str], schema: TableSchema, positional_headers: Sequence[str]
) -> Dialect:
    """Return the dialect of a file whose columns are named, in order, by `positional_headers`.

    The data start at the first line with enough fields and a digit in each numeric column.
    """
    column_indices = schema.locate_columns(positional_headers, {})
    numeric_indices = [index for role, index in column_indices.items() if role in schema.numeric_roles]
    for line_index, separator, cells in _iterate_line_splits(lines):
        if len(cells) > max(column_indices.values()) and all(
            re.search(r"\d", cells[index]) for index in numeric_indices
        ):
            return Dialect(
                separator,
                line_index,
                [*positional_headers, *cells[len(positional_headers) :]],
                column_indices,
            )
    raise InputError(
        f"the rows do not fit the columns {','.join(positional_headers)}; "
        f'the file begins "{next(filter(None, lines))[:80]}"',
        "Check `layout` or `columns`",
        file.name,
    )
