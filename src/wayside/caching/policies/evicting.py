"""Policies that admit every missed item and differ in which item they evict."""

import numpy as np

from wayside.caching.interface import Policy

_OLDER, _NEWER = 0, 1


class RandomEviction(Policy):
    """Evict a cached item chosen uniformly at random."""

    def setup(self) -> None:
        """Allocate each site's unordered list of cached items."""
        self.cached_items, self.cached_count = (
            self.table((self.sites, self.items), np.int32),
            self.table((self.sites,), np.int64),
        )

    def on_insert(self, site: int, item: int) -> None:
        """Append `item` to the site's list."""
        self.cached_items[site, self.cached_count[site]] = item
        self.cached_count[site] += 1

    def victim(self, site: int) -> int:
        """Remove and return a random item, moving the list's last item to its index."""
        index = int(self.random() * self.cached_count[site])
        self.cached_count[site] -= 1
        item, self.cached_items[site, index] = (
            self.cached_items[site, index],
            self.cached_items[site, self.cached_count[site]],
        )
        return int(item)


class Fifo(Policy):
    """Evict the item that was inserted first."""

    def setup(self) -> None:
        """Allocate a circular doubly linked list for each site."""
        # The extra entry at index `items` is the sentinel between the newest and the oldest item.
        self.links = self.table((self.sites, self.items + 1, 2), np.uint32)
        self.links[:, self.items] = self.items

    def victim(self, site: int) -> int:
        """Unlink and return the oldest item."""
        links, sentinel = self.links[np.uint64(site)], np.uint32(self.items)
        oldest = links[sentinel, _NEWER]
        links[sentinel, _NEWER] = second_oldest = links[oldest, _NEWER]
        links[second_oldest, _OLDER] = sentinel
        return int(oldest)

    def on_insert(self, site: int, item: int) -> None:
        """Link `item` as the newest entry."""
        # Unsigned indices avoid the negative-index check, which would dominate the run time here.
        links, entry, sentinel = self.links[np.uint64(site)], np.uint32(item), np.uint32(self.items)
        newest = links[sentinel, _OLDER]
        links[entry, _OLDER], links[entry, _NEWER] = newest, sentinel
        links[newest, _NEWER] = links[sentinel, _OLDER] = entry


class Lru(Fifo):
    """Evict the least recently used item."""

    def on_hit(self, site: int, item: int) -> None:
        """Move `item` to the newest end of the list."""
        links = self.links[np.uint64(site)]
        older, newer = links[np.uint32(item), _OLDER], links[np.uint32(item), _NEWER]
        links[older, _NEWER], links[newer, _OLDER] = newer, older
        self.on_insert(site, item)
