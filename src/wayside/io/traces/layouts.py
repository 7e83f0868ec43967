"""Column layouts of published data sets whose files have no header."""

import re
from dataclasses import dataclass
from pathlib import Path

from wayside.io.sources import read_file_head
from wayside.io.tables.dialect import read_first_lines
from wayside.io.tables.times import DateOrder


@dataclass(frozen=True)
class TraceLayout:
    """The columns and time conventions of one published data set."""

    summary: str
    columns: str
    row_pattern: str
    """A regular expression that matches the start of a row."""
    date_order: DateOrder | None = None
    timezone: str | None = None
    file_prefix: str = ""
    """The text that precedes the vehicle name in a file name."""


TRACE_LAYOUTS = {
    "rio": TraceLayout(
        "Rio de Janeiro buses (CRAWDAD coppe-ufrj/RioBuses)",
        "date,time,vehicle,line,lat,lon,speed",
        r"\d\d-\d\d-\d{4},[\d:]+,\w+,[^,]*,-2[23]\.\d+,-4[234]\.",
        date_order="mdy",
    ),
    "tdrive": TraceLayout(
        "Beijing taxis (Microsoft T-Drive)", "vehicle,time,lon,lat", r"\d+,2008-[\d: -]+,11\d\.\d+,[34]\d\."
    ),
    "cabspotting": TraceLayout(
        "San Francisco cabs, a file for each (CRAWDAD epfl/mobility)",
        "lat,lon,occupied,time",
        r"3[78]\.\d+ -12[12]\.\d+ [01] 12\d{8}",
        timezone="America/Los_Angeles",
        file_prefix="new_",
    ),
    "rome": TraceLayout(
        "Rome taxis (CRAWDAD roma/taxi)", "vehicle,time,latlon", r"\d+;2014-[^;]+;POINT ?\(4[12]\.\d+ 1[23]\."
    ),
}


def detect_layout(path: Path) -> str | None:
    """Return the name of the first layout that matches one of the file's first lines, or None."""
    lines = read_first_lines(read_file_head(path))
    return next(
        (
            name
            for name, layout in TRACE_LAYOUTS.items()
            if any(re.match(layout.row_pattern, line) for line in lines)
        ),
        None,
    )
