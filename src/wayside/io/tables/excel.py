"""Convert workbooks to text, so that their title lines and empty rows are handled as in a CSV file."""

import io
import zipfile
from functools import lru_cache

import polars as pl

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def compute_unpacked_size(data: bytes) -> int:
    """Return the uncompressed size of a workbook in bytes, or `len(data)` if it is not a zip archive."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return len(data)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return sum(entry.file_size for entry in archive.infolist())


@lru_cache(1)  # Format detection reads the head of a file several times before it is parsed.
def read_sheets(data: bytes) -> dict[str, bytes]:
    """Return, by name, the largest sheet and the sheets with as many columns, as tab-separated text.

    Other sheets are assumed to contain notes.
    """
    import fastexcel

    try:
        workbook = fastexcel.read_excel(data)
        sheets = {
            name: workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in workbook.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise OSError(str(error)) from None
    column_count = max(sheets.values(), key=lambda sheet: sheet.height * sheet.width).width
    # A cell that has only a time of day is read with the spreadsheet's epoch as its date.
    cells = pl.all().str.replace(r"^1899-12-3[01] ", "").str.replace_all(r"[\r\n]", " ")
    return {
        name: sheet.select(cells).write_csv(include_header=False, separator="\t").encode()
        for name, sheet in sheets.items()
        if sheet.width == column_count
    }
