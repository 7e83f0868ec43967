"""Two scenarios with one past, and a log of all that an algorithm sees and decides before they diverge."""

import dataclasses
import inspect
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import wayside
from wayside.caching import service as caching_engine
from wayside.caching.interface import Policy, PolicyHooks
from wayside.core.jit.packed_state import pack_state
from wayside.experiment.scenario.studies import STUDIES
from wayside.ml.federated import rounds as learning_engine
from wayside.routing.interface import Router, RouterHooks
from wayside.routing.routers import bound

DIVERGENCE_TIME, END_TIME = (
    3007.3,
    4800.0,
)  # No slot edge, request or message lies on it, nor a fix of the first future.
VEHICLE_COUNT, ITEM_COUNT, PAST_ITEM_COUNT = 12, 90, 40
EXPOSURE_INTERVAL = 200
PASSIVE_HOOKS = {"on_create", "on_meet", "on_transfer", "on_hit", "on_insert", "on_evict"}


def write_scenario(directory, future):
    """Write the inputs of future 0 or 1, and return their scenario."""
    past_rng, future_rng = np.random.default_rng(0), np.random.default_rng(1 + future)
    (directory / "log").mkdir()
    generate_tracks(past_rng, future_rng, future).write_csv(directory / "tracks.csv")
    generate_requests(past_rng, future_rng, future).write_csv(directory / "log/ratings.csv")
    generate_messages(past_rng, future_rng, future).write_csv(directory / "messages.csv")
    titles = [f"{item},film{item} topic{item % 7},genre{item % 3}" for item in range(ITEM_COUNT)]
    (directory / "log/movies.csv").write_text("\n".join(["movieId,title,genres", *titles]))
    (directory / "log/users.dat").write_text(
        "\n".join(f"{user}::F::{18 + user}::{user % 4}" for user in range(60))
    )
    (directory / "sites.csv").write_text("x,y\n300,300\n900,400\n600,900\n")
    return {
        "warmup": "10 min",
        "mobility": {"path": directory / "tracks.csv"},
        "sites": {"path": directory / "sites.csv"},
        "radio": {"site_range": "450 m"},
        "routing": {"ttl": "20 min", "buffer": "4 MB", "messages": {"path": directory / "messages.csv"}},
        "caching": {"capacity": 5, "requests": {"path": directory / "log"}},
        "learning": {
            "rounds": 28,
            "per_round": 2,
            "round_every": "100 s",
            "deadline": "90 s",
            "devices": {"uplink": ["100 B/s", "130 B/s"]},
        },
    }


def generate_tracks(past_rng, future_rng, future):
    """Random walks. In future 1, each vehicle turns mid-segment at `DIVERGENCE_TIME` and leaves coverage."""
    rows = []
    for vehicle in range(VEHICLE_COUNT):
        times = np.concatenate([[0], np.arange(11 + vehicle, END_TIME, 30), [END_TIME]])
        x, y = np.abs(np.cumsum(past_rng.normal(0, 120, (2, len(times))), axis=1) % 2400 - 1200)
        if future:
            turn = [np.interp(DIVERGENCE_TIME, times, axis) for axis in (x, y)]
            later = times > DIVERGENCE_TIME
            offset = (vehicle % 3 > 0) * np.minimum(40 * (times[later] - DIVERGENCE_TIME), 3000)
            drift = future_rng.normal(0, 10, later.sum())
            x, y = np.r_[x[~later], turn[0], turn[0] + offset], np.r_[y[~later], turn[1], turn[1] + drift]
            times = np.r_[times[~later], DIVERGENCE_TIME, times[later]]
        rows += [(f"v{vehicle}", *fix) for fix in zip(times, x, y, strict=True)]
    # Two more meet at 3,000 s. One is then on a segment of 10 nm, whose heading alone differs by future.
    step = np.roll([1e-8, 0], future)
    rows += [("w0", 2900, -900, -800), ("w0", 2990, -800, -800), ("w0", 3020, *(step - 800))]
    rows += [("w1", 3000, -800, -750), ("w1", 3020, -800, -750)]
    return pl.DataFrame(rows, {"vehicle": str, "time": float, "x": float, "y": float}, orient="row")


