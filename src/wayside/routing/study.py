"""The routing study: compares routers by delivery ratio, latency and overhead."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from wayside.core.errors import InputError
from wayside.core.jit.hooks import run_with_interpreter_fallback, seed_compiled_generators
from wayside.core.last_value_cache import LastValueCache
from wayside.core.randomness import SeededGlobalGenerators
from wayside.core.registry import Algorithm
from wayside.io.datasets.messages import read_messages
from wayside.routing.inputs import RoutingInputs
from wayside.routing.interface import Router
from wayside.routing.metrics import compute_routing_outcome
from wayside.routing.routers.registry import ROUTERS
from wayside.routing.service import simulate_routing
from wayside.routing.settings import MessageFile, RoutingSettings
from wayside.routing.state import RoutingState
from wayside.routing.topology import build_topology
from wayside.routing.workload import (
    MessageWorkload,
    build_workload_from_rows,
    estimate_live_messages,
    generate_workload,
)
from wayside.study import (
    BarChart,
    Goal,
    GraphChart,
    InputProfile,
    LineChart,
    Metric,
    Outcome,
    Study,
    StudySettings,
    TradeoffChart,
    Trial,
)
from wayside.units import SIZE
from wayside.world.world import World

_SUGGESTED_MESSAGE_COUNT = 1500
_DELIVERY = Metric("delivery_ratio", "Delivered", "%")
_RELAYS = Metric("relays_per_message", "Relays per message")


@dataclass(frozen=True)
class RoutingTrial(Trial):
    """The routing inputs of one seed, on which each router is run."""

    inputs: RoutingInputs

    def check_setup(self, algorithm: Algorithm) -> int:
        """Set up the router at the largest table capacity, and return the bytes allocated."""
        assert isinstance(algorithm, Router)
        if algorithm._get_solver():
            return 0
        state = RoutingState(self.inputs, algorithm)
        state.bind_hooks(algorithm, use_interpreter=True)
        for capacity in self.inputs.slot_schedule.find_growth_capacities()[-1:]:
            state.grow_tables(algorithm, capacity)
        return algorithm._memory_budget.used_bytes

    def validate_algorithm(self, algorithm: Algorithm) -> None:
        """Raise `InputError` if the router cannot run on these inputs."""
        assert isinstance(algorithm, Router)
        algorithm._validate_inputs(self.inputs)

    def run_algorithm(self, algorithm: Algorithm) -> Outcome:
        """Simulate the router, or call its solver if it is a bound, and return the outcome."""
        assert isinstance(algorithm, Router)
        if solve := algorithm._get_solver():
            return compute_routing_outcome(self.inputs, solve(self.inputs), [])
        return run_with_interpreter_fallback(
            lambda use_interpreter: self._simulate_router(deepcopy(algorithm), use_interpreter)
        )

    def _simulate_router(self, router: Router, use_interpreter: bool) -> Outcome:
        seed_compiled_generators(self.inputs.seed)
        with SeededGlobalGenerators(self.inputs.seed):
            state, hooks = simulate_routing(self.inputs, router, use_interpreter)
            outcome = compute_routing_outcome(self.inputs, state, hooks.notes)
            return outcome.merge_extras(router._get_own_outcome())


class RoutingStudy(Study):
    """The study configured by a scenario's `[routing]` table."""

    name = "routing"
    title = "Routing"
    sort_order = 1
    settings_class = RoutingSettings
    registry = ROUTERS
    headline_metrics = (
        _DELIVERY,
        Metric("latency_mean_s", "Latency", "s"),
        Metric("hops_mean", "Hops"),
        _RELAYS,
        Metric("overhead_ratio", "Overhead"),
        Metric("control_bytes", "Control", "B"),
    )
    metrics_description = (
        "Latency and hops are means over delivered messages. A relay is any completed transfer; "
        "overhead is the relays that were not deliveries, per delivery. Control is all else that routers "
        "tell each other: tables, sightings and acknowledgements."
    )
    plan_columns = ("delivery_ratio", "latency_mean_s", "relays_per_message")
    sweep_example = '"routing.buffer" = ["5 MB", "50 MB"]'
    always_bounded_columns = (_DELIVERY.column,)
    sweep_metrics = (*headline_metrics[:2], *headline_metrics[3:5])
    charts = (
        BarChart(_DELIVERY),
        BarChart(_RELAYS),
        TradeoffChart(_RELAYS, _DELIVERY),
        LineChart(
            "latency",
            Metric("age_s", "Age of the message", "s"),
            Metric("delivery_ratio", "Delivered by then", "%"),
        ),
        LineChart("nodes", Metric("rank", "Nodes, the busiest first"), Metric("relayed", "Transfers sent")),
        GraphChart("networks", "level", "The learned Bayesian network of each period of the day"),
    )

    def __init__(self, settings: RoutingSettings, value_cache: LastValueCache) -> None:
        super().__init__(settings, value_cache)
        self.settings = settings
        if isinstance(source := settings.messages, MessageFile):
            self._message_log = read_messages(source.path, source.columns, source.date_order)
            if self._message_log.calendar.kind == "seconds":
                self.event_time_range = [
                    self._message_log.rows["time"][0],
                    self._message_log.rows["time"][-1],
                ]

    @staticmethod
    def get_goal(rows: pl.DataFrame) -> Goal:
        """Return the objective: delivery ratio, with relays per message as the cost."""
        return Goal(_DELIVERY, (_RELAYS,))

    @staticmethod
    def suggest_template_values(profile: InputProfile) -> dict[str, Any] | None:
        """Return a TTL and message interval (s) for `profile`, or None unless it is tracks or contacts."""
        duration, interval = profile.duration, profile.duration / _SUGGESTED_MESSAGE_COUNT
        if profile.kind == "contacts":
            return {"ttl": duration / 6, "every": interval}
        if profile.kind != "tracks":
            return None
        interval = max(interval, min(1.0, duration / 20))
        return {"ttl": min(7200.0, duration / 3), "every": interval, "uploads": profile.vehicle_count < 2}

    @staticmethod
    def get_changes_with_sites(settings: StudySettings) -> dict[str, Any]:
        """Return overrides that disable the spray curve and, if sites are unused, make them wired relays."""
        assert isinstance(settings, RoutingSettings)
        # Sites that take no part in routing would not affect the results.
        are_sites_unused = settings.site_role == "off" and settings.pattern != "vehicle-to-site"
        return {"spray_curve": []} | ({"sites": "wired", "buffers.sites": "1 TB"} if are_sites_unused else {})

    @staticmethod
    def get_changes_without_sites(settings: StudySettings) -> dict[str, Any] | None:
        """Return overrides that disable sites, or None unless the pattern is vehicle-to-vehicle."""
        assert isinstance(settings, RoutingSettings)
        buffers = {
            group: SIZE.format_value(size) for group, size in settings.buffers.items() if group != "sites"
        }
        return {"sites": "off", "buffers": buffers} if settings.pattern == "vehicle-to-vehicle" else None

    def create_trial(self, world: World, seed: int) -> RoutingTrial:
        """Build the workload, topology and channel of `world` for `seed`."""
        settings = self.settings
        if settings.site_role != "off" or settings.pattern in ("vehicle-to-site", "site-to-vehicle"):
            world.require_sites("routing through sites")
        workload, names = self._build_workload(world, seed)
        if not np.any(workload.created >= world.warmup):
            raise InputError(
                f"no message is created after the warm-up (`warmup` = {world.warmup:g} s)",
                "Shorten `warmup` or `messages.every`",
            )
        # Sites that neither relay, send nor receive are left out.
        max_endpoint = max(workload.source.max(), workload.destination.max())
        with_sites = bool(settings.site_role != "off" or max_endpoint >= world.vehicle_count)
        names = names if with_sites else world.movement.vehicle_names
        node_settings = [
            getattr(settings, key) for key in ("pattern", "site_role", "selfish", "buffer", "buffers")
        ]
        topology = self.value_cache(
            "topology",
            (world, names, node_settings),
            lambda: build_topology(world, settings, names, with_sites and len(world.sites) > 0),
        )
        if workload.size.min() > topology.buffer_size.max():
            raise InputError(
                f"the smallest message ({workload.size.min():,.0f} bytes) exceeds "
                f"the largest buffer ({topology.buffer_size.max():,.0f} bytes)",
                "Increase `buffer` or decrease `messages.size`",
            )
        if isinstance(settings.selfish, float):
            topology = topology.mark_selfish_vehicles(settings.selfish, seed)
        engine_settings = {
            name: getattr(settings, name) for name in ("setup_time", "send_order", "drop", "acknowledge")
        }
        timing = world.duration, world.warmup, settings.ttl or np.inf
        engine_settings |= {"movement": world.movement, "site_positions": world.sites.positions}
        engine_settings["initial_slots"] = estimate_live_messages(
            settings.generators, timing[2], world.duration
        )
        return RoutingTrial(
            RoutingInputs(
                topology, workload, world.create_channel(seed), *timing, seed=seed, **engine_settings
            )
        )

    def _build_workload(self, world: World, seed: int) -> tuple[MessageWorkload, list[str]]:
        source = self.settings.messages
        if not isinstance(source, MessageFile):
            return generate_workload(
                world, self.settings.generators, seed
            ), world.movement.vehicle_names + world.sites.names
        try:
            rows, dropped = world.movement.filter_to_time_window(
                self._message_log.rows, self._message_log.calendar, "message"
            )
            workload, names = build_workload_from_rows(world, rows, source.size)
        except InputError as error:
            raise error.with_location(source.path) from None
        self.read_statistics[source.path] = self._message_log.read_statistics.copy_with_dropped(dropped)
        self.read_statistics[source.path].check_row_loss(source.path)
        if unknown_names := names[world.vehicle_count + len(world.sites) :]:
            self.notes = [
                f"{len(unknown_names):,} of the messages' nodes are not in the trace, and meet no one."
            ]
        return workload, names
