"""Cache policies, the caching service and its metrics, on small request logs and reference data."""

from collections import OrderedDict
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from worlds import SMALL_CITY, build_world, create_world

import wayside
from wayside import InputError
from wayside.caching import Policy, Predictor
from wayside.caching.downloads import Downloads
from wayside.caching.policies.evicting import Fifo, Lru, RandomEviction
from wayside.caching.policies.ranked import Belady, Lfu
from wayside.caching.policies.s3_fifo import S3Fifo
from wayside.caching.predictors.counting import Clairvoyant, Popularity
from wayside.caching.predictors.sequence import Lookahead
from wayside.caching.request_generator import generate_requests
from wayside.caching.service import CachingInputs
from wayside.caching.settings import CachingSettings, TasteSettings
from wayside.caching.trial import CachingTrial
from wayside.caching.workload import assign_requests_to_vehicles, build_demand
from wayside.io.datasets.catalogue import Catalogue
from wayside.io.datasets.requests import read_requests

STATIONARY_PATH = [(0, 0, 0), (1e6, 0, 0)]
RADIO = {"rate": "100 B/s", "wire_rate": "400 B/s", "macro_rate": "10 B/s", "site_range": "100 m"}


def run_policy(
    policy,
    items,
    sites=0,
    capacity=2,
    slots=(),
    warmup=0,
    size=100,
    path=STATIONARY_PATH,
    radio=RADIO,
    **settings,
):
    """Run `policy` at one request per second. Vehicles 0 and 1 are at wired sites; 2 is out of range."""
    world = create_world(
        [path, [(0, 500, 0), (1e6, 500, 0)], [(0, 9e3, 0), (1e6, 9e3, 0)]],
        [(0, 0), (500, 0)],
        warmup,
        **radio,
    )
    rows = pl.DataFrame({"time": settings.pop("time", np.arange(len(items), dtype=float)), "item": items})
    rows = rows.with_columns(
        vehicle=np.broadcast_to(sites, len(items)) % 3, size=np.broadcast_to(size, len(items))
    )
    demand = build_demand(world, rows, 100.0, Catalogue())
    inputs = CachingInputs(demand, world, capacity, 3.0, np.array(slots, float), 0)
    return CachingTrial(
        inputs, Downloads.from_demand(demand, world, 0), CachingSettings.parse(settings)
    ).run_algorithm(policy)


def replay_requests(*args, **options):
    return run_policy(*args, **options).metrics


def test_delay_and_backhaul_depend_on_serving_tier():
    metrics = replay_requests(
        Lru(), [0, 0, 0, 0], sites=[0, 0, 1, -1]
    )  # Macro cell, hit, neighbour, macro cell.
    assert (metrics["hit_ratio"], metrics["neighbour_hit_ratio"]) == (0.25, 0.25)
    assert metrics["delay_mean_s"] == pytest.approx((10 + 1 + 1.25 + 10) / 4)
    assert metrics["backhaul_ratio"] == 0.75


@given(st.lists(st.integers(0, 9), min_size=1, max_size=80), st.integers(0, 6))
def test_lru_matches_ordered_dict_reference(items, capacity):
    cached, hits = OrderedDict(), 0
    for item in items:
        hits += cached.pop(item, 0)
        cached[item] = 1
        if len(cached) > capacity:
            cached.popitem(last=False)
    assert replay_requests(Lru(), items, capacity=capacity)["hits"] == hits


def test_lru_matches_che_approximation():
    probabilities = np.arange(1.0, 1001) ** -0.8
    probabilities /= probabilities.sum()
    characteristic_time = brentq(lambda time: np.sum(1 - np.exp(-probabilities * time)) - 100, 1, 1e6)
    items = np.random.default_rng(0).choice(1000, 200_000, p=probabilities)
    expected = np.sum(probabilities * (1 - np.exp(-probabilities * characteristic_time)))
    assert replay_requests(Lru(), items, capacity=100)["hit_ratio"] == pytest.approx(expected, abs=0.005)


