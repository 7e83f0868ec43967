"""Read lines and points in well-known text (WKT), the format of The ONE's maps, routes and POIs."""

import re
from pathlib import Path

import numpy as np

from wayside.core.arrays import FloatArray
from wayside.core.errors import InputError
from wayside.io.sources import iterate_files


def read_wkt_shapes(path: Path, geometry_type: str) -> list[FloatArray]:
    """Return the x and y, shape (points, 2), of each shape of `geometry_type` ("LINESTRING" or "POINT").

    Each part of a MULTI geometry is a separate shape. Other geometry types are ignored.
    """
    shapes = []
    for file in iterate_files(path):
        text = file.data.decode("utf-8-sig", "replace").upper()
        for match in re.finditer(rf"\b(?:MULTI)?{geometry_type}\s*Z?\s*(\((?:[^A-Z]|(?<=\d)E)*)", text):
            parts = re.findall(r"\(([^()]*)\)", match[1])
            try:
                part_arrays = [
                    np.array([point.split()[:2] for point in part.split(",")], np.float64).reshape(-1, 2)
                    for part in parts
                ]
                is_valid = part_arrays and all(
                    np.all(np.abs(points) < 1e8) and len(points) == part.count(",") + 1
                    for points, part in zip(part_arrays, parts, strict=True)
                )
            except ValueError:
                is_valid = False
            if not is_valid:
                line_number = text.count("\n", 0, match.start()) + 1
                raise InputError(
                    f"this {geometry_type} cannot be read",
                    f"Use the format {geometry_type} (0 0, 10 5)",
                    file.name,
                    f"line {line_number}",
                )
            shapes += part_arrays
    if not shapes:
        raise InputError(f"the file has no {geometry_type}", "Provide a file in well-known text (WKT)", path)
    return shapes
