"""LaTeX export of report tables. The output requires the package booktabs."""

from wayside.report.tables import ReportTable, TableCell

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "}
    | {"±": r"$\pm$", "−": "$-$", "–": "--", "µ": r"$\mu$", "ε": r"$\varepsilon$", '"': "''"}
)


def _format_row(cells: list[TableCell]) -> str:
    return " & ".join(f"{cell.text} {cell.margin}".strip().translate(_ESCAPES) for cell in cells) + r" \\"


def format_latex_table(table: ReportTable) -> str:
    """Return `table` as a LaTeX `table` environment, with special characters escaped."""
    column_alignments = "l" * table.label_column_count + "r" * (len(table.headers) - table.label_column_count)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{table.caption.translate(_ESCAPES)}}}",
        rf"\label{{tab:{table.name}}}",
        rf"\begin{{tabular}}{{{column_alignments}}}",
        r"\toprule",
        _format_row([TableCell(header) for header in table.headers]),
        r"\midrule",
        *map(_format_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