def test_popularity_prefetches_from_past_requests_and_counts_backhaul():
    metrics = replay_requests(Popularity(), [0, 0, 1, 1, 0, 1], capacity=1, slots=[3], warmup=3)
    assert (metrics["hits"], metrics["prefetched_bytes"]) == (1, 200)
    assert metrics["backhaul_ratio"] == pytest.approx((200 + 200) / 300)


@pytest.mark.parametrize(("half_life", "hits"), [(1000, 0), (1, 1)])
def test_popularity_counts_decay_with_half_life(half_life, hits):
    policy = Popularity(half_life=half_life)
    assert replay_requests(policy, [0, 0, 0, 1, 1, 1], capacity=1, slots=[4.5], warmup=5)["hits"] == hits


def test_plan_over_capacity_is_rejected():
    class OverfillingPolicy(Policy):
        def plan(self, recent):
            return [[0, 1, 2], []]

    with pytest.raises(InputError, match="too many items"):
        replay_requests(OverfillingPolicy(), [0, 1, 2], slots=[1])


def test_generated_requests_match_zipf_distribution_and_rate():
    world = build_world({"mobility": {"generator": "parked", "vehicles": 100}})
    settings = TasteSettings(every="1 min", items=50, zipf=1, taste=0, follow=0, drift=0)
    counts = np.sort(np.bincount(generate_requests(world, settings, 0)["item"]))[::-1]
    assert counts.sum() == pytest.approx(100 * 720, rel=0.02)
    assert counts[:5] / counts[0] == pytest.approx(1 / np.arange(1, 6), rel=0.06)


def test_vehicle_assignment_preserves_request_order_and_user_vehicle(write_file):
    log = read_requests(
        write_file(
            "r.csv", "time,user,item\n" + "".join(f"{index},{index % 4},{index}\n" for index in range(40))
        )
    )
    rows = assign_requests_to_vehicles(create_world([[(0, 0, 0), (100, 1, 0)]] * 9), log, 0)
    assert rows["item"].to_list() == [str(index) for index in range(40)]
    assert rows["time"].is_sorted()
    assert rows.select("user", "vehicle").n_unique() == 4


def test_log_with_unknown_vehicles_is_rejected(write_file):
    requests = {"path": write_file("r.csv", "time,vehicle,item\n4000,tram,1\n")}
    with pytest.raises(InputError, match='no track, such as "tram"'):
        wayside.run(SMALL_CITY | {"caching": {"requests": requests}})


def test_movielens_corridor_matches_independent_replay(shared_directory):
    changes = {"caching.algorithms": ["lru", "popularity"]}
    lru, popularity = wayside.run(shared_directory / "cases/corridor/scenario.toml", changes=changes)[
        "caching"
    ].to_dicts()
    assert (lru["requests"], lru["hits"]) == (30_039, pytest.approx(4367, abs=10))
    assert popularity["hit_ratio"] >= 0.27


@pytest.mark.parametrize(("policy", "hits"), [(Fifo, 2), (Lru, 2), (Lfu, 3), (Belady, 4)])
def test_policy_hit_count_on_short_log(policy, hits):
    assert replay_requests(policy(), [0, 0, 1, 0, 2, 3, 0, 1])["hits"] == hits


def test_s3_fifo_retains_reused_item_during_scan():
    items = [0, 0, 0, *range(1, 40), 0]
    assert (
        replay_requests(S3Fifo(), items, capacity=10)["hits"],
        replay_requests(Lru(), items, capacity=10)["hits"],
    ) == (3, 2)


def test_random_eviction_hit_ratio_is_proportional_to_capacity():
    items = np.random.default_rng(0).integers(50, size=20_000)
    assert replay_requests(RandomEviction(), items, capacity=10)["hit_ratio"] == pytest.approx(0.2, abs=0.01)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=14), st.integers(1, 3))
