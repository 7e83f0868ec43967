import gzip
import io
import random
import tarfile

import pytest

from wayside import InputError, inspect
from wayside.io import sources
from wayside.io.settings import create_trace_source
from wayside.io.traces.gps import read_gps

HEADER = "vehicle,time,lon,lat"
ROWS = [
    "a,2024-03-15 08:00:00,13.4001,52.5001",
    "a,2024-03-15 08:01:00,13.4052,52.5002",
    "b,2024-03-15 08:00:30,13.4103,52.5103",
    "b,2024-03-15 08:01:30,13.4104,52.5154",
]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"


def read_fix_values(path, **options):
    fixes = read_gps(create_trace_source(path, **options))
    local_times = fixes.calendar.to_local(fixes.rows["time"].to_numpy())
    return fixes.vehicle_names, local_times.tolist(), fixes.rows.drop("time").rows()


def test_inspect_summarizes_valid_file(write_file):
    summary = inspect(write_file("t.csv", CLEAN))
    assert (summary["kind"], summary["rows_kept"], summary["vehicles"], summary["duration_s"]) == (
        "tracks",
        4,
        2,
        90,
    )
    assert summary["bbox"] == [13.4001, 52.5001, 13.4104, 52.5154]
    assert summary["start"] == "2024-03-15 08:00:00"


FORMAT_VARIANTS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title and empty rows": "Fleet export\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "other headers": CLEAN.replace(HEADER, "Bus ID,Timestamp,LONGITUDE,Latitude"),
    "day first": CLEAN.replace("2024-03-15", "15.03.2024"),
    "month first": CLEAN.replace("2024-03-15", "3/15/2024"),
    "month by name": CLEAN.replace("2024-03-15", "15 Mar 2024"),
    "an offset": CLEAN.replace(" 08", "T08").replace(",13.", "-05:00,13."),
    "digits alone": CLEAN.replace("2024-03-15 ", "20240315").replace(":", ""),
    "any order": "\n".join([HEADER, *reversed(ROWS)]),
}


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
def test_format_variants_give_identical_fixes(write_file, variant):
    assert read_fix_values(write_file("saved.csv", FORMAT_VARIANTS[variant])) == read_fix_values(
        write_file("clean.csv", CLEAN)
    )


def test_columns_option_handles_missing_and_custom_headers(write_file):
    expected = read_fix_values(write_file("clean.csv", CLEAN))
    assert read_fix_values(write_file("bare.csv", "\n".join(ROWS)), columns=HEADER) == expected
    assert (
        read_fix_values(write_file("own.csv", CLEAN.replace("vehicle", "wagen")), columns="vehicle=wagen")
        == expected
    )


def test_gzip_glob_and_tar_archive_match_single_file(write_file, tmp_path):
    parts = ["\n".join([HEADER, *rows]).encode() for rows in (ROWS[:1], ROWS[1:])]
    with tarfile.open(tmp_path / "all.tar.gz", "w:gz") as tar:
        for index, part in enumerate(parts):
            write_file(f"days/{index}.csv.gz", gzip.compress(part))
            entry = tarfile.TarInfo(f"../{index}.csv")
            entry.size = len(part)
            tar.addfile(entry, io.BytesIO(part))
    expected = read_fix_values(write_file("clean.csv", CLEAN))
    assert read_fix_values(tmp_path / "days/*.csv.gz") == read_fix_values(tmp_path / "all.tar.gz") == expected


def test_dropped_rows_are_counted_by_reason(write_file):
    invalid_rows = [
        ROWS[0],
        "a,2024-03-15 08:00:10,0,0",
        "a,2024-03-15 08:00:20,2.35,48.85",
        "a,2024-03-15 08:00:30,13.6,52.5",
        "b,2024-03-15 08:00:40,,",
        "b,soon,13.41,52.51",
    ]
    path = write_file("t.csv", CLEAN + "\n".join(invalid_rows))
    reasons = ("duplicate", "zero", "far", "jump", "incomplete", "unreadable")
    assert inspect(path)["dropped"] == dict.fromkeys(reasons, 1) | {"stale": 0}
    assert read_fix_values(path)[1] == read_fix_values(write_file("clean.csv", CLEAN))[1]


def test_outlier_first_fix_does_not_drop_valid_fixes(write_file):
    rows = ["v,0,9000,0", *(f"v,{time},{10 * time},0" for time in range(10, 60, 10))]
    random.Random(0).shuffle(rows)
    fixes = read_gps(create_trace_source(write_file("t.csv", "\n".join(["vehicle,time,x,y", *rows]))))
    assert fixes.rows["x"].to_list() == [100, 200, 300, 400, 500]


def test_ambiguous_date_requires_date_order(write_file):
    path = write_file("t.csv", CLEAN.replace("2024-03-15", "01/02/2024"))
    with pytest.raises(InputError, match=r"line 2.*day or its month first"):
        inspect(path)
    assert inspect(path, date_order="dmy")["start"].startswith("2024-02-01")


def test_epoch_seconds_use_timezone_for_local_time(write_file):
    path = write_file("t.csv", f"{HEADER}\na,1719835200,13.4,52.5\na,1719835260,13.401,52.5")
    assert inspect(path, timezone="Europe/Berlin")["start"] == "2024-07-01 14:00:00"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no rows"),
        (CLEAN.replace(",lat", ",height"), "no lat column"),
        ("\n".join(ROWS), "no header"),
        (CLEAN.replace("52.5", "152.5"), "not a latitude"),
        (CLEAN.replace("lon,lat", "x,y"), "look like degrees"),
        (f"{HEADER}\na,45366.33333,13.4,52.5\na,45366.33403,13.41,52.5", "count of days"),
        (f"{HEADER}\na,23:59:00,13.4,52.5\na,00:01:00,13.41,52.5", "midnight"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_file_error_names_file_and_cause(write_file, text, message):
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        inspect(write_file("t.csv", text))


def test_decompressed_size_above_limit_is_rejected(write_file, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="limit"):
        inspect(write_file("t.csv.gz", gzip.compress(CLEAN.encode() * 100)))


@pytest.mark.parametrize(
    ("path", "layout", "read_count", "kept_count", "vehicle_count"),
    [
        ("rio-buses-2014/rio-2014-10-01.txt.gz", "rio", 58_171, 58_171, 96),
        ("beijing-tdrive/tdrive-dense-120.tar.gz", "tdrive", 1_997_618, 1_884_793, 120),
        ("beijing-tdrive/tdrive-ids-1-1000.tar.gz", "tdrive", 1_471_669, 1_365_528, 994),
        ("austin-buses/2017-03-21.csv.gz", None, 45_386, 45_382, 329),
    ],
)
def test_public_traces_match_independent_counts(
    shared_directory, path, layout, read_count, kept_count, vehicle_count
):
    summary = inspect(shared_directory / "data/gps" / path, layout=layout)
    assert (summary["rows_read"], summary["rows_kept"] + summary["dropped"]["jump"]) == (
        read_count,
        kept_count,
    )
    assert summary["vehicles"] == vehicle_count