def generate_requests(past_rng, future_rng, future):
    """The catalogue is the same, but its other items come in another order, with other sizes and users."""
    times = np.arange(1, END_TIME, 2.0)
    is_past = times < DIVERGENCE_TIME
    items = np.where(
        is_past, *(rng.zipf(1.3, len(times)) % PAST_ITEM_COUNT for rng in (past_rng, future_rng))
    )
    items[:PAST_ITEM_COUNT] = past_rng.permutation(PAST_ITEM_COUNT)
    first = is_past.sum()
    new_items = future_rng.permutation(np.arange(PAST_ITEM_COUNT, ITEM_COUNT))
    items[first : first + 3 * len(new_items)] = np.repeat(new_items, 3)
    users = np.where(
        is_past,
        past_rng.integers(20, size=len(times)),
        future_rng.integers(30 + 20 * future, size=len(times)),
    )
    sizes = np.where(items < PAST_ITEM_COUNT, 1000 + items, future_rng.integers(1, 9000, ITEM_COUNT)[items])
    sizes += ~is_past * future_rng.integers(500, size=len(times))  # Items already seen grow, too.
    vehicles = [f"v{user % VEHICLE_COUNT}" for user in users]
    return pl.DataFrame({"time": times, "vehicle": vehicles, "user": users, "item": items, "size": sizes})


def generate_messages(past_rng, future_rng, future):
    """Future 1 has a burst that outgrows the first tables by message."""
    times = np.r_[
        np.arange(5, DIVERGENCE_TIME, 20.0), np.linspace(END_TIME - 100, END_TIME - 50, 5 + 1100 * future)
    ]
    is_past = times < DIVERGENCE_TIME
    draws = np.vstack(
        [past_rng.integers(11, size=(is_past.sum(), 2)), future_rng.integers(11, size=((~is_past).sum(), 2))]
    )
    ends = {"source": draws[:, 0], "destination": (draws.sum(axis=1) + 1) % VEHICLE_COUNT}
    return pl.DataFrame(
        {"time": times} | {role: [f"v{node}" for node in nodes] for role, nodes in ends.items()}
    )


def take_snapshot(value, path="", ancestors=()):
    """Return a copy of everything reachable from `value` through public names, by path."""
    if isinstance(value, np.ndarray):
        if value.dtype.names:
            return take_snapshot({name: value[name] for name in value.dtype.names}, path)
        # A view gives access to all of its base.
        return {path: value.copy(), f"{path}.base": np.size(value if value.base is None else value.base)}
    if isinstance(value, str | int | float | np.generic | None):
        return {path: value}
    if isinstance(value, np.random.Generator):
        return {path: str(value.bit_generator.state)}
    if id(value) in ancestors or inspect.isroutine(value) or isinstance(value, type | Path):
        return {}
    if isinstance(value, Mapping | list | tuple):
        members = dict(value if isinstance(value, Mapping) else enumerate(value))
    else:
        names = [name for name in dir(value) if not name.startswith(("_", "model_"))]
        members = {name: getattr(value, name, None) for name in names}
    parts = (
        take_snapshot(member, f"{path}.{name}", (*ancestors, id(value))) for name, member in members.items()
    )
    return {key: element for part in parts for key, element in part.items()}


@dataclasses.dataclass
class ObservationLog:
    """Entries of (time, snapshot), up to `DIVERGENCE_TIME`."""

    decisions: list = dataclasses.field(default_factory=list)
    exposures: list = dataclasses.field(default_factory=list)

    def add_decision(self, time, name, value):
        if time < DIVERGENCE_TIME:
            self.decisions.append((time, take_snapshot(value, name)))

    def add_exposure(self, time, name, value):
        if time < DIVERGENCE_TIME:
            self.exposures.append((time, take_snapshot(value, name)))


def find_difference(first, second):
    """Return a description of the first difference between two lists of entries, or None."""
    for (time, one), (other_time, other) in zip(first, second, strict=False):
        if time != pytest.approx(other_time) or one.keys() != other.keys():
            return f"at {time:g} s, other events or names: {sorted(one.keys() ^ other.keys())[:3]}"
        for path in one:
            if not are_close(one[path], other[path]):
                return f"at {time:g} s, {path}"
    return None if len(first) == len(second) else "the number of events"


def are_close(one, other):
    """The fix at `DIVERGENCE_TIME` changes earlier positions by a rounding error."""
    one, other = np.asarray(one), np.asarray(other)
    if one.shape != other.shape or one.dtype.kind != "f":
        return np.array_equal(one, other)
    return np.allclose(one, other, rtol=1e-6, atol=1e-6, equal_nan=True)


