"""GPS logs in other file formats, layouts and time representations."""

import gzip
import struct
from datetime import datetime, time

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from worlds import build_world

from wayside import InputError, inspect
from wayside.io import sources
from wayside.io.settings import create_trace_source
from wayside.io.tables.iso_times import parse_iso_times
from wayside.io.traces.detection import read_trace

CLEAN = pl.DataFrame(
    {
        "vehicle": ["7", "7", "8", "8"],
        "time": [datetime(2024, 3, day, 8, minute) for day, minute in ((15, 0), (16, 1), (15, 0), (16, 1))],
        "lon": [13.4001, 13.4052, 13.4103, 13.4104],
        "lat": [52.5001, 52.5002, 52.5103, 52.5154],
    }
)


def read_fix_values(path, **options):
    fixes = read_trace(create_trace_source(path, **options))
    local_times = fixes.calendar.to_local(fixes.rows["time"].to_numpy())
    return fixes.vehicle_names, local_times.tolist(), fixes.rows["vehicle", "lon", "lat"].rows()


@pytest.fixture
def expected_fixes(write_file):
    return read_fix_values(write_file("clean/clean.csv", CLEAN.write_csv()))


@pytest.mark.parametrize(
    "timestamp",
    [
        pl.col("time"),
        pl.col("time").dt.replace_time_zone("Asia/Tokyo"),
        pl.col("time").dt.epoch("ms"),
        pl.col("time").cast(str),
    ],
)
def test_parquet_matches_csv_for_each_timestamp_type(tmp_path, expected_fixes, timestamp):
    CLEAN.with_columns(timestamp, pl.col("vehicle").cast(int), extra=[[1]] * 4).write_parquet(
        tmp_path / "t.parquet"
    )
    assert read_fix_values(tmp_path / "t.parquet") == expected_fixes
    assert inspect(tmp_path / "t.parquet")["vehicles"] == 2


def test_geoparquet_matches_csv(tmp_path, expected_fixes):
    points = [struct.pack("<BIdd", 1, 1, *position) for position in CLEAN["lon", "lat"].rows()]
    CLEAN.select("vehicle", "time", geometry=pl.Series(points)).write_parquet(tmp_path / "t.parquet")
    assert read_fix_values(tmp_path / "t.parquet") == expected_fixes


def test_workbook_with_title_notes_and_split_timestamps_matches_csv(tmp_path, expected_fixes):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        workbook.add_worksheet("Notes").write(0, 0, "Exported on Friday")
        sheet = workbook.add_worksheet("Fixes")
        sheet.write(0, 0, "Fleet export")
        sheet.write_row(2, 0, ["Bus", "Date", "Time", "Longitude", "Latitude"])
        for row, (vehicle, timestamp, *position) in enumerate(CLEAN.rows(), 4):
            sheet.write_row(row, 0, [int(vehicle), None, None, *position])
            sheet.write(row, 1, timestamp.date(), workbook.add_format({"num_format": "dd/mm/yyyy"}))
            sheet.write(
                row, 2, time(timestamp.hour, timestamp.minute), workbook.add_format({"num_format": "hh:mm"})
            )
    assert read_fix_values(tmp_path / "t.xlsx") == expected_fixes


def test_wkt_points_and_rome_layout_match_csv(write_file, expected_fixes):
    wkt = CLEAN.select("vehicle", "time", geometry=pl.format("POINT ({} {})", "lon", "lat"))
    assert read_fix_values(write_file("wkt.csv", wkt.write_csv())) == expected_fixes
    rome = CLEAN.select("vehicle", pl.format("{}+01", "time"), pl.format("POINT({} {})", "lat", "lon"))
    assert (
        read_fix_values(
            write_file("rome.txt", rome.write_csv(include_header=False, separator=";")), layout="rome"
        )
        == expected_fixes
    )


def test_coordinate_pair_requires_explicit_axis_order(write_file, expected_fixes):
    path = write_file(
        "t.csv", CLEAN.select("vehicle", "time", location=pl.format("({}, {})", "lat", "lon")).write_csv()
    )
    with pytest.raises(InputError, match="latlon=location"):
        inspect(path)
    assert read_fix_values(path, columns="latlon=location") == expected_fixes


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("{0}.csv", [pl.col("time")]),
        ("{0}/{1:%Y-%m-%d}.csv", [pl.col("time").dt.time().cast(str)]),
        ("{1:%Y-%m-%d}/{0}.csv", [pl.col("time").dt.time().cast(str)]),
        ("{0}/{1:%Y/%m/%d}.csv", [pl.col("time")]),
        ("{0}_{1:%d-%m-%Y}.csv", [pl.col("time").dt.time().cast(str)]),
        ("fleet_{1:%Y%m%d}.csv", ["vehicle", pl.col("time").dt.time().cast(str)]),
        ("poll-{1:%Y-%m-%dT%H-%M}.csv", ["vehicle"]),
    ],
)
def test_file_names_supply_vehicle_date_or_timestamp(write_file, tmp_path, expected_fixes, name, columns):
    rows_with_file = CLEAN.with_columns(file=pl.Series([name.format(*row) for row in CLEAN.rows()]))
    for (file,), rows in rows_with_file.group_by("file"):
        write_file(f"many/{file}", rows.select(*columns, "lon", "lat").write_csv())
    assert read_fix_values(tmp_path / "many") == expected_fixes
    assert inspect(tmp_path / "many")["kind"] == "tracks"


