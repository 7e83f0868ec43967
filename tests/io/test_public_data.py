"""Compare the summaries of the public data sets with independently computed values."""

import pytest

from wayside import InputError, inspect, run

EXPECTED_AUSTIN_DAYS = {  # Rows, buses, duplicates, zeros, the interval, and the first and last local time.
    "2015-03-07": (44_564, 158, 139, 0, 120, "00:00:22", "15:44:49"),
    "2015-09-06": (53_569, 146, 0, 0, 120, "00:00:47", "23:58:39"),
    "2016-02-07": (49_081, 163, 4, 0, 120, "00:00:28", "17:41:20"),
    "2016-11-24": (24_490, 152, 0, 0, 240, "00:00:01", "23:57:40"),
    "2016-11-25": (32_038, 181, 0, 0, 240, "00:00:49", "23:58:58"),
    "2016-11-26": (33_140, 183, 0, 0, 240, "00:01:06", "23:59:59"),
    "2016-11-27": (25_420, 157, 0, 0, 240, "00:00:02", "23:57:42"),
    "2017-03-21": (45_386, 329, 1, 3, 120, "00:00:02", "10:24:59"),
}
EXPECTED_SUMMARIES = {
    "gps/rio-feed-snapshot-2017": {
        "rows_read": 6134,
        "rows_kept": 6103,
        "bbox": [-43.78194, -23.06614, -42.94029, -22.595],
    },
    "sumo/osm-town-fcd": {"rows_kept": 10_843, "vehicles": 97, "extent_m": [441.12, 1.66, 4304.01, 5740.93]},
    "ns2/osm-town": {
        "rows_kept": 10_843,
        "vehicles": 97,
        "duration_s": 357,
        "extent_m": [441.12, 1.66, 4304.01, 5740.93],
    },
    "sumo/berlin-adlershof/berlin-xy.fcd.xml.gz": {
        "rows_kept": 90_694,
        "vehicles": 200,
        "extent_m": [469.23, 45.29, 2300.59, 1374.15],
    },
    "sumo/berlin-adlershof/berlin-geo.fcd.xml": {
        "rows_kept": 630,
        "vehicles": 20,
        "bbox": [13.520826, 52.426352, 13.54057, 52.435096],
    },
    "ratings/ml-100k": {
        "rows_kept": 100_000,
        "users": 943,
        "items": 1682,
        "duration_s": 893286638 - 874724710,
    },
    "ratings/ml-latest-small": {"rows_kept": 100_836, "users": 610, "items": 9724},
    "requests/cloudphysics": {"rows_kept": 113_872, "items": 48_974, "duration_s": 7200},
    "requests/nasa-http": {"rows_kept": 9999, "users": 936, "items": 1165},
    "sites/melbourne-eua": {"sites": 125, "bbox": [144.952075, -37.82091, 144.97476, -37.809041]},
    "sites/sf-opencellid": {"sites": 1999, "bbox": [-122.512189, 37.600183, -122.359385, 37.80983]},
}
EXPECTED_GTFS_FEEDS = {  # The number of stop times, and the bounding box of the stops.
    "cairns/cairns_gtfs.zip": (37_790, [145.662903, -17.104062, 145.78647, -16.743472]),
    "kuopio/gtfs_kuopio_finland.zip": (79_123, [27.253879, 62.654056, 28.43421, 63.385478]),
    "sao-paulo/saopaulo.zip": (3639, [-46.801082, -23.746889, -46.37668, -23.38881]),
    "porto-alegre/poa_eptc.zip": (130_019, [-51.265783, -30.241378, -51.062038, -29.974685]),
}


@pytest.mark.parametrize("name", EXPECTED_SUMMARIES)
def test_data_set_summary_matches_expected_values(shared_directory, name):
    summary = inspect(shared_directory / "data" / name)
    for key, expected in EXPECTED_SUMMARIES[name].items():
        assert summary[key] == pytest.approx(expected, abs=1e-5), key


@pytest.mark.parametrize("day", EXPECTED_AUSTIN_DAYS)
def test_austin_day_matches_expected_counts_and_time_span(shared_directory, day):
    summary = inspect(shared_directory / f"data/gps/austin-buses/{day}*")
    counts = (
        summary["rows_read"],
        summary["vehicles"],
        summary["dropped"]["duplicate"],
        summary["dropped"]["zero"],
    )
    assert (*counts, summary["interval_s"]) == EXPECTED_AUSTIN_DAYS[day][:5]
    assert (summary["start"], summary["end"]) == tuple(
        f"{day} {time}" for time in EXPECTED_AUSTIN_DAYS[day][5:]
    )


def test_cabspotting_vehicles_are_identified_by_file_name(shared_directory):
    summary = inspect(shared_directory / "data/gps/sf-cabspotting", layout="cabspotting", timezone="UTC")
    assert (summary["rows_read"], summary["rows_kept"] + summary["dropped"]["jump"], summary["vehicles"]) == (
        355_469,
        355_469,
        16,
    )
    assert (summary["start"], summary["end"]) == ("2008-05-17 10:00:08", "2008-06-10 07:58:07")


@pytest.mark.parametrize("name", EXPECTED_GTFS_FEEDS)
def test_gtfs_tracks_match_bounding_box_of_stops(shared_directory, name):
    summary = inspect(shared_directory / "data/gtfs" / name)
    assert (summary["rows_read"], summary["dropped"]["unreadable"]) == (EXPECTED_GTFS_FEEDS[name][0], 0)
    assert summary["bbox"] == pytest.approx(EXPECTED_GTFS_FEEDS[name][1], abs=0.05)
    assert summary["lines"] < summary["vehicles"] < summary["trips"]


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("gps/austin-buses/2017-03-17*", "no rows of data"),
        ("gps/rio-feed-snapshot-2017", "a snapshot and not a trace"),
        ("gps/rio-buses-2014", 'set `layout` to "rio"'),
        ("gps/beijing-tdrive/tdrive-dense-120.tar.gz", 'set `layout` to "tdrive"'),
        ("gps/sf-cabspotting", 'set `layout` to "cabspotting"'),
    ],
)
def test_unusable_data_set_raises_expected_error(shared_directory, name, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run({"mobility": {"path": shared_directory / "data" / name}, "routing": {}})


def test_missing_ratings_and_out_of_range_sites_raise_input_error(shared_directory):
    with pytest.raises(InputError, match=r"lacks its ratings\.dat"):
        inspect(shared_directory / "data/ratings/ml-1m-without-ratings")
    mobility, sites = (
        {"path": shared_directory / "data" / name} for name in ("gtfs/cairns", "sites/melbourne-eua")
    )
    with pytest.raises(InputError, match="no vehicle ever comes within range"):
        run({"mobility": mobility, "sites": sites, "routing": {}})
