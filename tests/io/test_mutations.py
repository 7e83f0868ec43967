"""Reading any mutation of a valid file either returns a result or raises an `InputError`."""

import re
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import samples
from hypothesis import example, given, settings
from hypothesis import strategies as st
from worlds import build_world

import wayside

FILES_BY_FORMAT = {
    "fcd": {"t.xml": samples.FCD},
    "ns2": {"t.tcl": samples.NS2},
    "external": {"t.txt": samples.EXTERNAL},
    "contacts": {"t.csv": samples.CONTACTS},
    "events": {"t.txt": "0 CONN 1 2 up\n5.5 CONN 1 2 down\n7 C M1 1 2 5k\n9 CONN 2 3 up\n"},
    "gps": {"t.csv": samples.GPS},
    "geojson": {"t.geojson": samples.GEOJSON},
    "requests": {"t.csv": "time,user,item,size\n1,a,x,10\n2,b,y,20\n3,a,x,10\n"},
    "gtfs": samples.GTFS,
    "the one": samples.THE_ONE,
}
# The number of rows kept from each unmutated file; for The ONE's settings, the number of vehicles.
EXPECTED_COUNTS = {
    "fcd": 4,
    "ns2": 3,
    "external": 6,
    "contacts": 3,
    "events": 3,
    "gps": 6,
    "geojson": 2,
    "requests": 3,
    "gtfs": 6,
    "the one": 9,
}
REPLACEMENT_TOKENS = [
    "",
    "0",
    "-1",
    "1e999",
    "nan",
    "99999999999999999999",
    '"',
    "<",
    ",",
    "\n",
    "\0",
    "é",
    "(",
    "[1;2]",
    "1e-300",
    " ",
]
EDITS = st.lists(
    st.tuples(st.integers(0, 10**6), st.sampled_from([*REPLACEMENT_TOKENS, "cut", "swap"])),
    min_size=1,
    max_size=3,
)


def mutate_files(files, edits):
    files = dict(files)
    for selector, edit in edits:
        name = list(files)[selector % len(files)]
        tokens = re.findall(r"[\w.]+|\W", files[name]) or [""]
        token_index = selector // len(files) % len(tokens)
        tokens[token_index] = tokens[selector * 7 % len(tokens)] if edit == "swap" else edit
        files[name] = "".join(tokens[:token_index] if edit == "cut" else tokens)
    return files


def load_directory(format_name, directory):
    path = directory if format_name == "gtfs" else directory / next(iter(FILES_BY_FORMAT[format_name]))
    if format_name == "the one":
        wayside.init(path, directory / "scenario.toml")
        return build_world(
            wayside.load_scenario(directory / "scenario.toml").model_dump(exclude_none=True)
        ).vehicle_count
    summary = wayside.inspect(path)
    if summary["kind"] in ("tracks", "contacts"):
        assert build_world({"mobility": {"path": path}}).duration > 0
    return summary["rows_kept"]


def load_files(format_name, files):
    with tempfile.TemporaryDirectory() as directory:
        for name, text in files.items():
            Path(directory, name).write_text(text, "utf-8")
        return load_directory(format_name, Path(directory))


@pytest.mark.parametrize("format_name", FILES_BY_FORMAT)
def test_unmutated_file_yields_expected_count(format_name):
    assert load_files(format_name, FILES_BY_FORMAT[format_name]) == EXPECTED_COUNTS[format_name]


@pytest.mark.parametrize("format_name", FILES_BY_FORMAT)
@settings(max_examples=100)
@given(edits=EDITS)
@example(edits=[(40512, "\0")])
def test_mutated_file_is_read_or_raises_input_error(format_name, edits):
    with suppress(wayside.InputError):
        assert load_files(format_name, mutate_files(FILES_BY_FORMAT[format_name], edits)) > 0
