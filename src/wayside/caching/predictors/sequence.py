"""Predictors that match a user's recent requests against other users' request sequences."""

from typing import Literal

import numpy as np

from wayside.caching.predictors.history import (
    ITEM_COLUMN,
    NEXT_BY_USER,
    PREVIOUS_BY_ITEM,
    PREVIOUS_BY_USER,
    USER_COLUMN,
    normalize_to_shares,
)
from wayside.caching.predictors.predictor import PlacementName, Predictor, PrefetchCost
from wayside.caching.workload import Requests
from wayside.core.arrays import Array, FloatArray, IdArray, IntArray
from wayside.core.jit.kernels import jit_inline, jit_kernel
from wayside.core.memory import MemoryBudget

_CONTEXT_LENGTH, _MAX_OCCURRENCES = 16, 120
_CONTEXT_DECAY = 0.85
_STAGE_THRESHOLDS = (4, 16, 64)
_COMPONENT_COUNT = 7
_SHARPENING_EXPONENT = 1.5  # A sum over many matches is flatter than one user's distribution.


class SequenceKnn(Predictor):
    """Score items by what other users requested around the user's recent items, mixed with popularity.

    The score is a mixture of seven distributions: four from matching sequences, overall popularity, new-user
    popularity, and repeats. Its weights are learned online by expectation-maximisation, separately for four
    stages of the user's request count.
    """

    def prepare(self) -> None:
        """Reserve the memory for `scores`, and initialize the mixture weights."""
        # Fail during setup if over the memory budget. The user count is unknown, so assume one per vehicle.
        self.table((3 * min(self.most_users, self.surroundings.vehicle_count), _COMPONENT_COUNT, self.items))
        self._mixture_weights = np.ones((len(_STAGE_THRESHOLDS) + 1, _COMPONENT_COUNT))
        self._last_forecast: tuple[IntArray, IntArray, Array] | None = None

    def observe(self, recent: Requests) -> None:
        """Take one expectation-maximisation step on the mixture weights, scoring the last forecast."""
        if self._last_forecast is None:
            return
        (users, stages, components), self._last_forecast = self._last_forecast, None
        request, row = np.nonzero(
            (recent.user[:, None] == users) & (recent.item < components.shape[2])[:, None]
        )
        responsibilities = normalize_to_shares(
            components[row, :, recent.item[request]] * normalize_to_shares(self._mixture_weights)[stages[row]]
        )
        self._mixture_weights = 0.5 ** (len(row) / 2000) * self._mixture_weights + 0.01
        np.add.at(self._mixture_weights, stages[row], responsibilities)

    def scores(self, users: IntArray) -> FloatArray:
        """Return the weighted sum of the component distributions, and store them for `observe`."""
        history = self.history
        components = MemoryBudget("Lower `most_users`").allocate_zeros(
            (len(users), _COMPONENT_COUNT, history.items), np.float64
        )
        is_requested = history.get_requested_mask(users)
        _score_neighbour_sequences(
            history.log,
            history.last_request_by_user[users],
            history.last_request_by_item,
            history.request_count_by_item,
            history.users,
            components,
        )
        components[:, :4] **= _SHARPENING_EXPONENT
        components[:, 4], components[:, 5] = history.popularity, history.new_user_popularity
        components *= np.where(is_requested, history.repeat_factor, 1.0)[:, None]
        components[:, 6] = is_requested * history.popularity
        stages = np.searchsorted(_STAGE_THRESHOLDS, history.count_user_requests(users))
        self._last_forecast = users, stages, (components := normalize_to_shares(components))
        return np.asarray(np.einsum("us,usi->ui", self._mixture_weights[stages], components))


