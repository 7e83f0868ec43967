import random

import pytest

from wayside import InputError, inspect
from wayside.io.datasets.messages import read_messages
from wayside.io.settings import create_trace_source
from wayside.io.traces.contacts import read_contacts

CLEAN = "1.5 CONN 0 1 up\n3 CONN 2 1 up\n3 CONN 2 1 down\n7 CONN 1 0 down\n9 CONN 0 10 up\n"
INFINITY = float("inf")


def read_contact_rows(path):
    log = read_contacts(create_trace_source(path))
    return [(log.node_names[a], log.node_names[b], start, end) for a, b, start, end in log.rows.rows()]


FORMAT_VARIANTS = {
    "clean": CLEAN,
    "tabs and Windows": "\ufeff" + CLEAN.replace(" ", "\t").replace("\n", "\r\n"),
    "aligned": "  " + CLEAN.replace(" ", "  \t ").replace("\n", " \n\n   "),
    "commas": "time,event,a,b,state\n" + CLEAN.replace(" ", ","),
    "decimal commas": CLEAN.replace(" ", ";").replace(".", ","),
    "letter case": CLEAN.swapcase(),
    "comments and other events": 'My trace\n# "odd\n'
    + CLEAN
    + '# 1 CONN 5 6 up "\n4 C M1 0 1 5k\n5 DR M1 0\n',
    "prefixes": CLEAN.replace("CONN 0", "CONN p0").replace("CONN 2", "CONN car2"),
    "backwards": "\n".join(reversed(CLEAN.splitlines())),
    "sorted as text": "\n".join(sorted(CLEAN.splitlines())),
}


@pytest.mark.parametrize("variant", FORMAT_VARIANTS)
def test_format_variants_give_identical_contacts(write_file, variant):
    path = write_file("c.txt", FORMAT_VARIANTS[variant])
    assert read_contact_rows(path) == [("0", "1", 1.5, 7), ("0", "10", 9, INFINITY), ("1", "2", 3, 3)]
    assert [inspect(path)[key] for key in ("kind", "nodes", "contacts")] == ["contacts", 4, 3]


def test_first_down_event_closes_overlapping_contacts(write_file):
    path = write_file(
        "c.txt",
        "1 CONN 0 1 up\n2 CONN 1 0 up\n3 CONN 0 1 down\n4 CONN 1 0 down\n4 CONN 0 1 up\n5 CONN 0 1 down",
    )
    assert read_contact_rows(path) == [("0", "1", 1, 3), ("0", "1", 4, 5)]
    assert inspect(path)["dropped"] == {"other event": 0, "self": 0, "already up": 1, "not up": 1}


def test_host_names_with_same_number_remain_distinct(write_file):
    assert read_contact_rows(write_file("c.txt", "1 CONN bus1 taxi1 up\n2 CONN bus1 taxi1 down")) == [
        ("bus1", "taxi1", 1, 2)
    ]


@pytest.mark.parametrize("line", ["8 CONN 0 1 sideways", "8 CONN 0", "soon CONN 0 1 up", "8 MOVE 0 1"])
def test_malformed_event_error_reports_line_number(write_file, line):
    with pytest.raises(InputError, match=r"c\.txt, line 8"):
        read_contacts(create_trace_source(write_file("c.txt", f"# A trace\n{CLEAN}\n{line}\n")))


def test_event_file_and_table_give_identical_messages(write_file):
    events = read_messages(write_file("m.txt", CLEAN + "8 C M2 p1 0 2kiB 10\n2 C M1 0 1 1.5M\n"))
    table = read_messages(write_file("m.csv", "ID;Time;From;To;Bytes\nM2;8;p1;0;2048\nM1;2;0;1;1500000\n"))
    assert events.rows.rows() == table.rows.rows() == [(2, 1.5e6, "0", "1", "M1"), (8, 2048, "p1", "0", "M2")]


@pytest.mark.parametrize(
    ("line", "message"), [("2 C M 1 1 5", "one node to another"), ("2 C M 0 1 5q", "size")]
)
def test_invalid_message_event_is_rejected(write_file, line, message):
    with pytest.raises(InputError, match=f"line 2.*{message}"):
        read_messages(write_file("m.txt", f"1 C M 0 1 5\n{line}"))


@pytest.mark.parametrize(
    ("name", "expected_counts"),
    [("haggle-infocom05", [41, 19_266, 10_691]), ("haggle-cambridge", [36, 8779, 3308])],
)
def test_public_traces_match_independent_counts(shared_directory, name, expected_counts):
    summary = inspect(shared_directory / "data/contacts" / name)
    assert [summary[key] for key in ("nodes", "contacts", "zero_length")] == expected_counts


def test_shuffled_events_give_the_same_contacts(write_file):
    lines = [
        f"{10 * index + 5 * (state == 'down')} CONN {index % 3} 3 {state}"
        for index in range(30)
        for state in ("up", "down")
    ]
    expected = read_contact_rows(write_file("a.txt", "\n".join(lines)))
    random.Random(0).shuffle(lines)
    assert read_contact_rows(write_file("b.txt", "\n".join(lines))) == expected
