"""The simulation of the sites' caches: serves requests and applies a policy's plans."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wayside.caching.features import FeatureView
from wayside.caching.interface import Policy, PolicyHooks, is_proactive
from wayside.caching.surroundings import Surroundings
from wayside.caching.workload import Demand, Requests
from wayside.core.arrays import FloatArray, IntArray, make_read_only_view
from wayside.core.errors import InputError
from wayside.core.jit.hook_calls import call_bool_hook, call_int_hook, call_void_hook
from wayside.core.jit.hooks import BoundHooks
from wayside.core.jit.intrinsics import prefetch_address
from wayside.core.jit.kernels import jit_helper, jit_inline, jit_kernel
from wayside.core.jit.packed_state import pack_state
from wayside.core.memory import MemoryBudget
from wayside.core.randomness import create_rng
from wayside.units import SIZE
from wayside.world.world import World

LOCAL_TIER, NEIGHBOUR_TIER, MACRO_TIER = 0, 1, 2
_CPU_PREFETCH_DISTANCE = 16


@dataclass(frozen=True)
class CachingInputs:
    """The inputs shared by all policies of one seed.

    `capacity` is an item count per site, or a size such as "2 GB". `slot` and `slot_starts` are in seconds.
    """

    demand: Demand
    world: World
    capacity: int | str
    slot: float
    slot_starts: FloatArray
    seed: int


class CacheState:
    """The state of all caches, which is packed for the compiled kernels.

    Indices below `seen_count` are the items requested so far. Every other index is a placeholder for the
    items at that `catalogue_position`: a random draw, independent of the order of requests.
    """

    on_hit: int
    admit: int
    victim: int
    on_insert: int
    on_evict: int
    policy_address: int
    clock: FloatArray
    request_index: IntArray
    table_layouts: IntArray
    """Address and strides of each (site, item) table, for CPU prefetches of the entries that hooks read."""

    def __init__(self, inputs: CachingInputs, budget: MemoryBudget, sees_future: bool) -> None:
        demand, requests, sites = inputs.demand, inputs.demand.requests, inputs.world.sites
        self.true_size, self.catalogue_position = demand.item_size, demand.catalogue_position
        size_history = demand.size_history
        self.first_size, self.resize_sizes, self.next_resize_index = (
            size_history.first_size,
            size_history.resize_sizes,
            np.zeros(1, np.int64),
        )
        self.resize_requests = (
            size_history.resize_requests[-1:] if sees_future else size_history.resize_requests
        )
        self.size = np.full(demand.index_count, demand.default_size)
        self.seen_count = np.array([len(self.true_size) * sees_future])
        self.size[: self.seen_count[0]] = self.true_size[: self.seen_count[0]]
        self.has_placeholders = np.zeros(1, np.bool_)
        self.placeholder_arrival = np.zeros(len(sites))
        self.time, self.item, self.site = requests.time, requests.item, requests.site
        self.first_neighbour, self.neighbours = sites.neighbour_offsets, sites.neighbours
        self.by_size = isinstance(inputs.capacity, str)
        self.capacity = SIZE.parse(inputs.capacity) if self.by_size else float(inputs.capacity)
        self.holds = budget.allocate_zeros((len(sites), len(self.size)), np.bool_)
        # A log without positions has timestamps too coarse to model transfers, so items arrive instantly.
        self.wire_seconds_per_byte = inputs.world.has_positions / inputs.world.radio.wire_rate
        self.arrives_at = budget.allocate_zeros(self.holds.shape, np.float64)
        self.used, self.wire_free_at, self.last_arrival = np.zeros((3, len(sites)))
        self.tier = np.full(len(requests), MACRO_TIER, np.int8)


class CachingService:
    """Runs one policy: serves requests up to a given time, and applies plans to the sites' caches."""

    def __init__(self, inputs: CachingInputs, policy: Policy, use_interpreter: bool = False) -> None:
        self.inputs, self.policy = inputs, policy
        rng, budget = (
            create_rng(inputs.seed, "algorithm"),
            MemoryBudget("Use fewer sites or a log with fewer items"),
        )
        policy._bind_to_run(inputs.world.warmup, rng, budget)
        policy._rng_state = rng.integers(1 << 32, size=1)
        self.caches = caches = CacheState(inputs, budget, policy.sees_future)
        self._now, self._seen_counts = np.zeros(1), np.zeros(2, np.int64)
        self._set_up_policy(policy)
        self.hooks = BoundHooks(policy, PolicyHooks, {"now": 0.0, "request": 0}, use_interpreter)
        vars(caches).update(self.hooks.addresses)
        caches.policy_address = self.hooks.state.address
        caches.clock = policy._clock = self.hooks.state.get_scalar_view("now")
        caches.request_index = policy._request_index = self.hooks.state.get_scalar_view("request")
        self._packed_state, self._served_count = pack_state(caches), 0
        self.prefetched_bytes = 0.0
        """Bytes fetched by plans since the warm-up."""
        self.plan_log: list[tuple[float, IntArray, IntArray]] | None = None
        """If set to a list: the time of each plan, with its sites and items; -1 for a placeholder."""

    def _set_up_policy(self, policy: Policy) -> None:
        """Set the policy's attributes, with read-only views of the cache state, and call its `setup`."""
        inputs, caches = self.inputs, self.caches
        (policy.sites, policy.items), policy.by_size = caches.holds.shape, caches.by_size
        policy.capacity, policy.holds, policy.used = (
            caches.capacity,
            make_read_only_view(caches.holds),
            make_read_only_view(caches.used),
        )
        policy.size = make_read_only_view(caches.size)
        policy.weight = make_read_only_view(caches.size if caches.by_size else np.ones(policy.items))
        policy.neighbours = np.split(make_read_only_view(caches.neighbours), caches.first_neighbour[1:-1])
        policy.slot, policy._request_index = inputs.slot, np.zeros(1, np.int64)
        policy.features = FeatureView(inputs.demand.features, self._seen_counts)
        policy.surroundings = Surroundings(inputs.world, self._now, inputs.seed)
        if policy.sees_future:
            policy.future = Requests(*map(make_read_only_view, vars(inputs.demand.requests).values()))
        policy._item_tables = [caches.holds]
        policy.setup()
        caches.table_layouts = np.array(
            [(table.ctypes.data, *table.strides[:2]) for table in policy._item_tables]
        )

    def serve_requests(self, until: float) -> slice:
        """Serve the pending requests made before `until` (s), and return the slice of their indices."""
        first_request, self._served_count = self._served_count, int(np.searchsorted(self.caches.time, until))
        with self.hooks.reraise_hook_errors():
            if not _serve_request_range(self._packed_state, first_request, self._served_count):
                raise InputError(
                    "`victim(site)` returned an item that is not cached at that site",
                    "Return an index for which `holds[site, index]` is true",
                )
        self.caches.clock[0] = self._now[0] = min(until, self.inputs.world.duration)
        return slice(first_request, self._served_count)

    def reveal_requests(self, rows: slice) -> Requests:
        """Return a copy of the served `rows`, and reveal the features of their users and items."""
        recent = self.inputs.demand.requests.copy_rows(rows)
        max_indices = recent.user.max(initial=-1), recent.item.max(initial=-1)
        np.maximum(self._seen_counts, np.add(max_indices, 1), out=self._seen_counts)
        return recent

    def apply_plan(self, contents: Sequence[ArrayLike]) -> None:
        """Replace each site's cached items with `contents[site]`, fetching missing items in that order."""
        (site_count, item_count), now = self.caches.holds.shape, float(self._now[0])
        if len(contents) != site_count:
            raise InputError(
                f"`plan` returned {len(contents)} lists for {site_count} sites",
                "Return one list of item indices per site",
            )
        for site, site_contents in enumerate(contents):
            planned_items = np.array(site_contents, np.int64).reshape(-1)
            if (
                np.any((planned_items < 0) | (planned_items >= item_count))
                or self.policy.weight[np.unique(planned_items)].sum() > self.caches.capacity
            ):
                hint = f"Return indices from 0 to {item_count - 1} with a total weight of at most `capacity`"
                raise InputError(
                    f"`plan` returned too many items for site {site}, or an index out of range", hint
                )
            items_to_evict = np.setdiff1d(
                np.flatnonzero(self.caches.holds[site]), planned_items, assume_unique=True
            )
            is_placeholder = planned_items >= self.caches.seen_count[0]
            self.caches.has_placeholders |= is_placeholder.any()
            with self.hooks.reraise_hook_errors():
                self.prefetched_bytes += _replace_contents(
                    self._packed_state, site, items_to_evict, planned_items
                ) * (now >= self.inputs.world.warmup)
            if self.plan_log is not None:
                self.plan_log.append(
                    (now, np.full(len(planned_items), site), np.where(is_placeholder, -1, planned_items))
                )

    def run_simulation(self) -> None:
        """Serve all requests, calling a proactive policy's `plan` at the start of each slot."""
        if is_proactive(self.policy):
            for slot_start in self.inputs.slot_starts:
                recent = self.reveal_requests(self.serve_requests(slot_start))
                with self.hooks.sync_attributes():
                    contents = self.policy.plan(recent)
                if contents is not None:
                    self.apply_plan(contents)
        self.serve_requests(np.inf)


