"""Parse numbers with locale-specific decimal and thousands separators."""

import polars as pl

from wayside.io.tables.table import ParsedTable

_COMMA_GROUPED_PATTERN = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_DOT_GROUPED_PATTERN = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"


def read_numbers(table: ParsedTable, role: str) -> pl.Series:
    """Return the column `role` as floats, with null for each value that is not a finite number."""
    text = table.rows[role]
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count() or (
        role == "size" and text.str.contains(_DOT_GROUPED_PATTERN).any()
    ):
        numbers = _normalize_separators(table, role).cast(pl.Float64, strict=False)
    return (numbers if (is_finite := numbers.is_finite()).all() else numbers.set(~is_finite, None)).alias(
        role
    )


def _normalize_separators(table: ParsedTable, role: str) -> pl.Series:
    """Return the column `role` as text with decimal points and without thousands separators."""
    # Fast path for decimal commas without grouping: two passes, against ten for the general case.
    text = table.rows[role]
    if text.head(1000).str.contains(r",(\d\d?|\d{4,})$").any() and text.str.contains(r"^-?\d+(,\d+)?$").all():
        return text.str.replace(",", ".", literal=True)
    replacements = {"\u2212": "-", "\u00a0": "", "\u202f": "", "\u2019": "", "'": "", "°": ""}
    text = text.str.replace_many(replacements).str.normalize("NFKC")
    text = text.str.replace_all(r"(\d) (\d{3})", "$1$2")
    is_comma_grouped = text.str.contains(_COMMA_GROUPED_PATTERN)
    has_decimal_comma = text.str.contains(r"^[-+]?[\d.]*,\d+([eE][-+]?\d+)?$") & ~is_comma_grouped
    has_decimal_point = text.str.contains(r"^[-+]?[\d,]*\.\d+$") & ~text.str.contains(_DOT_GROUPED_PATTERN)
    if role.endswith(("lon", "lat")):  # Degrees are below 1000, so they have no thousands separator.
        return text.str.replace(",", ".", literal=True)
    # Dots are thousands separators in a size, which is an integer, and in a number with two or more dots.
    is_dot_grouped = text.str.contains(_DOT_GROUPED_PATTERN) & (
        text.str.contains(r"\..*\.") | (role == "size")
    )
    if (has_decimal_comma | is_dot_grouped).sum() > has_decimal_point.sum():
        ungrouped = text.zip_with(
            ~text.str.contains(_DOT_GROUPED_PATTERN), text.str.replace_all(".", "", literal=True)
        )
        return ungrouped.str.replace(",", ".", literal=True)
    if is_comma_grouped.any() and not (
        has_decimal_point.any() or text.str.contains(",.*,").any() or role == "size"
    ):
        row = is_comma_grouped.arg_true()[0]
        message = f'the comma in the {role} "{text[row]}" may mark decimals or thousands'
        raise table.make_row_error(
            row, message, "Save the numbers with a decimal point and no thousands separator"
        )
    return text.zip_with(~is_comma_grouped, text.str.replace_all(",", "", literal=True))
