"""The requests of a run: their times, users, vehicles, items and sizes."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from wayside.caching.features import Features
from wayside.core.arrays import Array, BoolArray, FloatArray, IdArray, IntArray
from wayside.core.errors import InputError
from wayside.core.jit.kernels import jit_kernel
from wayside.core.randomness import create_rng
from wayside.io.datasets.catalogue import Catalogue
from wayside.io.datasets.requests import RequestLog
from wayside.world.mobility.presence import sample_present_vehicles
from wayside.world.mobility.tracks import Tracks
from wayside.world.world import World


@dataclass(frozen=True)
class Requests:
    """Requests in time order, as arrays of shape (requests,).

    `time` is in seconds. `site` is the serving site, or -1 out of coverage.
    """

    time: FloatArray
    vehicle: IdArray
    user: IdArray
    item: IdArray
    site: IdArray
    rating: Array
    """From 0 to 1; 1 where the log has none."""

    def __len__(self) -> int:
        return len(self.time)

    def copy_rows(self, rows: slice | BoolArray) -> "Requests":
        """Return a copy of some rows, with 64-bit indices so that a policy's arithmetic cannot overflow."""
        columns = [column[rows] for column in vars(self).values()]
        return Requests(
            *(np.array(column, np.int64 if column.dtype.kind == "i" else None) for column in columns)
        )


@dataclass(frozen=True)
class SizeHistory:
    """Each item's largest logged size so far, in bytes. The final size would reveal a later request."""

    first_size: FloatArray
    """The size at the item's first request, shape (requested items,)."""
    resize_requests: IntArray
    """The indices of the later requests that change an item's size, in order, followed by -1."""
    resize_sizes: FloatArray
    """The new size at each of those requests."""


@dataclass(frozen=True)
class Demand:
    """All requests of a run. Items and users are indexed in order of their first request.

    That order depends on future requests, so the engine reveals an index only with its first request.
    """

    requests: Requests
    item_size: FloatArray
    """Bytes of each requested item at the end of the run, shape (requested items,)."""
    size_history: SizeHistory
    features: Features
    default_size: float
    """Bytes of an item that has not been requested yet, as a policy sees it."""
    index_count: int
    """The width of a policy's tables by item; at least the number of requested items."""
    catalogue_position: IntArray
    """A seeded hash of each requested item's name, uniform over the catalogue; shape (requested items,)."""


@dataclass(frozen=True)
class CatalogueSize:
    """The number of items that a generator can name, and the most indices that tables by item need."""

    item_count: int
    index_limit: int


def build_demand(
    world: World,
    rows: pl.DataFrame,
    default_item_size: float,
    catalogue: Catalogue,
    seed: int = 0,
    catalogue_size: CatalogueSize | None = None,
) -> Demand:
    """Build the demand from rows of `time`, `vehicle` (index), `item`, and optional `user`, `size`, `rating`.

    `default_item_size` (bytes) applies to items without a logged size. Without `catalogue_size`, the
    catalogue is the set of items in `rows`.
    """
    if not (rows["time"] >= world.warmup).any():
        raise InputError(
            f"no request is made after the warm-up, which ends at {world.warmup:g} s",
            "Shorten `warmup`, or check the requests' times",
        )
    time, vehicle = rows["time"].to_numpy(writable=True), rows["vehicle"].to_numpy().astype(np.int32)
    item, item_names = _factorize_names(rows["item"])
    user, user_names = _factorize_names(rows["user"].fill_null("") if "user" in rows else rows["vehicle"])
    default_size = float(max(1, round(default_item_size)))
    logged_size = rows["size"].cast(pl.Float64).fill_null(-1) if "size" in rows else None
    item_size, size_history = _track_sizes(item, len(item_names), logged_size, default_size)
    stars = rows["rating"].fill_null(5).to_numpy() if "rating" in rows else np.full(len(time), 5)
    site = world.find_serving_sites(vehicle, time) if world.has_positions else np.zeros(len(time), np.int32)
    requests = Requests(time, vehicle, user, item, site, (stars / 5).clip(0.02, 1).astype(np.float32))
    names, catalogue_size = (
        item_names.cast(pl.String),
        catalogue_size or CatalogueSize(len(item_names), len(item_names)),
    )
    hashes = names.hash(int(create_rng(seed, "catalogue").integers(1 << 62))).to_numpy()
    return Demand(
        requests,
        item_size,
        size_history,
        Features(catalogue, user_names.cast(pl.String).to_list(), names.to_list()),
        default_size=default_size,
        index_count=max(len(item_names), min(catalogue_size.item_count, catalogue_size.index_limit)),
        catalogue_position=(hashes % catalogue_size.item_count).astype(np.int64),
    )


def _track_sizes(
    item: IdArray, item_count: int, logged_size: pl.Series | None, default_size: float
) -> tuple[FloatArray, SizeHistory]:
    """Return each item's final size, and its history. `logged_size` is by request, and -1 where unknown."""
    first_size, largest_size = np.full((2, item_count), -1.0)
    size = np.zeros(0) if logged_size is None else logged_size.to_numpy(writable=True)
    resize_requests = np.flatnonzero(_find_size_increases(item, size, first_size, largest_size))

    def round_to_bytes(values: FloatArray) -> FloatArray:
        return np.where(values >= 0, values, default_size).round().clip(1)

    return round_to_bytes(largest_size), SizeHistory(
        round_to_bytes(first_size), np.append(resize_requests, -1), round_to_bytes(size[resize_requests])
    )