@jit_kernel
def _serve_request_range(caches: CacheState, first: int, end: int) -> bool:
    """Serve requests `first` to `end - 1` and record their tiers. Return False on an invalid victim."""
    resize_request = caches.resize_requests[caches.next_resize_index[0]]
    for request in range(np.uint64(first), np.uint64(end)):
        site, item = _as_nonnegative_index(caches.site[request]), _as_nonnegative_index(caches.item[request])
        now = caches.clock[0] = caches.time[request]
        caches.request_index[0] = request
        if item == caches.seen_count[0]:
            _reveal_item(caches, item)
        elif np.int64(request) == resize_request:
            if not _resize_item(caches, item):
                return False
            resize_request = caches.resize_requests[caches.next_resize_index[0]]
        if caches.site[request] < 0:
            continue
        upcoming_request = min(request + np.uint64(_CPU_PREFETCH_DISTANCE), np.uint64(end - 1))
        for table in range(len(caches.table_layouts)):
            row_address = (
                caches.table_layouts[table, 0]
                + caches.table_layouts[table, 1] * caches.site[upcoming_request]
            )
            prefetch_address(row_address + caches.table_layouts[table, 2] * caches.item[upcoming_request])
        is_cached = caches.holds[site, item]
        if is_cached and _has_arrived(caches, site, item, now):
            caches.tier[request] = LOCAL_TIER
            if caches.on_hit:
                call_void_hook(caches.on_hit, caches.policy_address, (site, item))
            continue
        for link in range(caches.first_neighbour[site], caches.first_neighbour[site + 1]):
            neighbour = caches.neighbours[link]
            if caches.holds[neighbour, item] and _has_arrived(caches, neighbour, item, now):
                caches.tier[request] = NEIGHBOUR_TIER
        if caches.victim and not is_cached and not _offer_item(caches, site, item, now):
            return False
    return True


