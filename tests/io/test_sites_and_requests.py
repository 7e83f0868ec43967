"""Reading site tables and request logs."""

import pytest

from wayside import InputError, inspect
from wayside.io.datasets.requests import read_requests
from wayside.io.maps.sites import read_sites


def test_sites_keep_file_order_and_get_default_names(write_file):
    assert read_sites(write_file("s.csv", "x;y\n500;0\n-20,5;7\n")).rows.rows() == [
        ("1", 500, 0),
        ("2", -20.5, 7),
    ]


def test_invalid_site_coordinate_raises_input_error(write_file):
    with pytest.raises(InputError, match=r'line 3: "east"'):
        read_sites(write_file("s.csv", "site,x,y\na,1,2\nb,east,4\n"))


def test_requests_are_stably_sorted_by_time(write_file):
    log = read_requests(write_file("r.csv", "Time,Vehicle,Item,Size\n9,v,late,10\n2,v,b,\n2,w,a,30\n"))
    assert log.rows.select("item", "size").rows() == [("b", None), ("a", 30), ("late", 10)]


def test_movielens_directory_is_read_as_request_log(write_file):
    summary = inspect(write_file("ml/u.data", "1\t10\t5\t881250949\n2\t10\t3\t881250950\n").parent)
    assert (summary["kind"], summary["users"], summary["items"]) == ("requests", 2, 1)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("ratings/ml-100k", {"kind": "requests", "rows_kept": 100_000, "users": 943, "items": 1682}),
        ("ratings/ml-latest-small", {"rows_kept": 100_836, "users": 610, "items": 9724}),
        ("sites/melbourne-eua/site-optus-melbCBD.csv", {"kind": "sites", "sites": 125}),
        ("sites/sf-opencellid", {"kind": "sites", "sites": 1999}),
    ],
)
def test_public_tables_match_independent_counts(shared_directory, path, expected):
    summary = inspect(shared_directory / "data" / path)
    assert {key: summary[key] for key in expected} == expected


def test_item_names_are_unicode_normalized_and_sizes_accept_thousands_separators(write_file):
    log = read_requests(
        write_file("r.csv", "time;item;size\n1,5;caf\u00e9 1;1.200\n2;cafe\u0301\u00a01;800\n")
    )
    assert log.rows.rows() == [(1.5, "café 1", 1200), (2, "café 1", 800)]
