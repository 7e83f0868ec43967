"""Predictors based on request counts, with no per-user model."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from wayside.caching.interface import CAN_PREFETCH
from wayside.caching.predictors.history import compute_decay_weights, normalize_to_shares
from wayside.caching.predictors.predictor import Predictor
from wayside.caching.workload import Requests
from wayside.core.arrays import FloatArray, IntArray
from wayside.core.settings import Proportion


class CountBasedPredictor(Predictor):
    """Base class that scales item weights to each site's mean request count per slot."""

    def prepare(self) -> None:
        """Initialize each site's mean request count per slot."""
        self.requests_per_slot = np.full(self.sites, 1e-6)

    def observe(self, recent: Requests) -> None:
        """Update the exponential moving average of each site's requests per slot."""
        self.requests_per_slot += 0.2 * (
            np.bincount(recent.site + 1, minlength=self.sites + 1)[1:] + 1e-6 - self.requests_per_slot
        )

    def compute_item_weights(self) -> FloatArray:
        """Return non-negative weights, shape (sites, items seen so far)."""
        raise NotImplementedError

    def demand(self) -> FloatArray:
        """Return the item weights, normalized per site and scaled by `requests_per_slot`."""
        return np.asarray(normalize_to_shares(self.compute_item_weights()) * self.requests_per_slot[:, None])


class Uniform(CountBasedPredictor):
    """Each slot, fetch items at random from those seen so far."""

    def compute_item_weights(self) -> FloatArray:
        """Return independent uniform random weights."""
        return self.rng.random((self.sites, self.history.items))


class Popularity(CountBasedPredictor):
    """Each slot, fetch the items with the highest time-decayed request counts, local and network-wide.

    A request's weight halves with every `half_life` later requests. One site's counts are too sparse alone,
    so the network-wide counts are added, scaled to a total of `prior` requests.
    """

    half_life: Annotated[float, Field(gt=0)] = 5000.0
    prior: Annotated[float, Field(ge=0)] = 5000.0

    def prepare(self) -> None:
        """Allocate the decayed request counts, shape (sites + 1, items)."""
        super().prepare()
        self.decayed_counts = self.table((self.sites + 1, self.items))  # The last row is for out of coverage.

    def observe(self, recent: Requests) -> None:
        """Decay the counts and add the requests in `recent`."""
        super().observe(recent)
        decay_factor, weights = compute_decay_weights(len(recent), self.half_life)
        self.decayed_counts[:, : self.history.items] *= decay_factor
        np.add.at(self.decayed_counts, (recent.site, recent.item), weights)

    def compute_item_weights(self) -> FloatArray:
        """Return each site's counts plus `prior` times the network-wide shares."""
        counts = self.decayed_counts[:, : self.history.items]
        return np.asarray(counts[:-1] + self.prior * normalize_to_shares(counts.sum(axis=0)))


class EpsilonGreedy(Popularity):
    """Fetch the most popular items, but fill a fraction `epsilon` of each cache at random."""

    epsilon: Proportion = 0.1

    def place_items(self, demand: FloatArray, recent: Requests) -> Sequence[IntArray]:
        """Keep the best `1 - epsilon` of each site's placement, and fill the rest with random items."""
        contents = []
        for placed_items in super().place_items(demand, recent):
            priority, retained_items = (
                np.asarray(self.rng.random(demand.shape[1])),
                placed_items[: round((1 - self.epsilon) * len(placed_items))],
            )
            priority[retained_items] = np.linspace(3, 2, len(retained_items))
            contents.append(self.best(priority * self.weight[: len(priority)]))
        return contents


class Thompson(CountBasedPredictor):
    """Fetch items by Thompson sampling, with one Beta-distributed arm per site and item.

    An item's weight is drawn from Beta(1 + successes, 1 + failures). A cached item gains a success for each
    request, and a failure for each slot in which the site has requests but none for that item.
    """

    def prepare(self) -> None:
        """Allocate the success and failure counts, shape (sites, items)."""
        super().prepare()
        self.successes, self.failures = self.table((2, self.sites, self.items))

    def observe(self, recent: Requests) -> None:
        """Update the success and failure counts of the cached items."""
        super().observe(recent)
        request_counts, is_covered = np.zeros((self.sites, self.items)), recent.site >= 0
        np.add.at(request_counts, (recent.site[is_covered], recent.item[is_covered]), 1)
        self.successes += self.holds * request_counts
        self.failures += self.holds & (request_counts == 0) & request_counts.any(axis=1, keepdims=True)

    def compute_item_weights(self) -> FloatArray:
        """Return one draw from each arm's Beta distribution."""
        item_count = self.history.items
        return np.asarray(
            self.rng.beta(1 + self.successes[:, :item_count], 1 + self.failures[:, :item_count])
        )


class Clairvoyant(Predictor):
    """Each slot, fetch the items that will be requested most in that slot."""

    sees_future = True

    def get_bounded_capabilities(self) -> frozenset[str] | None:
        """Return `CAN_PREFETCH` with "top" placement and no prefetch cost; otherwise None (no bound)."""
        return frozenset([CAN_PREFETCH]) if self.placement == "top" and not self.prefetch_cost else None

    def demand(self) -> FloatArray:
        """Return the actual request counts of the next slot, shape (sites, items)."""
        first, end = np.searchsorted(self.future.time, [self.now, self.now + self.slot])
        request_counts = np.zeros((self.sites + 1, self.items))
        np.add.at(request_counts, (self.future.site[first:end], self.future.item[first:end]), 1)
        return request_counts[:-1]