@jit_inline
def _reveal_item(caches: CacheState, item: int) -> None:
    """Assign the index `item` to the item that is being requested for the first time."""
    if caches.has_placeholders[0]:
        _resolve_placeholders(caches, item)
    caches.size[item] = caches.first_size[item]
    caches.seen_count[0] += 1


@jit_helper
def _resize_item(caches: CacheState, item: int) -> bool:
    """Apply the next size of `item`, and evict at sites over capacity. Return False on an invalid victim."""
    previous_weight = _get_weight(caches, item)
    caches.size[item] = caches.resize_sizes[caches.next_resize_index[0]]
    caches.next_resize_index[0] += 1
    for site in range(len(caches.holds)):
        caches.used[site] += caches.holds[site, item] * (_get_weight(caches, item) - previous_weight)
    for site in range(len(caches.holds)):
        if caches.used[site] > caches.capacity and not caches.victim:
            _evict_item(caches, site, item)
        if not _evict_until_fits(caches, site, 0.0):
            return False
    return True


@jit_helper
def _resolve_placeholders(caches: CacheState, item: int) -> None:
    """Evict the placeholder whose index `item` takes over; a site that had drawn this item now holds it.

    The draw counts only if the item is no larger than the placeholder that was fetched and stored.
    """
    drawn_index = caches.catalogue_position[item]
    is_valid_draw = (
        item <= drawn_index < len(caches.size) and caches.first_size[item] <= caches.size[drawn_index]
    )
    for site in range(len(caches.holds)):
        caches.placeholder_arrival[site] = np.nan
        if is_valid_draw and caches.holds[site, drawn_index]:
            caches.placeholder_arrival[site] = caches.arrives_at[site, drawn_index]
            _evict_item(caches, site, drawn_index)
        if caches.holds[site, item]:
            _evict_item(caches, site, item)
    caches.size[item] = caches.first_size[item]
    for site in range(len(caches.holds)):
        if not np.isnan(caches.placeholder_arrival[site]):
            _insert_item(
                caches,
                site,
                item,
                caches.placeholder_arrival[site] - caches.size[item] * caches.wire_seconds_per_byte,
            )


