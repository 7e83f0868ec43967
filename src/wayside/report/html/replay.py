"""The data with which the page's script animates vehicles over the map."""

import base64
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wayside.experiment.analysis.results import StoredResults

_QUANTIZATION_STEPS = 65535


def build_replay_data(results: StoredResults, figure: Figure) -> dict[str, Any]:
    """Return the replay's frames, sites and radio ranges as JSON-serializable values.

    Positions are quantized to 16-bit steps from the lower left corner of the map's axes, and ranges are in
    the same steps. Times are in seconds. `figure` must have been laid out.
    """
    axes, world = figure.axes[0], results.manifest["world"]
    lower_corner, upper_corner = 1000 * np.array([axes.get_xlim(), axes.get_ylim()]).T
    step_metres, rows = (
        float(np.max(upper_corner - lower_corner)) / _QUANTIZATION_STEPS,
        results.tables["world_replay"],
    )
    positions = rows["x", "y"].to_numpy()
    is_visible = ((positions >= lower_corner) & (positions <= upper_corner)).all(axis=1)
    times, counts = np.unique(rows["time_s"].to_numpy()[is_visible], return_counts=True)
    return {
        "frame": [float(fraction) for fraction in axes.get_position().bounds],
        "size": ((upper_corner - lower_corner) / step_metres).tolist(),
        "times": times.round().tolist(),
        "counts": counts.tolist(),
        "positions": base64.b64encode(
            ((positions[is_visible] - lower_corner) / step_metres).round().astype("<u2").tobytes()
        ).decode(),
        "sites": ((results.tables["world_sites"]["x", "y"].to_numpy() - lower_corner) / step_metres)
        .round()
        .tolist(),
        "range": world["range_m"] / step_metres,
        "siteRange": world["site_range_m"] / step_metres,
        "clock": world["start_of_day_s"],
    }
