"""Policies that evict by priority, using one heap per site."""

import numpy as np

from wayside.caching.interface import CAN_ADMIT, Policy
from wayside.core.jit.heap import pop_heap, push_heap


class RankedEvictionPolicy(Policy):
    """Base class that evicts the item of lowest `rank`, using a min-heap per site.

    A subclass may increase `rank` in place: a stale heap key is updated when it reaches the top.
    """

    def setup(self) -> None:
        """Allocate the ranks and the heaps, shape (sites, items)."""
        self.rank, self.heap_keys = self.table((2, self.sites, self.items))
        self.heap, self.heap_size = (
            self.table((self.sites, self.items), np.int64),
            self.table((self.sites,), np.int64),
        )

    def push_item(self, site: int, item: int, rank: float) -> None:
        """Set the rank of `item` and push it onto the site's heap."""
        self.rank[site, item] = rank
        push_heap(self.heap_keys[site], self.heap[site], self.heap_size[site], rank, item)
        self.heap_size[site] += 1

    def victim(self, site: int) -> int:
        """Pop and return the item of lowest rank, reinserting entries whose key is stale."""
        while True:
            key, item = (
                self.heap_keys[site, 0],
                pop_heap(self.heap_keys[site], self.heap[site], self.heap_size[site]),
            )
            self.heap_size[site] -= 1
            if key == self.rank[site, item]:
                return item
            self.push_item(site, item, self.rank[site, item])


class Lfu(RankedEvictionPolicy):
    """Evict the item with the fewest hits since insertion; of those, the least recently used.

    The rank is `hit count + index of the last request / 2**31`.
    """

    def on_insert(self, site: int, item: int) -> None:
        """Push `item` with a hit count of zero."""
        self.push_item(site, item, self.request / 2.0**31)

    def on_hit(self, site: int, item: int) -> None:
        """Increment the hit count and record the request's index."""
        self.rank[site, item] = np.floor(self.rank[site, item]) + 1 + self.request / 2.0**31


class Belady(Policy):
    """Keep the items that each site will need soonest: the most hits possible without prefetching.

    It evicts the item whose next request at the site is latest, and rejects a missed item that is needed
    later still. This is optimal only if all items have the same weight.
    """

    sees_future = True

    def get_bounded_capabilities(self) -> frozenset[str]:
        """Return `CAN_ADMIT` only: the bound does not cover policies that prefetch."""
        return frozenset([CAN_ADMIT])

    def setup(self) -> None:
        """Compute each request's next use of the same item at the same site, and allocate the heaps."""
        future = self.future
        order = np.lexsort((future.item, future.site))
        is_repeat = (np.diff(future.item[order]) == 0) & (np.diff(future.site[order]) == 0)
        self.next_use = np.full(len(future), 2.0 * len(future))
        self.next_use[order[:-1][is_repeat]] = order[1:][is_repeat]
        # Each use pushes an entry. Stale entries refer to past requests, so they never reach the top.
        self.heap_offsets = np.append(0, np.cumsum(np.bincount(future.site + 1, minlength=self.sites + 1)))[
            1:
        ]
        self.heap_keys, self.heap = np.zeros(len(future)), np.zeros(len(future), np.int64)
        self.heap_size = np.zeros(self.sites, np.int64)

    def admit(self, site: int, item: int) -> bool:
        """Admit `item` if it fits, or if its next use precedes the latest next use in the site's heap."""
        fits = self.used[site] + self.weight[item] <= self.capacity
        return bool(fits or self.next_use[self.request] < -self.heap_keys[self.heap_offsets[site]])

    def on_insert(self, site: int, item: int) -> None:
        """Push `item`, keyed by the negated index of its next request."""
        offset = self.heap_offsets[site]
        push_heap(
            self.heap_keys[offset:],
            self.heap[offset:],
            self.heap_size[site],
            -self.next_use[self.request],
            item,
        )
        self.heap_size[site] += 1

    def on_hit(self, site: int, item: int) -> None:
        """Push a new entry with the item's next use."""
        self.on_insert(site, item)

    def victim(self, site: int) -> int:
        """Pop and return the cached item whose next use is latest."""
        while True:
            item = pop_heap(
                self.heap_keys[self.heap_offsets[site] :],
                self.heap[self.heap_offsets[site] :],
                self.heap_size[site],
            )
            self.heap_size[site] -= 1
            if self.holds[site, item]:
                return item