@jit_inline
def _as_nonnegative_index(number: int) -> int:
    """Mask the sign bit of `number`, so that the compiler omits its negative-index check at each use."""
    return int(number) & 0x7FFFFFFF


@jit_inline
def _has_arrived(caches: CacheState, site: int, item: int, now: float) -> bool:
    return bool(caches.last_arrival[site] <= now or caches.arrives_at[site, item] <= now)


@jit_inline
def _get_weight(caches: CacheState, item: int) -> float:
    return float(caches.size[item]) if caches.by_size else 1.0


@jit_inline
def _offer_item(caches: CacheState, site: int, item: int, now: float) -> bool:
    """Cache `item` after a miss if it fits and the policy admits it. Return False on an invalid victim."""
    weight = _get_weight(caches, item)
    if weight > caches.capacity or (
        caches.admit and not call_bool_hook(caches.admit, caches.policy_address, (site, item))
    ):
        return True
    if not _evict_until_fits(caches, site, weight):
        return False
    _insert_item(caches, site, item, now)
    return True


@jit_inline
def _evict_until_fits(caches: CacheState, site: int, weight: float) -> bool:
    """Evict the policy's victims until `weight` fits. Return False if a victim is not cached at `site`."""
    used_weight = caches.used[site]
    while used_weight + weight > caches.capacity:
        victim = call_int_hook(caches.victim, caches.policy_address, (site,))
        if not (0 <= victim < len(caches.size) and caches.holds[site, victim]):
            return False
        used_weight -= _get_weight(caches, victim)
        _evict_item(caches, site, _as_nonnegative_index(victim))
    return True


@jit_inline
def _evict_item(caches: CacheState, site: int, item: int) -> None:
    caches.holds[site, item] = False
    caches.used[site] -= _get_weight(caches, item)
    if caches.on_evict:
        call_void_hook(caches.on_evict, caches.policy_address, (site, item))


@jit_inline
def _insert_item(caches: CacheState, site: int, item: int, sent_at: float) -> None:
    caches.holds[site, item] = True
    caches.used[site] += _get_weight(caches, item)
    if caches.wire_seconds_per_byte:
        caches.arrives_at[site, item] = sent_at + caches.size[item] * caches.wire_seconds_per_byte
        caches.last_arrival[site] = max(caches.last_arrival[site], caches.arrives_at[site, item])
    if caches.on_insert:
        call_void_hook(caches.on_insert, caches.policy_address, (site, item))


@jit_kernel
def _replace_contents(
    caches: CacheState, site: int, items_to_evict: IntArray, planned_items: IntArray
) -> float:
    """Evict, then queue the missing `planned_items` on the site's wired link. Return the bytes fetched."""
    fetched_bytes = 0.0
    for item in items_to_evict:
        _evict_item(caches, site, item)
    for item in planned_items:
        if not caches.holds[site, item]:
            _insert_item(caches, site, item, max(caches.clock[0], caches.wire_free_at[site]))
            caches.wire_free_at[site] = caches.arrives_at[site, item]
            fetched_bytes += caches.true_size[item] if item < caches.seen_count[0] else caches.size[item]
    return fetched_bytes
