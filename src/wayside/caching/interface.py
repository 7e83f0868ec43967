"""The interface between a cache policy and the engine."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wayside.caching.features import FeatureView
from wayside.caching.surroundings import Surroundings
from wayside.caching.workload import Requests
from wayside.core.arrays import Array, BoolArray, FloatArray, IntArray
from wayside.core.jit.intrinsics import draw_next_uniform
from wayside.core.registry import Algorithm

CAN_PREFETCH, CAN_ADMIT = "prefetches in a plan", "admits after a miss"


class PolicyHooks:
    """The hooks that the engine calls while serving requests. They are compiled where possible."""

    def on_hit(self, site: int, item: int) -> None:
        """Handle a request for `item` that hit the cache of its serving `site`."""

    def admit(self, site: int, item: int) -> bool:
        """Return whether to cache `item` after a miss. Called only if the policy defines `victim`."""
        return True

    def victim(self, site: int) -> int:
        """Return the cached item to evict when `site` needs capacity."""
        return -1

    def on_insert(self, site: int, item: int) -> None:
        """Handle the insertion of `item` into the cache of `site`."""

    def on_evict(self, site: int, item: int) -> None:
        """Handle the eviction of `item` from the cache of `site`."""


class Policy(PolicyHooks, Algorithm):
    """Decides what each site caches: per request through the hooks, per slot in `plan`, or both."""

    sites: int
    items: int
    """The number of item indices. An index not yet requested is a placeholder for a random item."""
    capacity: float
    by_size: bool
    """Whether `capacity` is in bytes rather than in items."""
    size: FloatArray
    """Each item's largest logged size so far, in bytes; `item_size` until its first request."""
    weight: FloatArray
    """The amount of `capacity` that each item uses: 1, or its size in bytes. Shape (items,)."""
    holds: BoolArray
    """Whether an item is cached at a site or in transit to it, shape (sites, items)."""
    used: FloatArray
    neighbours: list[Array]
    slot: float
    features: FeatureView
    surroundings: Surroundings
    future: Requests
    """All requests of the run. Set only if `sees_future` is true."""

    _request_index: Array
    _rng_state: IntArray
    _item_tables: list[Array]

    def plan(self, recent: Requests) -> Sequence[ArrayLike] | None:
        """Return the item indices to cache at each site, or None to leave the caches unchanged.

        Called at the start of each slot, never compiled. `recent` has the requests since the previous call.
        Items that a site lacks are fetched in the order returned.
        """
        return None

    @property
    def users(self) -> int:
        """The number of users that had made a request by the last plan."""
        return self.features.user_count

    @property
    def request(self) -> int:
        """The index of the request being served."""
        return int(self._request_index[0])

    def random(self) -> float:
        """Return a seeded uniform draw from [0, 1). Compiled hooks can call it."""
        return draw_next_uniform(self._rng_state)

    def table(self, shape: int | tuple[int, ...], dtype: DTypeLike = float, fill: float = 0) -> Array:
        """Return a new array filled with `fill`; a (site, item) table is registered for CPU prefetching."""
        table = super().table(shape, dtype, fill)
        if table.shape[:1] == (self.sites,) and table.shape[1:2] >= (self.items,):
            self._item_tables.append(table)
        return table

    def best(self, scores: FloatArray) -> IntArray:
        """Return the items of highest positive score per unit weight that fit in `capacity`, best first."""
        score_density = scores / self.weight[: len(scores)]
        eligible = np.flatnonzero((score_density > 0) & (self.weight[: len(scores)] <= self.capacity))
        if len(eligible) > (max_count := int(self.capacity / self.weight[eligible].min(initial=np.inf))):
            eligible = eligible[
                score_density[eligible] >= np.partition(score_density[eligible], -max_count)[-max_count]
            ]
        ranked = eligible[np.argsort(-score_density[eligible], kind="stable")]
        return ranked[np.cumsum(self.weight[ranked]) <= self.capacity]


def get_capabilities(policy: Policy) -> frozenset[str]:
    """Return which of `CAN_PREFETCH` and `CAN_ADMIT` apply to `policy`."""
    admits = type(policy).victim is not Policy.victim
    return frozenset([CAN_PREFETCH] * is_proactive(policy) + [CAN_ADMIT] * admits)


def is_proactive(policy: Policy) -> bool:
    """Return whether `policy` overrides `plan`."""
    return type(policy).plan is not Policy.plan
