"""Generated demand: Zipf popularity, taste groups, popularity drift and sequential requests."""

import math

import numpy as np
import polars as pl

from wayside.caching.settings import TasteSettings
from wayside.caching.workload import CatalogueSize
from wayside.core.arrays import FloatArray, IntArray, compute_ragged_indices
from wayside.core.errors import InputError
from wayside.core.randomness import create_rng
from wayside.world.world import World

MAX_REQUESTS = 50_000_000
_SECONDS_PER_HOUR = 3600.0
_MIN_INDEX_LIMIT = 50_000


def compute_catalogue_size(world: World, settings: TasteSettings) -> CatalogueSize:
    """Return the catalogue's size from the settings alone, so that it reveals nothing about any request."""
    generation_count = 1 + math.ceil(world.duration / _SECONDS_PER_HOUR * settings.drift)
    mean_request_count = world.vehicle_count * world.duration / settings.every
    max_requested = math.ceil(mean_request_count + 8 * math.sqrt(mean_request_count) + 64)
    return CatalogueSize(settings.items * generation_count, max(max_requested, _MIN_INDEX_LIMIT))


def generate_requests(world: World, settings: TasteSettings, seed: int) -> pl.DataFrame:
    """Return rows of `time` (s), `vehicle` and `item`, sorted by time.

    Each vehicle on the road makes requests as a Poisson process with the mean interval `settings.every`.
    """
    tracks, rng = world.tracks, create_rng(seed, "demand")
    expected_counts = (tracks.end_times - tracks.start_times) / settings.every
    if expected_counts.sum() > MAX_REQUESTS:
        raise InputError(
            f"`every` = {settings.every:g} s would generate {expected_counts.sum():,.0f} requests",
            f"Increase `every` to generate at most {MAX_REQUESTS:,}",
        )
    trajectory, _ = compute_ragged_indices(rng.poisson(expected_counts))
    time = rng.uniform(tracks.start_times[trajectory], tracks.end_times[trajectory])
    time = time[np.lexsort((time, trajectory))]
    vehicle = tracks.vehicle[trajectory]
    # Each taste group rotates the popularity ranking, so a rank maps to a different item per group.
    zipf_weights = np.arange(1.0, settings.items + 1) ** -settings.zipf
    rank = rng.choice(settings.items, len(time), p=zipf_weights / zipf_weights.sum())
    group = 1 + _assign_taste_groups(world, settings.groups, rng)[vehicle]
    shift = np.where(
        rng.random(len(time)) < settings.taste, group * settings.items // (settings.groups + 1), 0
    )
    sampled_item = _apply_popularity_drift((rank + shift) % settings.items, time, settings, rng)
    is_sequential = (rng.random(len(time)) < settings.follow) & (np.diff(trajectory, prepend=-1) == 0)
    # A sequential request is for the previous request's item number plus one.
    sequence_start = np.maximum.accumulate(np.where(is_sequential, 0, np.arange(len(time))))
    item = (sampled_item[sequence_start] + np.arange(len(time)) - sequence_start) % compute_catalogue_size(
        world, settings
    ).item_count
    return pl.DataFrame({"time": time, "vehicle": vehicle, "item": item}).sort("time", maintain_order=True)


def _assign_taste_groups(world: World, group_count: int, rng: np.random.Generator) -> IntArray:
    """Return each vehicle's random taste group. The vehicles of one bus line share a group."""
    groups = rng.integers(group_count, size=world.vehicle_count)
    first_vehicle_by_line: dict[str, int] = {}
    for vehicle, line in enumerate(world.movement.first_lines or []):
        if line not in ("", "taxi", "commuter"):
            groups[vehicle] = groups[first_vehicle_by_line.setdefault(line, vehicle)]
    return groups


def _apply_popularity_drift(
    rank: IntArray, time: FloatArray, settings: TasteSettings, rng: np.random.Generator
) -> IntArray:
    """Map ranks to item numbers. Each rank gets a new item `drift` times an hour, at a random phase."""
    generation = (time / _SECONDS_PER_HOUR * settings.drift + rng.random(settings.items)[rank]).astype(
        np.int64
    )
    return np.asarray(generation * settings.items + rng.permutation(settings.items)[rank])
