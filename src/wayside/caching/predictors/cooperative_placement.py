"""Greedy placement of items by the delay that they save."""

import numpy as np

from wayside.caching.interface import Policy
from wayside.caching.workload import Requests
from wayside.core.arrays import BoolArray, FloatArray, IntArray

_HORIZON_SLOTS_PER_COST, _MAX_HORIZON_SLOTS = 12.0, 5.0
_DECAY_PER_SLOT = 0.95


def compute_delay_savings(policy: Policy, site: int, demand: FloatArray, holds: BoolArray) -> FloatArray:
    """Return the delay that caching each item at `site` would save there and at its neighbours.

    The unit is one local hit on an item of mean size. `demand` and `holds` have shape (sites, items).
    """
    neighbour_factor, neighbours = policy.surroundings.neighbour_hit_value, policy.neighbours[site]
    savings = demand[site] * np.where(holds[neighbours].any(axis=0), 1 - neighbour_factor, 1)
    for neighbour in neighbours:
        alternative_sites = [
            neighbour,
            *(other_site for other_site in policy.neighbours[neighbour] if other_site != site),
        ]
        savings += neighbour_factor * demand[neighbour] * ~holds[alternative_sites].any(axis=0)
    size = policy.size[: len(savings)]
    return np.asarray(savings * (size / size.mean()))


class CooperativePlacer:
    """Fills each site in turn with the items of highest utility.

    Utility is the site's own demand or, if `is_cooperative`, the delay saved at the site and its neighbours.
    An uncached item must save `prefetch_cost` hits more than the item that it would replace.
    """

    def __init__(self, policy: Policy, prefetch_cost: float, is_cooperative: bool) -> None:
        self._policy, self._prefetch_cost, self._is_cooperative = policy, prefetch_cost, is_cooperative
        self._mean_demand = np.zeros((policy.sites, policy.items))
        self.utility = np.zeros((policy.sites, policy.items))
        """The utility of each item at each site as of the last plan, shape (sites, items)."""

    def __call__(self, demand: FloatArray, _: Requests) -> list[IntArray]:
        policy, item_count = self._policy, demand.shape[1]
        mean_demand = self._mean_demand[:, :item_count]
        mean_demand += (1 - _DECAY_PER_SLOT) * (demand - mean_demand)
        # A higher prefetch cost keeps items cached longer, so their mean demand gets more weight.
        demand = demand + min(_HORIZON_SLOTS_PER_COST * self._prefetch_cost, _MAX_HORIZON_SLOTS) * mean_demand
        holds, contents = policy.holds[:, :item_count].copy(), [np.zeros(0, np.int64)] * policy.sites
        for site in list(range(policy.sites)) * (2 if self._is_cooperative and policy.sites > 1 else 1):
            self.utility[site, :item_count] = (
                compute_delay_savings(policy, site, demand, holds) if self._is_cooperative else demand[site]
            )
            contents[site] = policy.best(
                self.utility[site, :item_count]
                + np.where(policy.holds[site, :item_count], 1e-12, -self._prefetch_cost)
            )
            holds[site] = False
            holds[site, contents[site]] = True
        return contents
