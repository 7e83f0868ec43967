"""Routers that learn from the warm-up."""

import math

import numpy as np
import polars as pl
import pytest
from contact_scripts import create_routing_inputs, run_router
from safetensors.numpy import load, save

import wayside
from wayside.routing import LearningRouter
from wayside.routing.routers.bayes import attributes
from wayside.routing.routers.bayes.recorder import ReadingRecorder
from wayside.routing.routers.registry import ROUTERS
from wayside.routing.routers.rendezvous.counterfactuals import QUERY_DTYPE, compute_counterfactual_arrivals
from wayside.routing.service import simulate_routing
from wayside.routing.study import RoutingTrial
from wayside.world.mobility.line_assignments import hash_line_name

CITY = {
    "warmup": "3 h",
    "mobility": {"generator": "city", "vehicles": 50, "end": "6 h"},
    "radio": {"range": "150 m", "rate": "100 Mbit/s"},
    "routing": {"ttl": "45 min", "messages": {"every": "10 s", "size": "10 kB"}},
}


def run_city_scenario(*algorithms, output_directory=None, **changes):
    return wayside.run(CITY, output_directory, changes={"routing.algorithms": list(algorithms), **changes})


def test_rewards_and_attributes_match_manual_calculation():
    contacts = [(0, 1, 10, 20), (1, 2, 110, 120), (0, 1, 1000, 1010), (0, 1, 1100, 1110)]
    recorder = ReadingRecorder(len(contacts), slot_duration=900.0, lifetime=2000.0)
    simulate_routing(create_routing_inputs(contacts, [(0, 2, 0, 2)], buffer=10, ttl=2000), recorder, False)
    first, _, relay, destination, source, relay_later, _, _ = recorder.recorded_readings

    def compute_sigmoid(level_difference):
        return 1 / (1 + math.exp(-0.01 * level_difference))

    assert (first[attributes.LEVEL], first[attributes.FREE_BUFFER]) == (100, 0.8)
    assert relay[attributes.LEVEL] == pytest.approx(150 + 100 * compute_sigmoid(-100))
    assert destination[attributes.LEVEL] == pytest.approx(50 + 100 * compute_sigmoid(100))
    # Delivered at 112, by a relay that received it at 12. Then a slot ends.
    source_level, relay_level = (
        0.75 * (100 + 300 + 100 * (1 - 112 / 2000)),
        0.75 * (relay[attributes.LEVEL] + 600 + 95),
    )
    assert source[attributes.LEVEL] == pytest.approx(
        source_level + 50 + 100 * compute_sigmoid(relay_level - source_level)
    )
    assert (source[attributes.DELAY], relay_later[attributes.DELAY], relay_later[attributes.CONTACT_GAP]) == (
        112,
        100,
        495,
    )


def test_delivery_information_propagates_only_over_contacts():
    contacts = [(0, 1, 10, 20), (1, 2, 110, 120), (0, 3, 200, 210), (2, 3, 300, 310), (0, 3, 400, 410)]
    recorder = ReadingRecorder(len(contacts), slot_duration=900.0, lifetime=2000.0)
    simulate_routing(create_routing_inputs(contacts, [(0, 2, 0, 2)]), recorder, False)
    assert recorder.recorded_readings[[4, 8], attributes.DELAY].tolist() == [0, 112]


def test_counterfactual_arrivals_match_manual_calculation():
    link_schedule = create_routing_inputs(
        [(0, 1, 10, 11), (1, 2, 20, 21), (2, 3, 30, 31), (0, 3, 50, 51)], [(0, 3, 0, 1)]
    ).topology.link_schedule
    query, nodes = np.zeros(1, QUERY_DTYPE), np.arange(4, dtype=np.int32)
    query["time"], query["peer"], query["goal"], query["carriers"] = 10, 1, 3, 1
    for is_accepted, arrival_via_peer in ((True, 30), (False, math.inf)):
        arrivals = compute_counterfactual_arrivals(
            link_schedule.link_events,
            np.full((4, 2), is_accepted),
            nodes,
            nodes >= 0,
            query,
            np.zeros((1, 4), np.int32),
        )
        assert np.ravel(arrivals).tolist() == [arrival_via_peer, 50]


def test_control_bytes_match_manual_calculation():
    contacts, messages = [(0, 1, 10, 20), (1, 2, 30, 40), (0, 2, 50, 60)], [(0, 1, 25, 1)]
    assert run_router("epidemic", contacts, messages).metrics["control_bytes"] == 0
    # Tables of 0 + 0, then 1 + 0, then 1 + 2 entries.
    assert run_router("prophet", contacts, messages).metrics["control_bytes"] == 4 * 8
    assert run_router("prophet", contacts, [(0, 1, 45, 1)], warmup=45).metrics["control_bytes"] == 3 * 8
    # Timestamps of 2, 3 and 3 vectors. Vectors of 1 + 1, then 1 + 2 + 1, then 2 + 2 + 2 entries.
    assert run_router("maxprop", contacts, messages).metrics["control_bytes"] == (8 + 12) * 8
    assert run_router("epidemic", contacts, [(0, 1, 0, 1)], acknowledge=True).metrics["control_bytes"] == 4


