"""The map of tracks and sites."""

from typing import Any, BinaryIO

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch, PathPatch
from matplotlib.path import Path

from wayside.report.figures.style import MUTED_COLOR, render_figure, use_figure_style
from wayside.world.map_tables import MIN_VEHICLES_PER_CELL

_TRACK_COLOR, _SITE_COLOR = "#23577e", "#d55e00"
_DENSITY_CLASSES = {
    "Light traffic": (0.0, "#dde9f3"),
    "Moderate traffic": (0.5, "#a6c6e0"),
    "Heavy traffic": (0.9, "#5f9acb"),
}
"""The quantile of the cells' vehicle time at which each class starts, and its colour."""
_METRES_PER_KM = 1000.0
_FIGURE_WIDTH_INCHES = 9.6
_OUTLIER_QUANTILE = 0.002


def save_map(
    tables: dict[str, pl.DataFrame], world: dict[str, Any], file: BinaryIO, file_format: str
) -> None:
    """Draw the map and write it to `file` in `file_format`: "png", "svg" or "pdf"."""
    with use_figure_style():
        file.write(render_figure(create_map_figure(tables, world), file_format))


def describe_density(tables: dict[str, pl.DataFrame]) -> str:
    """Return the caption of a map that shows traffic density instead of tracks; else an empty string."""
    if "world_density" not in tables:
        return ""
    return (
        f"Shading is vehicle time, in cells that at least {MIN_VEHICLES_PER_CELL} vehicles visit. "
        "Moderate is the busier half of those cells, and heavy the busiest tenth."
    )


def create_map_figure(tables: dict[str, pl.DataFrame], world: dict[str, Any]) -> Figure:
    """Draw the tracks or traffic density, sites and wires in `tables`, with axes in km.

    `tables` holds the `world_*` tables, in metres. `world` supplies `site_range_m` and `centre`.
    """
    tracks = tables.get("world_tracks", pl.DataFrame(schema=dict.fromkeys(("piece", "x", "y"), float)))
    points, sites = (table["x", "y"].to_numpy() / _METRES_PER_KM for table in (tracks, tables["world_sites"]))
    density = tables.get(
        "world_density", pl.DataFrame(schema=dict.fromkeys(("x", "y", "side_m", "share"), float))
    )
    corners, site_range_km = (
        density["x", "y"].to_numpy() / _METRES_PER_KM,
        world["site_range_m"] / _METRES_PER_KM,
    )
    # Exclude outlying track points from the axis limits, which they would otherwise dominate.
    visible_points = np.concatenate(
        [
            np.quantile(points, [_OUTLIER_QUANTILE, 1 - _OUTLIER_QUANTILE], axis=0)
            if len(points)
            else points,
            corners,
            corners + density["side_m"].to_numpy()[:, None] / _METRES_PER_KM,
            sites - site_range_km,
            sites + site_range_km,
        ]
    )
    lower_corner, upper_corner = visible_points.min(axis=0), visible_points.max(axis=0)
    margin = max(0.04 * float(np.max(upper_corner - lower_corner)), 0.05)
    lower_corner, upper_corner = lower_corner - margin, upper_corner + margin
    width, height = upper_corner - lower_corner
    figure = Figure(
        figsize=(_FIGURE_WIDTH_INCHES, float(np.clip(_FIGURE_WIDTH_INCHES * height / width + 0.6, 2.2, 6.6)))
    )
    axes = figure.add_subplot()
    polylines = np.split(points, np.flatnonzero(np.diff(tracks["piece"].to_numpy())) + 1)
    alpha = float(np.clip(30 / np.sqrt(len(points) + 1), 0.08, 0.9))
    axes.add_collection(
        LineCollection(polylines, colors=_TRACK_COLOR, linewidths=0.6, alpha=alpha, rasterized=True)
    )
    if stationary_points := [
        polyline[0] for polyline in polylines if len(polyline) and np.ptp(polyline, axis=0).max() == 0
    ]:
        x, y = np.unique(stationary_points, axis=0).T
        axes.scatter(x, y, s=5, color=_TRACK_COLOR, linewidths=0, rasterized=True)
    track_entries = {"Vehicle tracks": Line2D([], [], color=_TRACK_COLOR, linewidth=1)} if len(points) else {}
    other_entries: dict[str, Line2D | Patch] = {**_draw_density(axes, density)}
    if len(sites):
        wires = list(sites[tables["world_wires"].to_numpy()])
        axes.add_collection(LineCollection(wires, colors=MUTED_COLOR, linewidths=0.8, linestyles=":"))
        circles = [Circle((x, y), site_range_km) for x, y in sites]
        axes.add_collection(
            PatchCollection(circles, facecolor=f"{_SITE_COLOR}30", edgecolor=_SITE_COLOR, linewidth=0.7)
        )
        axes.scatter(sites[:, 0], sites[:, 1], s=9, marker="^", color=_SITE_COLOR, zorder=3)
        other_entries["Sites and their range"] = Patch(facecolor=f"{_SITE_COLOR}30", edgecolor=_SITE_COLOR)
        if wires:
            other_entries["Wires"] = Line2D([], [], color=MUTED_COLOR, linestyle=":", linewidth=1)
    entries = track_entries | other_entries
    figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=min(len(entries), 5))
    axes.set(
        xlim=(lower_corner[0], upper_corner[0]),
        ylim=(lower_corner[1], upper_corner[1]),
        aspect="equal",
        xlabel="x (km)",
        ylabel="y (km)",
    )
    if centre := world["centre"]:
        axes.set(
            xlabel=f"km east of longitude {centre[0]:.3f}°", ylabel=f"km north of latitude {centre[1]:.3f}°"
        )
    return figure


def _draw_density(axes: Axes, density: pl.DataFrame) -> dict[str, Patch]:
    """Fill the cells of `world_density` by class, and return the legend's entries."""
    entries = {}
    for name, (quantile, color) in _DENSITY_CLASSES.items() if density.height else ():
        cells = density.filter(pl.col("share") >= pl.col("share").quantile(quantile))
        unit_square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        squares = cells["x", "y"].to_numpy()[:, None] + unit_square * cells["side_m"][0]
        axes.add_artist(
            PathPatch(Path.make_compound_path_from_polys(squares / _METRES_PER_KM), color=color, linewidth=0)
        )
        entries[name] = Patch(color=color)
    return entries
