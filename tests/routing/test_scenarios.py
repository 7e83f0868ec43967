import numpy as np
import pytest
from worlds import SMALL_CITY, build_world, get_contact_rows

import wayside
from wayside import InputError

# One vehicle passes the west site and another the east site, 10 km away. They never meet.
TRACKS = "vehicle,time,x,y\nwest,0,0,0\nwest,100,0,0\neast,200,10000,0\neast,300,10000,0\n"
CHAIN_EVENTS = "10 CONN 0 1 up\n20 CONN 0 1 down\n30 CONN 1 2 up\n30 CONN 1 2 down\n"


@pytest.fixture
def run_roadside_scenario(write_file):
    def run_scenario(message, **routing):
        world = {
            "mobility": {"path": write_file("t.csv", TRACKS)},
            "radio": {"rate": "1 MB/s", "wire_rate": "2 MB/s"},
        }
        world["sites"] = {"path": write_file("s.csv", "site,x,y\nA,0,0\nB,10000,0\n")}
        messages = {"path": write_file("m.csv", f"time,from,to\n{message}"), "size": "1 MB"}
        results = wayside.run(
            world | {"routing": {"algorithms": ["epidemic", "bound"], "messages": messages} | routing}
        )
        return results.tables["routing_messages"]["delivered_s", "hops"].rows()

    return run_scenario


@pytest.mark.parametrize(
    ("sites", "delivery"), [("off", (None, None)), ("relay", (None, None)), ("wired", (201, 3))]
)
def test_only_wired_sites_forward_between_sites(run_roadside_scenario, sites, delivery):
    assert run_roadside_scenario("5,west,east", sites=sites) == [delivery] * 2


def test_message_file_accepts_site_names(run_roadside_scenario):
    assert run_roadside_scenario("5,west,B", sites="wired") == [(6.5, 2)] * 2
    assert run_roadside_scenario("5,B,east") == [(201, 1)] * 2


def test_buffer_size_is_configurable_per_group(run_roadside_scenario):
    assert (
        run_roadside_scenario("5,west,east", sites="wired", buffers={"sites": "1 kB"}) == [(None, None)] * 2
    )
    with pytest.raises(InputError, match='group "trams"'):
        run_roadside_scenario("5,west,east", buffers={"trams": "1 kB"})


@pytest.mark.parametrize("pattern", ["vehicle-to-site", "site-to-vehicle"])
def test_relaying_improves_delivery_to_and_from_sites(pattern):
    routing = {
        "algorithms": ["direct", "epidemic", "maxprop", "bound"],
        "messages": {"pattern": pattern, "size": "1 kB"},
    }
    results = wayside.run(SMALL_CITY | {"routing": routing | {"ttl": "15 min"}})
    direct, epidemic, maxprop, bound = results["routing"]["delivery_ratio"]
    assert 0 < direct < min(epidemic, maxprop) <= epidemic <= bound
    site_column = "destination" if pattern == "vehicle-to-site" else "source"
    assert results.tables["routing_messages"][site_column].str.contains("site").all()


@pytest.mark.parametrize("selfish", [1.0, ["vehicles"], ["line *", "taxi", "0-29"]])
def test_selfish_nodes_do_not_relay(selfish):
    table = wayside.run(SMALL_CITY | {"routing": {"algorithms": ["epidemic"], "selfish": selfish}})["routing"]
    assert table["relayed"][0] == table["delivered"][0] > 0


def run_contact_trace(write_file, **mobility):
    path = write_file("events.txt", CHAIN_EVENTS + "2 C M1 0 2 100\n3 C M2 p0 7 100\n")
    routing = {"algorithms": ["epidemic"], "messages": {"path": path}}
    return wayside.run(
        {"mobility": {"path": path} | mobility, "radio": {"rate": "100 B/s"}, "routing": routing}
    )


def test_zero_length_contact_transfers_only_with_sighting_duration(write_file):
    without_duration, with_duration = (
        run_contact_trace(write_file),
        run_contact_trace(write_file, sighting="5 s"),
    )
    assert without_duration["routing"]["created", "delivered"].row(0) == (2, 0)
    assert [note[:9] for note in without_duration.manifest["notes"]] == ["50% of th", "1 of the "]
    assert with_duration.tables["routing_messages"]["latency_s"].to_list() == [29, None]


def test_overlapping_contacts_are_merged(write_file):
    events = "0 CONN 0 1 up a\n5 CONN 0 1 up b\n6 CONN 0 1 down a\n9 CONN 0 1 down b\n"
    events += "20 CONN 0 1 up\n20 CONN 0 1 down\n"
    world = build_world(
        {
            "mobility": {
                "path": write_file("c.txt", events + "22 CONN 0 1 up"),
                "sighting": "3 s",
                "end": "50 s",
            }
        }
    )
    assert get_contact_rows(world.vehicle_contacts) == [(0, 1, 0, 9), (0, 1, 20, 50)]


def test_contact_trace_rejects_sites(write_file):
    with pytest.raises(InputError, match="no positions"):
        build_world({"mobility": {"path": write_file("c.txt", CHAIN_EVENTS)}, "sites": {"count": 1}})


def test_exported_contacts_round_trip_and_do_not_overwrite_files(run_command, write_file, tmp_path):
    scenario = write_file(
        "s.toml", '[mobility]\ngenerator = "corridor"\nvehicles = 12\nend = "20 min"\n[routing]'
    )
    output_path = tmp_path / "contacts.txt"
    assert run_command("contacts", scenario, "--out", output_path, "--range", "300 m")[0] == 0
    assert run_command("contacts", scenario, "--out", output_path)[0] == 2
    original = build_world(
        {"mobility": {"generator": "corridor", "vehicles": 12, "end": "20 min"}, "radio": {"range": "300 m"}}
    )
    replayed = build_world({"mobility": {"path": output_path, "start": "0 s"}})
    rows = [np.array(sorted(get_contact_rows(world.vehicle_contacts))) for world in (original, replayed)]
    assert rows[1] == pytest.approx(rows[0], abs=1e-4)


def test_router_exceeding_memory_is_rejected_before_running():
    city = {"generator": "city", "vehicles": 20_000, "end": "1 min"}
    with pytest.raises(InputError, match=r'"maxprop".*memory'):
        wayside.run({"mobility": city, "routing": {"algorithms": ["epidemic", "maxprop"]}})