@jit_kernel
def _find_size_increases(
    item: IdArray, size: FloatArray, first_size: FloatArray, largest_size: FloatArray
) -> BoolArray:
    """Fill `first_size` and `largest_size` by item; flag each later request that increases an item's size."""
    is_increase, seen_count = np.zeros(len(size), np.bool_), 0
    for request in range(len(size)):
        if item[request] == seen_count:
            first_size[seen_count] = largest_size[seen_count] = size[request]
            seen_count += 1
        elif size[request] > largest_size[item[request]]:
            largest_size[item[request]], is_increase[request] = size[request], True
    return is_increase


def prepare_single_cache_requests(log: RequestLog) -> pl.DataFrame:
    """Return the log's rows for a world without mobility, in which every request reaches one site.

    Times start at 0. If the log has no `user` column, its vehicles become the users.
    """
    user_column = {"user": pl.col("vehicle")} if "vehicle" in log.rows and "user" not in log.rows else {}
    return log.rows.with_columns(pl.col("time") - pl.col("time").first(), **user_column).with_columns(
        vehicle=0
    )


def _factorize_names(names: pl.Series) -> tuple[IdArray, pl.Series]:
    """Return the index of each name, in order of first appearance, and the unique names."""
    unique_names = names.unique(maintain_order=True)
    indices = names.replace_strict(unique_names, pl.int_range(len(unique_names), dtype=pl.Int32, eager=True))
    return indices.to_numpy(writable=True), unique_names


def match_requests_to_vehicles(world: World, log: RequestLog) -> tuple[pl.DataFrame, dict[str, int]]:
    """Replace the log's vehicle names with track indices. Return the rows, and dropped counts by reason."""
    index_by_name = {name: index for index, name in enumerate(world.movement.vehicle_names)}
    rows, dropped = world.movement.filter_to_time_window(log.rows, log.calendar, "request")
    is_known = rows["vehicle"].is_in(list(index_by_name))
    if is_known.sum() * 2 < len(is_known):
        message = (
            f'most requests name a vehicle with no track, such as "{rows["vehicle"].filter(~is_known)[0]}"'
        )
        raise InputError(
            message, f'Use the vehicle names of the tracks, such as "{world.movement.vehicle_names[0]}"'
        )
    dropped_counts = dropped | {"unknown vehicle": int((~is_known).sum())}
    vehicle = pl.col("vehicle").replace_strict(index_by_name, return_dtype=pl.Int32)
    return rows.filter(is_known).with_columns(vehicle), dropped_counts


def assign_requests_to_vehicles(world: World, log: RequestLog, seed: int) -> pl.DataFrame:
    """Assign times and vehicles to a log without vehicles, preserving its order.

    Requests are spread evenly over the vehicles' time on the road. A user is assigned a random vehicle at
    their first request, and is reassigned only after that vehicle has left the road.
    """
    tracks, request_count = world.tracks, log.rows.height
    time = _spread_over_vehicle_time(tracks.start_times, tracks.end_times, request_count)
    vehicle = sample_present_vehicles(tracks, time, create_rng(seed, "riders"))[:, 0].clip(0)
    if "user" in log.rows.columns:
        user, user_names = _factorize_names(log.rows["user"].fill_null(""))
        departure_time = _compute_departure_times(tracks)[tracks.find_trajectories(vehicle, time)]
        _keep_users_on_vehicles(time, user, departure_time, vehicle, np.full(len(user_names), -1))
    return log.rows.with_columns(time=time, vehicle=vehicle)


def _compute_departure_times(tracks: Tracks) -> FloatArray:
    """Return when each trajectory's vehicle leaves the road (s). Back-to-back trajectories count as one."""
    is_continued = (tracks.vehicle[1:] == tracks.vehicle[:-1]) & (
        tracks.start_times[1:] <= tracks.end_times[:-1]
    )
    final_trajectories = np.flatnonzero(~np.append(is_continued, False))
    return tracks.end_times[
        final_trajectories[np.searchsorted(final_trajectories, np.arange(len(tracks.end_times)))]
    ]


def _spread_over_vehicle_time(starts: FloatArray, ends: FloatArray, count: int) -> FloatArray:
    """Return `count` ascending times (s), evenly spaced in cumulative vehicle-seconds on the road."""
    event_times = np.concatenate([starts, ends])
    order = np.argsort(event_times, kind="stable")
    vehicle_counts = np.cumsum(np.where(order < len(starts), 1, -1))[:-1]
    vehicle_seconds = np.append(0, np.cumsum(vehicle_counts * np.diff(event_times[order])))
    return np.asarray(
        np.interp((np.arange(count) + 0.5) * vehicle_seconds[-1] / count, vehicle_seconds, event_times[order])
    )


@jit_kernel
def _keep_users_on_vehicles(
    time: FloatArray,
    user: IdArray,
    departure_time: FloatArray,
    vehicle: Array,
    boarding_request_by_user: IntArray,
) -> None:
    """Overwrite each request's sampled `vehicle` with the user's current one, until that leaves the road.

    `boarding_request_by_user[u]` is the request at which user u was last assigned a vehicle, or -1.
    """
    for request in range(len(time)):
        boarding_request = boarding_request_by_user[user[request]]
        if boarding_request >= 0 and time[request] <= departure_time[boarding_request]:
            vehicle[request] = vehicle[boarding_request]
        else:
            boarding_request_by_user[user[request]] = request
