"""S3-FIFO (Yang, Zhang, Qiu, Yue and Rashmi)."""

import numpy as np

from wayside.caching.interface import Policy
from wayside.core.settings import Count, Proportion

_SMALL, _MAIN = 0, 1
_MAX_HIT_COUNT = 3


class S3Fifo(Policy):
    """Filter out rarely requested items in a small FIFO queue, and keep reused items in a main queue.

    S3-FIFO (Yang, Zhang, Qiu, Yue and Rashmi). New items enter the small queue, whose target size is `small`
    × `capacity`. At its head, an item with at least `promote_at` hits moves to the main queue; any other is
    evicted and leaves a ghost entry, with which its next insertion goes to the main queue. At the head of the
    main queue, an item with a positive hit count is requeued with one hit fewer.
    """

    small: Proportion = 0.1
    ghost: Proportion = 0.9
    promote_at: Count = 2

    def setup(self) -> None:
        """Allocate two ring buffers per site, the hit counts and the ghost entries."""
        self.queue_capacity = (
            1 << int(min(self.items, self.capacity)).bit_length()
        )  # No item weighs less than 1.
        self.queue = self.table((self.sites, 2, self.queue_capacity), np.int32)
        self.queue_head, self.queue_tail = self.table((2, self.sites, 2), np.int64)
        self.hit_count = self.table((self.sites, self.items), np.int8)
        # A ghost entry expires once the small queue has evicted a further weight of `ghost` × `capacity`.
        self.ghost_expiry = self.table((self.sites, self.items))
        # An item's weight can rise while it is queued.
        self.inserted_weight = self.table((self.sites, self.items * self.by_size))
        self.small_queue_weight, self.small_evicted_weight = self.table((2, self.sites))

    def on_hit(self, site: int, item: int) -> None:
        """Increment the item's hit count, which saturates at 3."""
        self.hit_count[site, item] = min(self.hit_count[site, item] + 1, _MAX_HIT_COUNT)

    def on_insert(self, site: int, item: int) -> None:
        """Enqueue `item` in the main queue if it has a ghost entry, otherwise in the small queue."""
        is_ghost = self.ghost_expiry[site, item] > self.small_evicted_weight[site]
        self.hit_count[site, item], self.ghost_expiry[site, item] = 0, 0.0
        if self.by_size:
            self.inserted_weight[site, item] = self.weight[item]
        self.small_queue_weight[site] += 0.0 if is_ghost else self.get_weight(site, item)
        self.enqueue_item(site, _MAIN if is_ghost else _SMALL, item)

    def victim(self, site: int) -> int:
        """Dequeue items, promoting or requeuing those with enough hits, and return the first other one."""
        while True:
            main_is_empty = self.queue_head[site, _MAIN] == self.queue_tail[site, _MAIN]
            if main_is_empty or (
                self.small_queue_weight[site] > 0
                and self.small_queue_weight[site] >= self.small * self.capacity
            ):
                item = self.dequeue_item(site, _SMALL)
                self.small_queue_weight[site] -= self.get_weight(site, item)
                if self.hit_count[site, item] < self.promote_at:
                    self.small_evicted_weight[site] += self.get_weight(site, item)
                    self.ghost_expiry[site, item] = (
                        self.small_evicted_weight[site] + self.ghost * self.capacity
                    )
                    return item
                self.hit_count[site, item] = 0
            else:
                item = self.dequeue_item(site, _MAIN)
                if not self.hit_count[site, item]:
                    return item
                self.hit_count[site, item] -= 1
            self.enqueue_item(site, _MAIN, item)

    def get_weight(self, site: int, item: int) -> float:
        """Return the weight that `item` had when it was inserted at `site`."""
        return float(self.inserted_weight[site, item]) if self.by_size else 1.0

    def enqueue_item(self, site: int, queue: int, item: int) -> None:
        """Append `item` to the site's small or main queue."""
        self.queue[site, queue, self.queue_tail[site, queue] & (self.queue_capacity - 1)] = item
        self.queue_tail[site, queue] += 1

    def dequeue_item(self, site: int, queue: int) -> int:
        """Remove and return the oldest item of the site's small or main queue."""
        self.queue_head[site, queue] += 1
        return int(self.queue[site, queue, (self.queue_head[site, queue] - 1) & (self.queue_capacity - 1)])
