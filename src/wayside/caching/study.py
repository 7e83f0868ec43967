"""The caching study: compares policies by hit ratio, delay and backhaul traffic."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from wayside.caching.downloads import Downloads
from wayside.caching.interface import Policy, get_capabilities
from wayside.caching.policies.registry import POLICIES
from wayside.caching.request_generator import compute_catalogue_size, generate_requests
from wayside.caching.service import CachingInputs
from wayside.caching.settings import CachingSettings, TasteSettings
from wayside.caching.trial import CachingTrial
from wayside.caching.workload import (
    Demand,
    assign_requests_to_vehicles,
    build_demand,
    match_requests_to_vehicles,
    prepare_single_cache_requests,
)
from wayside.core.arrays import FloatArray
from wayside.core.errors import InputError
from wayside.core.last_value_cache import LastValueCache
from wayside.core.registry import Algorithm
from wayside.io.datasets.catalogue import Catalogue, read_catalogue
from wayside.io.datasets.requests import find_ratings_file_name, read_requests
from wayside.io.read_statistics import ReadStatistics
from wayside.io.settings import TableSource
from wayside.study import (
    AlgorithmTraits,
    BarChart,
    Goal,
    InputProfile,
    LineChart,
    Metric,
    Study,
    StudySettings,
)
from wayside.world.world import World

MAX_SLOTS = 10_000_000
_MAX_SUGGESTED_REQUESTS = 200_000

_EDGE_HITS = Metric("edge_hit_ratio", "Roadside hits", "%")
_HITS = Metric("hit_ratio", "Hits", "%")
_BACKHAUL = Metric("backhaul_ratio", "Backhaul per byte")
_COVERED = Metric("covered_ratio", "In coverage", "%")
_QOE = Metric("qoe", "Users satisfied", "%")
_DELAY = Metric("delay_mean_s", "Delay", "s")


class CachingStudy(Study):
    """Loads or generates the requests, and creates a `CachingTrial` for each world and seed."""

    name = "caching"
    title = "Caching"
    sort_order = 2
    settings_class = CachingSettings
    needs_sites = True
    registry = POLICIES
    headline_metrics = (
        _EDGE_HITS,
        _HITS,
        Metric("neighbour_hit_ratio", "Neighbour hits", "%"),
        _DELAY,
        _BACKHAUL,
        _COVERED,
    )
    metrics_description = (
        "Roadside hits are the share of all requests found at the serving site (hits) or at a wired "
        "neighbour; those made out of coverage go to the macro cell. Backhaul is the bytes brought from "
        "elsewhere, prefetches included, per byte requested."
    )
    plan_columns = ("edge_hit_ratio", "hit_ratio", "delay_mean_s", "backhaul_ratio")
    supports_storage_sizing = True
    sweep_example = '"caching.capacity" = [50, 200]'
    sweep_metrics = (_EDGE_HITS, _BACKHAUL, _DELAY, _QOE)
    charts = (
        BarChart(_EDGE_HITS),
        BarChart(_HITS),
        BarChart(_DELAY),
        BarChart(_BACKHAUL),
        BarChart(_QOE),
        LineChart("series", Metric("time_s", "Time", "s"), _HITS),
    )

    def __init__(self, settings: CachingSettings, value_cache: LastValueCache) -> None:
        super().__init__(settings, value_cache)
        self.settings, self._catalogue = settings, Catalogue()
        if isinstance(source := settings.requests, TableSource):
            self._request_log = value_cache(
                "log", source, lambda: read_requests(source.path, source.columns, source.date_order)
            )
            self.event_time_range = [self._request_log.rows["time"][0], self._request_log.rows["time"][-1]]
            if find_ratings_file_name(source.path):
                self._catalogue = value_cache("catalogue", source, lambda: read_catalogue(source.path))

    @staticmethod
    def get_goal(rows: pl.DataFrame) -> Goal:
        """Return the edge hit ratio as the goal, with delay and backhaul as cost metrics."""
        return Goal(_EDGE_HITS, (_DELAY, _BACKHAUL))

    @staticmethod
    def get_traits(algorithm: Algorithm) -> AlgorithmTraits:
        """Return whether the policy sees the future, its capabilities, and those that it bounds."""
        assert isinstance(algorithm, Policy)
        return AlgorithmTraits(
            algorithm.sees_future, get_capabilities(algorithm), algorithm.get_bounded_capabilities()
        )

    @classmethod
    def get_bounded_columns(cls, settings: StudySettings, has_wires: bool) -> list[str]:
        """Return the hit ratio columns for which the bounds are optimal.

        The bounds treat each site in isolation, and are optimal only if all items have the same weight.
        """
        assert isinstance(settings, CachingSettings)
        if isinstance(settings.capacity, str):
            return []
        return [_HITS.column] if has_wires else [_HITS.column, _EDGE_HITS.column]

    @staticmethod
    def add_derived_columns(rows: pl.DataFrame) -> pl.DataFrame:
        """Add `edge_hit_ratio`, the sum of the local and neighbour hit ratios, if `rows` lacks it."""
        edge_hit_ratio = (pl.col("hit_ratio") + pl.col("neighbour_hit_ratio")).alias(_EDGE_HITS.column)
        return rows if _EDGE_HITS.column in rows else rows.with_columns(edge_hit_ratio)

    @staticmethod
    def suggest_template_values(profile: InputProfile) -> dict[str, Any] | None:
        """Return scenario template values scaled to the input, or None for an unsupported kind of input."""
        duration = profile.duration
        if profile.kind == "requests":
            return {
                "log": profile.source,
                "capacity": max(1, profile.item_count // 10),
                "slot": duration / 100,
            }
        if profile.kind == "sites":
            return {"every": 60.0, "slot": 600.0}
        interval = max(min(60.0, duration / 50), duration * profile.vehicle_count / _MAX_SUGGESTED_REQUESTS)
        return {"every": interval, "slot": min(600.0, duration / 20)} if profile.kind == "tracks" else None

    def create_trial(self, world: World, seed: int) -> CachingTrial:
        """Return the trial for `world` and `seed`, reusing the last demand if its inputs are unchanged."""
        world.require_sites("caching")
        settings, slot_starts = self.settings, self._compute_slot_starts(world)
        demand, downloads, self.read_statistics = self.value_cache(
            "demand",
            (world, seed, settings.requests, settings.item_size),
            lambda: self._build_demand_and_downloads(world, seed),
        )
        inputs = CachingInputs(demand, world, settings.capacity, settings.slot, slot_starts, seed)
        return CachingTrial(inputs, downloads, settings)

    def _build_demand_and_downloads(
        self, world: World, seed: int
    ) -> tuple[Demand, Downloads, dict[Path, ReadStatistics]]:
        source, catalogue_size, read_statistics = self.settings.requests, None, {}
        if isinstance(source, TasteSettings):
            rows, catalogue_size = (
                generate_requests(world, source, seed),
                compute_catalogue_size(world, source),
            )
        else:
            rows, read_statistics[source.path] = self._select_requests(world, source, seed)
            read_statistics[source.path].check_row_loss(source.path)
        demand = build_demand(world, rows, self.settings.item_size, self._catalogue, seed, catalogue_size)
        return demand, Downloads.from_demand(demand, world, seed), read_statistics

    def _select_requests(
        self, world: World, source: TableSource, seed: int
    ) -> tuple[pl.DataFrame, ReadStatistics]:
        if not world.has_positions:
            return prepare_single_cache_requests(self._request_log), self._request_log.read_statistics
        if "vehicle" not in self._request_log.rows.columns:
            return assign_requests_to_vehicles(
                world, self._request_log, seed
            ), self._request_log.read_statistics
        try:
            rows, dropped_counts = match_requests_to_vehicles(world, self._request_log)
        except InputError as error:
            raise error.with_location(source.path) from None
        return rows, self._request_log.read_statistics.copy_with_dropped(dropped_counts)

    def _compute_slot_starts(self, world: World) -> FloatArray:
        """Return the start time of each slot (s), aligned to multiples of `slot` in local time."""
        slot = self.settings.slot
        if world.duration / slot > MAX_SLOTS:
            raise InputError(
                f"a slot of {slot:g} s gives over {MAX_SLOTS:,} slots in {world.duration:g} s",
                "Increase `slot`",
                location="caching.slot",
            )
        return np.arange(-float(world.movement.clock.to_local_time(0.0)) % slot, world.duration, slot)
