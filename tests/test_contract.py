"""What every registered algorithm must satisfy, and proof that the check on the future can fail."""

import dataclasses

import numpy as np
import pytest
from futures import find_difference, record_run, run_study, write_scenario

from wayside.caching import Policy, features, federation, surroundings
from wayside.caching import service as engine
from wayside.experiment.scenario.studies import STUDIES
from wayside.learning import study as learning_study
from wayside.routing import LearningRouter
from wayside.routing import node_state as situations
from wayside.routing import study as routing_study
from wayside.routing import workload as traffic
from wayside.world.mobility.tracks import TIME, X

ALGORITHMS = [(study, name) for study, kind in STUDIES.items() for name in kind.registry.list_names()]
BOUNDS = [(study, name) for study, name in ALGORITHMS if STUDIES[study].registry.find_class(name).sees_future]


class NextUnseen(Policy):
    """Fetches the indices that the next new items will get."""

    def setup(self):
        self.seen_count = 0

    def plan(self, recent):
        self.seen_count = max(self.seen_count, recent.item.max(initial=-1) + 1)
        return [range(self.seen_count, min(self.seen_count + 5, self.items))] * self.sites


class Observer(LearningRouter):
    def train(self, history):
        pass


@pytest.fixture(scope="module")
def futures(tmp_path_factory):
    return [write_scenario(tmp_path_factory.mktemp("future"), future) for future in (0, 1)]


@pytest.mark.parametrize(("study", "name"), ALGORITHMS)
def test_run_is_compiled_repeatable_and_described(futures, study, name):
    first, again = (run_study(futures[1], study, name) for _ in range(2))
    assert first[study].drop("cpu_s").equals(again[study].drop("cpu_s"))
    assert not any("plain Python" in note for note in first.manifest["notes"])
    assert STUDIES[study].registry.get_summary(name).endswith(".")


@pytest.mark.parametrize(
    ("study", "algorithm"),
    [*(entry for entry in ALGORITHMS if entry not in BOUNDS), ("caching", NextUnseen), ("routing", Observer)],
)
def test_future_changes_no_earlier_decision_or_exposed_value(futures, study, algorithm):
    first, second = (record_run(scenario, study, algorithm) for scenario in futures)
    assert len(first.decisions) > 10
    assert first.exposures
    assert find_difference(first.decisions, second.decisions) is None
    assert find_difference(first.exposures, second.exposures) is None


@pytest.mark.parametrize(("study", "name"), BOUNDS)
def test_bound_fails_the_contract_by_its_decisions(futures, study, name):
    first, second = (record_run(scenario, study, name) for scenario in futures)
    assert find_difference(first.decisions, second.decisions)


@pytest.mark.parametrize(
    ("study", "name"), [("routing", "spray-and-wait"), ("caching", NextUnseen), ("learning", "all")]
)
def test_no_exposed_array_is_unsigned(futures, study, name):
    snapshots = [snapshot for _, snapshot in record_run(futures[0], study, name).exposures]
    arrays = {
        path: value for snapshot in snapshots for path, value in snapshot.items() if hasattr(value, "dtype")
    }
    assert len(arrays) > 10
    assert [path for path, array in arrays.items() if array.dtype.kind == "u"] == []


def patch_after_init(patch, owner, change):
    initialize = owner.__init__
    patch.setattr(owner, "__init__", lambda self, *arguments: initialize(self, *arguments) or change(self))


def leak_item_order(patch):
    patch_after_init(patch, engine.CacheState, lambda caches: caches.seen_count.fill(len(caches.true_size)))


def leak_item_sizes(patch):
    patch_after_init(patch, engine.CacheState, lambda caches: np.copyto(caches.size, caches.true_size))


def leak_later_sizes(patch):
    patch_after_init(patch, engine.CacheState, lambda caches: setattr(caches, "first_size", caches.true_size))


def leak_users(patch):
    patch.setattr(features.FeatureView, "users", property(lambda view: view._features.users))


def leak_genres(patch):
    patch.setattr(features.FeatureView, "genres", property(lambda view: view._features.genres))


def leak_federation_tracks(patch):
    tracks = property(lambda self: self._engine.inputs.tracks.points)
    patch.setattr(federation.Federation, "tracks", tracks, raising=False)


def leak_message_count(patch):
    patch.setattr(routing_study, "estimate_live_messages", lambda *_: None)


def leak_later_messages(patch):
    def return_views(self, count):
        return traffic.MessageWorkload(*(column[:count] for column in dataclasses.astuple(self)[:4]))

    patch.setattr(traffic.MessageWorkload, "copy_prefix", return_views)


def leak_current_segment(patch):
    def get_current_motion(tracks, vehicles, times):
        trajectories = tracks.find_trajectories(vehicles, times)
        segments = tracks.find_segments(trajectories, times)
        step = tracks.points[segments + 1] - tracks.points[segments]
        return tracks.interpolate_positions(trajectories, times), step[:, X:] / step[:, TIME, None]

    for module in (situations, surroundings):
        patch.setattr(module, "get_position_and_velocity", get_current_motion)


def leak_labels(patch):
    """A vehicle gets each sample 3 minutes early, with a label that lies in its future."""
    create_task = learning_study.create_congestion_task

    def create_early_task(world, settings):
        task = create_task(world, settings)
        return dataclasses.replace(task, known_at=task.known_at - settings.horizon)

    patch.setattr(learning_study, "create_congestion_task", create_early_task)


@pytest.mark.parametrize(
    ("plant_leak", "study", "algorithm", "expected_path"),
    [
        (leak_item_order, "caching", NextUnseen, "place"),
        (leak_item_sizes, "caching", "lru", "size"),
        (leak_later_sizes, "caching", "lru", "size"),
        (leak_users, "caching", "popularity", "users"),
        (leak_genres, "caching", "popularity", "genres"),
        (leak_federation_tracks, "caching", "cafr", "tracks"),
        (leak_message_count, "routing", "epidemic", "arrived"),
        (leak_later_messages, "routing", Observer, "messages.created.base"),
        (leak_current_segment, "routing", Observer, "heading"),
        (leak_current_segment, "caching", "popularity", "3000 s"),
        (leak_labels, "learning", "all", "aggregate"),
    ],
)
def test_planted_leak_fails_the_contract(futures, monkeypatch, plant_leak, study, algorithm, expected_path):
    plant_leak(monkeypatch)
    first, second = (record_run(scenario, study, algorithm) for scenario in futures)
    differences = (
        find_difference(first.decisions, second.decisions),
        find_difference(first.exposures, second.exposures),
    )
    assert expected_path in str(differences)