def test_belady_matches_exhaustive_search(items, capacity):
    @cache
    def compute_max_hits(index, cached):
        if index == len(items):
            return 0
        if items[index] in cached:
            return 1 + compute_max_hits(index + 1, cached)
        with_item = cached | {items[index]}
        return max(
            compute_max_hits(index + 1, contents)
            for contents in (with_item, *(with_item - {victim} for victim in with_item))
            if len(contents) <= capacity
        )

    assert replay_requests(Belady(), items, capacity=capacity)["hits"] == compute_max_hits(0, frozenset())


@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=60),
    st.sampled_from([RandomEviction, Fifo, Lru, Lfu, S3Fifo, Belady, Popularity, Lookahead]),
    st.integers(0, 99),
)
def test_used_bytes_match_contents_and_stay_within_capacity(items, policy_class, seed):
    rng = np.random.default_rng(seed)
    policy, sizes, sites = (
        policy_class(),
        rng.integers(11 * (1 + np.array(items))),
        rng.integers(3, size=len(items)),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wayside.caching.trial.deepcopy", lambda policy: policy)
        replay_requests(policy, items, sites, capacity="75 B", size=sizes, slots=[5, 20, 40])
    assert (policy.holds @ policy.weight).tolist() == policy.used.tolist()
    assert policy.used.max() <= 75


class SizeRecorder(Lru):
    def setup(self):
        super().setup()
        self.sizes = self.table((4,))

    def on_hit(self, site, item):
        self.sizes[self.request] = self.size[item]

    def metrics(self):
        return {f"size_{request}": size for request, size in enumerate(self.sizes)}


def test_policy_sees_the_largest_size_so_far():
    metrics = replay_requests(SizeRecorder(), [0, 0, 0, 0], size=[30, 10, 70, 50])
    assert [metrics[f"size_{request}"] for request in (1, 2, 3)] == [30, 70, 70]


def test_growing_item_evicts_others_once_its_size_is_logged():
    # Both fit until item 1 grows from 10 B to 90 B, which evicts item 0 before its last request.
    metrics = replay_requests(Lru(), [0, 1, 0, 1, 1, 0], capacity="100 B", size=[40, 10, 40, 10, 90, 40])
    assert (metrics["hits"], metrics["byte_hit_ratio"]) == (3, (40 + 90 + 90) / 390)


def test_large_item_evicts_multiple_items_and_weights_byte_hit_ratio():
    metrics = replay_requests(Lru(), [0, 1, 2, 2, 1], capacity="100 B", size=[40, 40, 90, 90, 40])
    assert (metrics["hits"], metrics["byte_hit_ratio"]) == (1, 90 / 300)


def test_prefetched_item_misses_until_transfer_completes():
    # Each prefetch takes 2.5 s on the wired link, and they are sequential.
    metrics = replay_requests(
        Clairvoyant(), [0, 0, 1, 0, 1, 1], slots=[0], radio=RADIO | {"wire_rate": "40 B/s"}
    )
    assert metrics["hits"] == 2


def test_interrupted_download_completes_over_macro_cell():
    metrics = replay_requests(Lru(), [0, 0], warmup=1, path=[(0, 0, 0), (3, 200, 0), (1e6, 200, 0)])
    assert (metrics["interrupted"], metrics["byte_hit_ratio"]) == (1, 0.5)
    assert metrics["delay_mean_s"] == pytest.approx(0.5 + 50 / 10)


def test_concurrent_downloads_share_bandwidth():
    radio = {"model": "highway", "shadowing": False, "fading": False, "site_range": "100 m"}
    sequential_delay, concurrent_delay = (
        replay_requests(Lru(), [0, 0, 0], time=np.array(times), warmup=1, radio=radio)["delay_mean_s"]
        for times in ([0, 5, 9.0], [0, 5, 5.0])
    )
    assert concurrent_delay == pytest.approx(2 * sequential_delay)


def test_macro_cache_hit_avoids_origin_fetch():
    metrics = replay_requests(
        Lru(), [0, 0, 1, 0], sites=2, macro_cache={"capacity": 1, "origin_rate": "50 B/s"}
    )
    assert (metrics["macro_hit_ratio"], metrics["origin_ratio"], metrics["delay_mean_s"]) == (
        0.25,
        0.75,
        10 + 0.75 * 2,
    )


def test_qoe_counts_users_and_traffic_load_counts_requests():
    metrics = replay_requests(Lru(), [0, 0, 0, 0], sites=[0, 0, 0, 2], qoe_threshold=1)
    assert (metrics["qoe"], metrics["traffic_load"]) == (0.5, 0.5)


class FixedDemandPredictor(Predictor):
    def demand(self):
        return np.array([[3.0, 2, 1.5], [2.5, 2, 1]])[:, : self.history.items]


def get_planned_items(policy, **options):
    plans = run_policy(policy, [0, 1, 2, 0], capacity=1, slots=[3], export_plans=True, **options)
    return plans.tables["plans"]["site", "item"].rows()


def test_cooperative_placement_gives_neighbours_different_items():
    assert get_planned_items(FixedDemandPredictor()) == [("site 1", "0"), ("site 2", "0")]
    assert get_planned_items(FixedDemandPredictor(placement="cooperative")) == [
        ("site 1", "0"),
        ("site 2", "1"),
    ]


def test_item_with_utility_below_prefetch_cost_is_not_fetched():
    assert get_planned_items(FixedDemandPredictor(prefetch_cost=100)) == []


@pytest.mark.parametrize(
    ("log", "hits"),
    [("cloudphysics", {100: 13_657, 1000: 19_049, 10_000: 34_434}), ("nasa-http", {10: 1510, 100: 6451})],
)
def test_log_without_mobility_replays_on_single_cache(shared_directory, log, hits):
    caching = {"algorithms": ["lru"], "requests": {"path": shared_directory / "data/requests" / log}}
    assert {
        capacity: wayside.run({"caching": caching | {"capacity": capacity}})["caching"]["hits"][0]
        for capacity in hits
    } == hits


def test_cooperative_placement_weights_savings_by_item_size():
    assert get_planned_items(FixedDemandPredictor(placement="cooperative"), size=[10, 10, 90, 10])[0] == (
        "site 1",
        "2",
    )


class NextUnseenIndexPolicy(Policy):
    def plan(self, recent):
        seen_count = len(self.features.items)
        return [range(seen_count, min(seen_count + int(self.capacity), self.items)), []]


def test_placing_the_next_unseen_indices_is_no_better_than_a_random_draw():
    request_count, capacity = 6000, 300
    metrics = replay_requests(
        NextUnseenIndexPolicy(),
        np.arange(request_count),
        capacity=capacity,
        slots=range(0, request_count, 50),
        radio=RADIO | {"wire_rate": "1 GB/s"},
    )
    assert 0.7 * capacity / request_count < metrics["hit_ratio"] <= capacity / request_count


@given(st.lists(st.integers(0, 11), min_size=4, max_size=40), st.integers(0, 99))
def test_placeholders_keep_the_capacity_and_the_hooks_consistent(items, seed):
    class ConsistencyChecker(Policy):
        def setup(self):
            self.cached, self.score_rng = set(), np.random.default_rng(seed)

        def on_insert(self, site, item):
            self.cached.add((site, item))

        def on_evict(self, site, item):
            self.cached.remove((site, item))

        def plan(self, recent):
            assert self.cached == set(zip(*np.nonzero(self.holds), strict=True))
            assert self.used.tolist() == (self.holds @ self.size).tolist()
            assert self.used.max() <= self.capacity
            return [self.best(self.score_rng.random(self.items)) for _ in range(self.sites)]

    sizes = 60 + 10 * np.array(items)
    assert replay_requests(
        ConsistencyChecker(), items, capacity="400 B", size=sizes, slots=range(0, len(items), 3)
    )["requests"] == len(items)


def test_generated_catalogue_size_does_not_depend_on_the_requests():
    class ItemCountReporter(Policy):
        def metrics(self):
            return {"item_count": self.items}

    caching = {"algorithms": [ItemCountReporter], "requests": {"items": 300}}
    assert (
        wayside.run(SMALL_CITY | {"seeds": 3, "caching": caching}, jobs=1)["caching"]["item_count"].to_list()
        == [600] * 3
    )
