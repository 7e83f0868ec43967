import numpy as np
import polars as pl
import pytest
from worlds import SMALL_CITY, create_world

import wayside
from wayside.learning.study import LearningStudy
from wayside.learning.workload.congestion import create_congestion_task
from wayside.learning.workload.settings import CongestionSettings
from wayside.ml.schemes.simple import All


def run_learning(**settings):
    results = wayside.run(SMALL_CITY | {"learning": {"rounds": 6, "per_round": 3} | settings})
    return results["learning"].to_dicts()


def test_congestion_labels_use_future_speed_and_are_known_after_horizon():
    # 36 km/h for ten minutes, and then a standstill.
    path = [(time, 10 * min(time, 600), 0) for time in range(0, 2401, 60)]
    task = create_congestion_task(create_world([path], [(0, 0)]), CongestionSettings())
    assert task.train_set.labels[:11].tolist() == [2] * 8 + [1, 0, 0]
    assert task.known_at[:2].tolist() == [240, 300]
    assert task.known_at.max() < task.end_time == 1800
    assert task.baselines["no_change_accuracy"] == 1


def test_training_reduces_loss_and_fewer_clients_reduce_cost():
    daytime_changes = {"warmup": "4 h", "mobility.end": "9 h"}
    results = wayside.run(SMALL_CITY | {"learning": {"rounds": 20, "per_round": 2}}, changes=daytime_changes)
    all_run, random_run = results["learning"].to_dicts()
    assert random_run["bytes_up"] < all_run["bytes_up"]
    assert random_run["energy_j"] < all_run["energy_j"]
    loss = results.tables["learning_series"].filter(algorithm="all")["loss"]
    assert loss[-1] < min(np.log(3), loss[0])  # ln 3 is the loss of a uniform prediction.


def test_run_stops_at_target_accuracy():
    (run,) = run_learning(algorithms=["all"], target_accuracy=0.01)
    assert (run["rounds"], run["reached_target"]) == (1, True)


def test_updates_that_miss_the_deadline_are_lost_and_still_cost_energy():
    (run,) = run_learning(algorithms=["random"], deadline="1 ms")
    assert run["updates_lost"] == run["updates"] > 0
    assert run["energy_j"] > 0


def test_rounds_are_spread_over_the_trace_whether_synchronous_or_not():
    synchronous, asynchronous = run_learning(algorithms=["random", "fedbuff"])
    assert synchronous["time_s"] == pytest.approx(asynchronous["time_s"], rel=0.1)
    assert synchronous["time_s"] > 2000
    assert asynchronous["updates"] == pytest.approx(synchronous["updates"], abs=3)


def test_selector_mutating_candidates_does_not_affect_simulation():
    class MutatingSelector(All):
        def select(self, candidates, count):
            candidates.cpu[:] = 1
            return candidates.vehicle

    mutating_run, all_run = run_learning(algorithms=[MutatingSelector, "all"])
    assert mutating_run["energy_j"] == all_run["energy_j"]


def test_schemes_are_ranked_by_accuracy_if_none_always_reaches_the_target():
    rows = pl.DataFrame({"algorithm": list("aabb"), "reached_target": [True, False, False, True]})
    assert LearningStudy.get_goal(rows).metric.column == "accuracy"