class Lookahead(SequenceKnn):
    """Forecast each site's users and their requests, and place items across neighbours to minimize delay.

    It extends `SequenceKnn` with admission. Caching an item after a miss needs no extra fetch, so the item is
    admitted if it fits or has a higher utility per unit weight than a cached item.
    """

    placement: PlacementName = "cooperative"
    audience: Literal["present", "predicted"] = "predicted"
    prefetch_cost: PrefetchCost = 0.1

    def prepare(self) -> None:
        """Also share the placer's utility table, and allocate the memoized victim of each site."""
        super().prepare()
        self.cached_victim = np.full(self.sites, -1)
        self.utility = self.placer.utility if hasattr(self, "placer") else np.zeros((self.sites, self.items))

    def observe(self, recent: Requests) -> None:
        """Also invalidate the memoized victims, since the next plan changes the utilities."""
        super().observe(recent)
        self.cached_victim[:] = -1

    def admit(self, site: int, item: int) -> bool:
        """Admit `item` if it fits, or if its utility per unit weight exceeds the victim's."""
        if self.used[site] + self.weight[item] <= self.capacity:
            return True
        victim = self.victim(site)
        return bool(
            self.utility[site, item] / self.weight[item] > self.utility[site, victim] / self.weight[victim]
        )

    def victim(self, site: int) -> int:
        """Return the cached item of lowest utility per unit weight, memoized in `cached_victim`."""
        if self.cached_victim[site] < 0:
            min_density = np.inf
            for item in range(self.items):
                if self.holds[site, item] and self.utility[site, item] < min_density * self.weight[item]:
                    self.cached_victim[site], min_density = item, self.utility[site, item] / self.weight[item]
        return int(self.cached_victim[site])

    def on_insert(self, site: int, item: int) -> None:
        """Invalidate the site's memoized victim."""
        self.cached_victim[site] = -1

    def on_evict(self, site: int, item: int) -> None:
        """Invalidate the site's memoized victim."""
        self.cached_victim[site] = -1


@jit_kernel
def _score_neighbour_sequences(
    log: IdArray,
    last_requests: IntArray,
    last_request_by_item: IntArray,
    item_counts: IntArray,
    user_count: int,
    components: Array,
) -> None:
    """Fill each user's first four `components` from other users' requests for the user's recent items.

    They weight the items requested (0) shortly after a match, (1) after it, (2) before it, and (3) after it
    with more weight on the most similar users.
    """
    similarity_by_user, weights = np.zeros(user_count), np.zeros(_CONTEXT_LENGTH * _MAX_OCCURRENCES)
    matches, ages = np.zeros((2, _CONTEXT_LENGTH * _MAX_OCCURRENCES), np.int64)
    for index in range(len(last_requests)):
        own_row, match_count = last_requests[index], 0
        for age in range(_CONTEXT_LENGTH):
            weight, match = (
                _CONTEXT_DECAY**age / np.sqrt(min(item_counts[log[own_row, ITEM_COLUMN]], _MAX_OCCURRENCES)),
                last_request_by_item[log[own_row, ITEM_COLUMN]],
            )
            for _ in range(_MAX_OCCURRENCES):
                if match < 0:
                    break
                if log[match, USER_COLUMN] != log[own_row, USER_COLUMN]:
                    matches[match_count], weights[match_count], ages[match_count], match_count = (
                        match,
                        weight,
                        age,
                        match_count + 1,
                    )
                    similarity_by_user[log[match, USER_COLUMN]] += weight
                match, weight = log[match, PREVIOUS_BY_ITEM], weight * 0.99
            own_row = log[own_row, PREVIOUS_BY_USER]
            if own_row < 0:
                break
        for match_index in range(match_count):
            similarity, match = (
                similarity_by_user[log[matches[match_index], USER_COLUMN]],
                matches[match_index],
            )
            if ages[match_index] < 3:
                _add_decayed_weights(
                    log, match, NEXT_BY_USER, 6, 0.7, weights[match_index] * similarity, components[index, 0]
                )
            _add_decayed_weights(
                log, match, NEXT_BY_USER, 30, 0.93, weights[match_index] * similarity, components[index, 1]
            )
            _add_decayed_weights(
                log,
                match,
                PREVIOUS_BY_USER,
                12,
                0.88,
                weights[match_index] * similarity,
                components[index, 2],
            )
            _add_decayed_weights(
                log, match, NEXT_BY_USER, 14, 0.88, weights[match_index] * similarity**4, components[index, 3]
            )
        for match_index in range(match_count):
            similarity_by_user[log[matches[match_index], USER_COLUMN]] = 0


@jit_inline
def _add_decayed_weights(
    log: IdArray,
    row: int,
    link_column: int,
    step_count: int,
    decay_factor: float,
    weight: float,
    scores: FloatArray,
) -> None:
    """Follow `link_column` from `row`, adding a geometrically decaying `weight` to each item's score."""
    for _ in range(step_count):
        row = log[row, link_column]
        if row < 0:
            return
        scores[log[row, ITEM_COLUMN]] += weight
        weight *= decay_factor
