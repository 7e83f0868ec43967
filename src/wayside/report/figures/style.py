"""The Matplotlib style shared by all figures, and their rendering to bytes."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

FOREGROUND_COLOR, MUTED_COLOR = "#1f2933", "#66727e"
# Okabe and Ito's colours, then Tol's, distinguishable with the common types of colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933", "#882255")

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # A label with dollar signs stays text.
    "text.usetex": False,
    "text.color": FOREGROUND_COLOR,
    "axes.labelcolor": FOREGROUND_COLOR,
    "axes.edgecolor": MUTED_COLOR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "xtick.color": MUTED_COLOR,
    "xtick.labelcolor": FOREGROUND_COLOR,
    "ytick.color": MUTED_COLOR,
    "ytick.labelcolor": FOREGROUND_COLOR,
    "grid.color": "#e4e8ec",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "wayside",
    "figure.constrained_layout.use": True,
}


@contextmanager
def use_figure_style() -> Iterator[None]:
    """Apply Wayside's Matplotlib settings, and suppress missing-glyph warnings, within the `with` block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def add_side_legend(axes: Axes, handles: list[Any], labels: list[str]) -> None:
    """Add a legend to the right of `axes`."""
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0)


def render_figure(figure: Figure, file_format: str) -> bytes:
    """Return `figure` encoded as "png", "svg" or "pdf", without a timestamp so that it is reproducible."""
    metadata = (
        {"Date": None, "Creator": None}
        if file_format == "svg"
        else {"CreationDate": None}
        if file_format == "pdf"
        else {}
    )
    figure.savefig(buffer := io.BytesIO(), format=file_format, dpi=170, metadata=metadata)
    return buffer.getvalue()