def test_user_router_trains_only_on_warmup_and_observes_node_state(write_file):
    observations = {}

    class RecordingRouter(LearningRouter):
        def train(self, history):
            observations.update(history=history, now=self.now)

        def on_meet(self, node, peer):
            observations[self.now] = self.situation[node].copy()

    rows = (
        "a,0,0,0,7\na,100,1000,0,8\na,200,2000,0,8\na,300,1000,0,9\na,400,0,0,9\nb,0,1500,0,\nb,400,1500,0,"
    )
    mobility = {"path": write_file("fleet.csv", "vehicle,time,x,y,line\n" + rows)}
    wayside.run({"warmup": "150 s", "mobility": mobility, "routing": {"algorithms": [RecordingRouter]}})
    history = observations["history"]
    assert (history.contacts.start.tolist(), history.contacts.end.tolist()) == ([130], [150])
    assert max(observations["now"], history.messages.created.max()) < 150
    # On the way back it still reports its last completed segment, which led east.
    assert observations[230].item() == pytest.approx(
        (1700, 0, 10, math.pi / 2, 2300, 230, hash_line_name("8")), rel=1e-12
    )


@pytest.mark.parametrize("name", ["bayes", "naive-bayes", "rendezvous"])
def test_learning_router_requires_warmup(name):
    with pytest.raises(wayside.InputError, match="learns from the warm-up"):
        run_city_scenario(name, warmup="0 s")


def test_networks_are_saved_plotted_and_reloaded(tmp_path, write_file):
    trained_results = run_city_scenario("bayes", output_directory=tmp_path / "out")
    assert trained_results.tables["routing_networks"]["period"].unique().sort().to_list() == [1, 2, 3]
    assert "learned Bayesian network" in (tmp_path / "out/report.html").read_text()
    assert len(list((tmp_path / "out/files").glob("*.bif"))) == 3
    model_path = tmp_path / "out/files/routing-1-bayes-seed0-networks.safetensors"
    reloaded_results = run_city_scenario({"name": "bayes", "model": model_path})
    for conflicting_entry in ({"name": "bayes", "periods": 1}, {"name": "naive-bayes"}):
        with pytest.raises(wayside.InputError, match=r"is for training|learned it"):
            run_city_scenario(conflicting_entry | {"model": model_path})
    assert reloaded_results["routing"].drop("cpu_s").equals(trained_results["routing"].drop("cpu_s"))
    scenario = f"""mobility = {{ generator = "city", vehicles = 30, end = "2 h" }}
    routing.algorithms = [{{ name = "bayes", model = "out/files/{model_path.name}" }}]"""
    assert (
        wayside.run(write_file("cold.toml", scenario))["routing"]["network_score"][0]
        == trained_results["routing"]["network_score"][0]
    )
    arrays = load(model_path.read_bytes())
    for invalid_model in (
        b"not a model",
        save(arrays | {"cuts": arrays["cuts"] - 1}),
        save({"bins": arrays["bins"]}),
    ):
        with pytest.raises(wayside.InputError, match="does not hold learned networks"):
            run_city_scenario({"name": "bayes", "model": write_file("broken.safetensors", invalid_model)})


def test_paper_bins_discretize_readings_including_unseen_hours():
    readings = np.zeros((200, attributes.READING_LENGTH))
    readings[100:, [attributes.AREA, attributes.AREA_Y]], readings[:, attributes.TIME_OF_DAY] = (
        (35_000, 25_000),
        np.linspace(7, 18.9, 200) * 3600,
    )
    bins = attributes.compute_bins(readings, np.zeros(1, int), 900, 4, "paper")
    assert attributes.compute_cardinalities(bins).tolist() == [35, 48, 8, 10, 5, 1, 10, 7, 7, 4]
    readings[:3, attributes.TIME_OF_DAY], readings[0, attributes.SPEED] = (
        np.array([0.5, 5, 20]) * 3600,
        50 / 3.6,
    )
    rows = attributes.discretize_readings(readings, bins, np.zeros(1, int))
    assert (
        rows[:3, attributes.TIME_OF_DAY].tolist(),
        rows[0, attributes.SPEED],
        rows[-1, attributes.AREA],
    ) == ([47, 0, 47], 2, 34)


def test_rendezvous_copy_cost_trades_delivery_for_relays_above_spray_curve():
    costs = (0.005, 0.02, 0.08)
    results = run_city_scenario(
        *({"name": "rendezvous", "copy_cost": cost, "label": str(cost)} for cost in costs)
    )
    relays, delivery = results["routing"]["relays_per_message", "delivery_ratio"].to_numpy().T
    curve = results.tables["routing_reference"].filter(pl.col("algorithm").str.contains("acknowledgements"))
    assert (np.diff(relays) < 0).all()
    assert (np.diff(delivery) < 0).all()
    assert (delivery > np.interp(relays, curve["relays_per_message"], curve["delivery_ratio"])).all()


@pytest.mark.parametrize("name", ["bayes", "rendezvous"])
def test_trained_router_gives_same_metrics_compiled_and_interpreted(name):
    contacts = [(step % 3, 3 + step % 2, 10 * step, 10 * step + 5) for step in range(40)]
    messages = [(step % 3, (step + 1) % 3, 15 * step, 1) for step in range(25)]
    trial = RoutingTrial(create_routing_inputs(contacts, messages, duration=400, ttl=60, warmup=200))
    compiled, interpreted = (
        trial._simulate_router(ROUTERS.find_class(name)(), use_interpreter).metrics
        for use_interpreter in (False, True)
    )
    assert compiled == interpreted


@pytest.mark.parametrize("name", ["bayes", "rendezvous"])
def test_training_succeeds_with_one_warmup_contact(name):
    contacts, messages = [(0, 1, 10, 20), (0, 2, 110, 120)], [(0, 2, 50, 1), (0, 2, 105, 1)]
    assert run_router(name, contacts, messages, duration=200, ttl=20, warmup=100).metrics["delivered"] == 1
    two_node_script = [(0, 1, 10, 20), (0, 1, 110, 120)], [(0, 1, 50, 1), (0, 1, 105, 1)]
    assert run_router(name, *two_node_script, duration=200, ttl=20, warmup=100).metrics["delivered"] == 1