def test_daily_files_with_unknown_vehicle_column_are_rejected(write_file, tmp_path):
    for name in ("monday", "tuesday"):
        write_file(f"many/{name}.csv", CLEAN.rename({"vehicle": "wagen"}).write_csv())
    with pytest.raises(InputError, match="no vehicle column"):
        inspect(tmp_path / "many")


@pytest.mark.parametrize("order", [1, -1])
def test_repeated_daylight_saving_hour_is_resolved_by_row_order(write_file, order):
    timestamps = ["01:50", "02:10", "02:30", "02:50", "02:10", "02:30", "02:50", "03:10"][::order]
    path = write_file(
        "t.csv", "vehicle,time,x,y\n" + "".join(f"a,2024-10-27 {timestamp},5,5\n" for timestamp in timestamps)
    )
    fixes = read_trace(create_trace_source(path, timezone="Europe/Berlin"))
    assert np.diff(fixes.rows["time"]).tolist() == [1200] * 7
    assert fixes.calendar.format_time(fixes.rows["time"][-1]) == "2024-10-27 03:10:00"


@given(
    st.datetimes(datetime(1901, 1, 1), datetime(2099, 12, 31)),
    st.sampled_from(["", "Z", "+01", "-0330", "+05:45"]),
)
def test_iso_times_agree_with_python(timestamp, utc_suffix):
    local_times, offset = parse_iso_times(
        pl.Series([timestamp.isoformat() + utc_suffix, "2023-02-29 00:00:00", None, "x"])
    )
    assert local_times.to_list() == [
        pytest.approx((timestamp - datetime(1970, 1, 1)).total_seconds(), abs=1e-5),
        None,
        None,
        None,
    ]
    expected = datetime.fromisoformat(timestamp.isoformat() + utc_suffix).utcoffset()
    assert offset[0] == (expected.total_seconds() if utc_suffix else None)


def test_stale_fixes_do_not_extend_trace_or_world_duration(write_file):
    rows = [f"{bus},2024-03-15 08:{minute:02}:00,{minute},5" for bus in "ab" for minute in range(30)]
    path = write_file(
        "t.csv",
        "\n".join(["vehicle,time,x,y", "a,2023-11-02 10:00:00,0,5", "b,1970-01-01 00:00:00,0,5", *rows]),
    )
    summary = inspect(path)
    assert (
        summary["dropped"]["stale"],
        summary["duration_s"],
        build_world({"mobility": {"path": path}}).duration,
    ) == (
        2,
        1740,
        1740,
    )


def test_compression_ratio_and_row_count_limits_are_enforced(write_file, monkeypatch):
    with pytest.raises(InputError, match="200 times its size"):
        inspect(
            write_file(
                "bomb.csv.gz",
                gzip.compress(b"vehicle,time,x,y\n") + gzip.compress(b"a,1,1,1\n" * 10**6) * 300,
            )
        )
    monkeypatch.setattr(sources, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="limit of 3 rows"):
        inspect(write_file("t.csv", CLEAN.write_csv()))


def build_two_day_csv(header, format_cells):
    rows = [
        f"{bus},{second % 97},5,{format_cells(day, second)}"
        for bus in "ab"
        for day in (15, 16)
        for second in range(28_800, 32_400, 61)
    ]
    return "\n".join([f"vehicle,x,y,{header}", *rows])


@pytest.mark.parametrize(
    ("header", "format_cells"),
    [
        (
            "gps_date,gps_time",
            lambda day, second: f"2024-03-{day},{second // 3600}:{second // 60 % 60:02}:{second % 60:02}",
        ),
        (
            "date,time",
            lambda day, second: f"202403{day},{second // 3600:02}{second // 60 % 60:02}{second % 60:02}",
        ),
        ("date,time", lambda day, second: f"{day}.03.2024,{second}"),
        ("note,Time (ms)", lambda day, second: f",{1000 * ((day - 15) * 86_400 + second)}"),
        (
            "note,time",
            lambda day, second: f",{(1_710_000_000 + day * 86_400 + second) * (1000 if day == 15 else 1)}",
        ),
        ("time,note", lambda day, second: f"{day * 86_400 + second},{chr(34) * (second == 28_861)}Main"),
        ("time,note", lambda day, second: f'{day * 86_400 + second},"two\nlines"'),
    ],
)
def test_time_and_quoting_variants_preserve_duration_and_row_count(write_file, header, format_cells):
    summary = inspect(write_file("t.csv", build_two_day_csv(header, format_cells)))
    assert (summary["rows_kept"], summary["duration_s"]) == (240, 86_400 + 59 * 61)


def test_rounded_times_are_rejected_and_null_vehicle_is_dropped(write_file):
    with pytest.raises(InputError, match="at two positions at the same time"):
        inspect(
            write_file(
                "t.csv",
                "vehicle,time,x,y\n" + "".join(f"a,{index // 20},{index * 50},5\n" for index in range(99)),
            )
        )
    summary = inspect(write_file("t.csv", CLEAN.write_csv() + "NULL,2024-03-15T08:00:00,13.4,52.5\n"))
    assert (summary["such_as"], summary["dropped"]["unreadable"]) == (["7", "8"], 1)
