"""The message workload, generated or read from a file."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wayside.core.arrays import Array, FloatArray, IdArray
from wayside.core.errors import InputError
from wayside.core.randomness import create_rng
from wayside.io.traces.the_one_events import parse_host_number
from wayside.routing.node_groups import NodeGroups
from wayside.routing.settings import MessageSettings
from wayside.world.mobility.presence import sample_present_vehicles
from wayside.world.world import World

MAX_MESSAGES = 10_000_000
_INITIAL_SLOTS_FOR_FILE = 1024


@dataclass(frozen=True)
class MessageWorkload:
    """Messages in order of creation; `created` is in s and `size` in bytes. Sites follow the vehicles."""

    created: FloatArray
    source: IdArray
    destination: IdArray
    size: FloatArray
    names: list[str] | None = None

    def __len__(self) -> int:
        return len(self.created)

    def copy_prefix(self, count: int) -> "MessageWorkload":
        """Return a copy of the first `count` messages; a view would keep the later ones reachable."""
        columns: list[Array] = [self.created, self.source, self.destination, self.size]
        created, source, destination, size = (column[:count].copy() for column in columns)
        return MessageWorkload(created, source, destination, size)


def estimate_live_messages(generators: list[MessageSettings], ttl: float, duration: float) -> int:
    """Return a likely bound on the messages alive at once, from the generators that start first."""
    if not generators:
        return _INITIAL_SLOTS_FOR_FILE
    start, count = min(generator.start for generator in generators), 0.0
    for generator in (generator for generator in generators if generator.start == start):
        (min_interval, max_interval), span = generator.every, min(duration, generator.end or duration) - start
        mean_count = max(0.0, min(ttl, span)) / ((min_interval + max_interval) / 2)
        count += mean_count + 1 + 3 * mean_count**0.5 * (min_interval < max_interval)
    return int(count)


def generate_workload(world: World, generators: list[MessageSettings], seed: int) -> MessageWorkload:
    """Return the messages of all `generators`, merged in order of creation."""
    # The first generator uses `seed` itself, so adding another leaves its messages unchanged.
    parts = [
        _generate_messages(world, generator, seed + (index << 32))
        for index, generator in enumerate(generators)
    ]
    columns = [
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("created", "source", "destination", "size")
    ]
    created, source, destination, size = (column[np.argsort(columns[0], kind="stable")] for column in columns)
    return MessageWorkload(created, source, destination, size)


def _generate_messages(world: World, settings: MessageSettings, seed: int) -> MessageWorkload:
    """Generate messages between vehicles present at each creation time, or within the specified groups."""
    end = min(world.duration, settings.end or np.inf)
    created = settings.start + _sample_creation_times(max(end - settings.start, 0), settings, seed)
    if world.vehicle_count < 2 and settings.pattern == "vehicle-to-vehicle":
        raise InputError(
            f'`pattern` "vehicle-to-vehicle" requires at least 2 vehicles, got {world.vehicle_count}',
            "Add vehicles or set another `pattern`",
        )
    present_vehicles = sample_present_vehicles(world.tracks, created, create_rng(seed, "endpoints"))
    # If too few vehicles are present, an absent vehicle is the endpoint.
    draws = create_rng(seed, "absent endpoints").random((len(created), 3))
    source = np.where(
        present_vehicles[:, 0] < 0, draws[:, 0] * world.vehicle_count, present_vehicles[:, 0]
    ).astype(np.int32)
    fallback_destination = (source + 1 + draws[:, 1] * (world.vehicle_count - 1)).astype(
        np.int32
    ) % world.vehicle_count
    destination = np.where(present_vehicles[:, 1] < 0, fallback_destination, present_vehicles[:, 1])
    if settings.pattern == "vehicle-to-site":
        destination = np.full_like(source, world.vehicle_count)
    elif settings.pattern == "site-to-vehicle":
        source, destination = (world.vehicle_count + draws[:, 2] * len(world.sites)).astype(np.int32), source
    if settings.sources or settings.destinations:
        source, destination = _sample_group_endpoints(world, settings, source, destination, draws)
    size = np.round(create_rng(seed, "message sizes").uniform(*settings.size, len(created)))
    return MessageWorkload(created, source, destination, size)


def _sample_group_endpoints(
    world: World, settings: MessageSettings, source: IdArray, destination: IdArray, draws: FloatArray
) -> tuple[IdArray, IdArray]:
    groups = NodeGroups(
        world.movement.vehicle_names,
        world.movement.first_lines or [],
        np.zeros(world.vehicle_count, np.bool_),
    )
    senders, receivers = (
        np.flatnonzero(
            groups.get_member_mask(getattr(settings, key) or "vehicles", f"messages.{key}")
        ).astype(np.int32)
        for key in ("sources", "destinations")
    )
    if len(receivers) == 1 and settings.pattern == "vehicle-to-vehicle":
        senders = senders[senders != receivers[0]]
    if not (len(senders) and len(receivers)):
        raise InputError(
            f"`sources` = {settings.sources!r} and `destinations` = {settings.destinations!r} "
            "contain no pair of distinct nodes",
            "Add vehicles to one of the groups",
        )
    if settings.pattern.startswith("vehicle"):
        source = senders[(draws[:, 0] * len(senders)).astype(int)]
    if settings.pattern.endswith("vehicle"):
        is_receiver = np.isin(source, receivers)
        index = (draws[:, 1] * (len(receivers) - is_receiver)).astype(int)
        destination = receivers[index + (is_receiver & (receivers[index] >= source))]
    return source, destination


def build_workload_from_rows(
    world: World, rows: pl.DataFrame, default_size: float
) -> tuple[MessageWorkload, list[str]]:
    """Return the workload in `rows`, and the node names: vehicles, sites, then names not in the trace.

    `default_size` (bytes) applies if `rows` has no `size` column.
    """
    if rows.height > MAX_MESSAGES:
        raise InputError(f"the file lists {rows.height:,} messages", f"Use at most {MAX_MESSAGES:,}")
    names = world.movement.vehicle_names + world.sites.names
    node_indices = {name: index for index, name in reversed(list(enumerate(names)))}
    file_node_names = pl.concat([rows["source"], rows["destination"]]).unique(maintain_order=True).to_list()
    resolved_indices = {
        name: node_indices.get(name, node_indices.get(parse_host_number(name) or name, -1))
        for name in file_node_names
    }
    # Sorted by name, so that indices do not reveal the order of first messages.
    unknown_names = sorted(name for name in file_node_names if resolved_indices[name] < 0)
    if len(unknown_names) * 2 > len(file_node_names):
        message = f'most of the message nodes are not in the trace, such as "{unknown_names[0]}"'
        raise InputError(message, f'Use the names of the trace, such as "{names[0]}"')
    resolved_indices |= {name: len(names) + index for index, name in enumerate(unknown_names)}
    source, destination = (
        rows[role].replace_strict(resolved_indices, return_dtype=pl.Int32).to_numpy(writable=True)
        for role in ("source", "destination")
    )
    if (self_addressed := np.flatnonzero(source == destination)).size:
        raise InputError(
            f'a message has "{names[source[self_addressed[0]]]}" as both source and destination',
            "Correct or remove that row",
        )
    size = (
        rows["size"].to_numpy().round()
        if "size" in rows
        else np.full(rows.height, float(round(default_size)))
    )
    labels = rows["message"].fill_null("").to_list() if "message" in rows else None
    return MessageWorkload(
        rows["time"].to_numpy(writable=True), source, destination, size, labels
    ), names + unknown_names


def _sample_creation_times(duration: float, settings: MessageSettings, seed: int) -> FloatArray:
    min_interval, max_interval = settings.every
    expected_count = duration / ((min_interval + max_interval) / 2)
    if expected_count > MAX_MESSAGES:
        raise InputError(
            f"the generator would create {expected_count:,.0f} messages, above the limit of {MAX_MESSAGES:,}",
            "Increase `messages.every`",
        )
    count = int(1.05 * expected_count) + 200
    gaps = create_rng(seed, "message times").uniform(min_interval, max_interval, count)
    created = np.cumsum(gaps) if min_interval < max_interval else min_interval * np.arange(1.0, count + 1)
    return created[created < duration]