def run_study(scenario, study, algorithm):
    tables = {key: value for key, value in scenario.items() if key == study or key not in STUDIES}
    return wayside.run(tables, changes={f"{study}.algorithms": [algorithm]}, jobs=1)


def record_run(scenario, study, algorithm):
    """Run `algorithm`, a registered name or a class, and return its `ObservationLog`."""
    log, algorithm_class = ObservationLog(), STUDIES[study].registry.find_class(algorithm)
    with pytest.MonkeyPatch.context() as patch:
        instrument = {
            "routing": instrument_router,
            "caching": instrument_policy,
            "learning": instrument_scheme,
        }
        run_study(scenario, study, instrument[study](algorithm_class, log, patch))
    return log


def create_spy(algorithm_class, base, interface, log, observe):
    """Return a subclass that logs its calls, and `observe(self)` at intervals and after plain methods."""

    def wrap(name):
        def call_and_log(self, *arguments):
            if name != "setup" and self.now >= DIVERGENCE_TIME:
                return getattr(algorithm_class, name)(self, *arguments)
            is_hook = name in vars(interface)
            if not is_hook:
                log.add_exposure(self.now, name, arguments)
            result = getattr(algorithm_class, name)(self, *arguments)
            log.add_decision(self.now, name, (arguments if is_hook else (), result))
            is_last_meeting = name == "on_meet" and self.now >= 3000
            if not is_hook or is_last_meeting or len(log.decisions) % EXPOSURE_INTERVAL == 0:
                log.add_exposure(self.now, "self", observe(self))
            return result

        return call_and_log

    names = [name for name in (*vars(interface), "plan", "train") if not name.startswith("_")]
    overridden = [
        name for name in names if getattr(algorithm_class, name, None) is not getattr(base, name, None)
    ]
    methods = {*overridden, *PASSIVE_HOOKS.intersection(names), "setup"}
    return type("Spy", (algorithm_class,), {name: wrap(name) for name in methods})


def instrument_router(router_class, log, patch):
    def search_and_log(problem):
        """`bound` calls no hook, so its transfers are read from each message's path."""
        search = bound.EarliestArrivalSearch(problem)
        for message in range(
            problem.first_scored_message, np.searchsorted(problem.traffic.created, DIVERGENCE_TIME)
        ):
            bound._search_messages(pack_state(search), message, message + 1)
            node = search.destination[message]
            while search.delivered_at[message] > 0 and node != search.source[message]:
                log.add_decision(
                    search.arrival_time[node], "on_transfer", (search.parent[node], node, message)
                )
                node = search.parent[node]
        return search

    patch.setattr(bound, "compute_earliest_arrivals", search_and_log)
    return create_spy(router_class, Router, RouterHooks, log, lambda router: router)


def instrument_policy(policy_class, log, patch):
    apply_plan = caching_engine.CachingService.apply_plan

    def apply_plan_and_log(engine, contents):
        """An index says nothing of which item is fetched, so the log has the items' names."""
        names, seen_count = engine.inputs.demand.features.items, engine.caches.seen_count[0]
        fetched = [[names[item] if item < seen_count else f"draw {item}" for item in row] for row in contents]
        log.add_decision(engine.policy.now, "place", fetched)
        apply_plan(engine, contents)

    def observe(policy):
        snapshot = policy.surroundings.get_vehicles()
        federation = getattr(policy, "_federation", None)
        return policy, snapshot, np.arctan2(*snapshot.velocity.T), federation

    patch.setattr(caching_engine.CachingService, "apply_plan", apply_plan_and_log)
    return create_spy(policy_class, Policy, PolicyHooks, log, observe)


def instrument_scheme(scheme_class, log, patch):
    initialize = learning_engine.FederatedEngine.__init__

    def initialize_and_spy(engine, *arguments):
        initialize(engine, *arguments)
        for owner, name in [
            (engine.selector, "select"),
            (engine.selector, "observe"),
            (engine.server.aggregator, "aggregate"),
        ]:
            setattr(owner, name, wrap(engine, owner, name, getattr(owner, name)))

    def wrap(engine, owner, name, method):
        def call_and_log(*arguments):
            log.add_exposure(engine.jobs.now, name, (owner, arguments, engine.server.weights))
            result = method(*arguments)
            log.add_decision(engine.jobs.now, name, result)
            return result

        return call_and_log

    patch.setattr(learning_engine.FederatedEngine, "__init__", initialize_and_spy)
    return scheme_class
