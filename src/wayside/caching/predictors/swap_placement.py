"""CAFR's placement: a DQN accepts or rejects swaps between a site's cached items and its candidates."""

import numpy as np

from wayside.caching.interface import Policy
from wayside.caching.predictors.cooperative_placement import compute_delay_savings
from wayside.caching.workload import Requests
from wayside.core.arrays import BoolArray, FloatArray, IntArray
from wayside.ml.dqn.agent import DqnAgent

CANDIDATE_LIST_FACTOR = 2.5
_SWAP_PASS_COUNT = 8
_STATE_FEATURE_COUNT = 6


class SwapPlacer:
    """Places items by pairwise swaps. If `update_count` is None, each swap is made with probability 0.5.

    Otherwise a DQN decides, and takes `update_count` training steps per slot. Its reward is the delay that a
    swap would have saved on the last slot's requests, given the candidates listed before that slot. It is
    never trained on the requests that it places for.
    """

    def __init__(self, policy: Policy, update_count: int | None) -> None:
        self._policy, self._update_count = policy, update_count
        self._agent: DqnAgent | None = None
        self._last_demand = np.zeros((policy.sites, 0))

    def __call__(self, demand: FloatArray, recent: Requests) -> list[IntArray]:
        if self._update_count is not None and self._last_demand.size:
            self._train_agent(self._last_demand, recent)
        self._last_demand, holds = demand, self._policy.holds[:, : demand.shape[1]].copy()
        for site in range(len(demand)):
            self._fill_free_capacity(site, demand, holds)
            for _ in range(_SWAP_PASS_COUNT):
                outgoing, incoming, states = self._propose_swaps(site, demand, holds)
                should_swap = (
                    self._agent.compute_q_values(states).argmax(1) > 0
                    if self._agent
                    else self._policy.rng.random(len(outgoing)) < 0.5
                )
                holds[site, outgoing[should_swap]], holds[site, incoming[should_swap]] = False, True
        return [
            self._policy.best(site_holds * (site_demand + 1e-9))
            for site_holds, site_demand in zip(holds, demand, strict=True)
        ]

    def _train_agent(self, demand: FloatArray, recent: Requests) -> None:
        policy, is_known = self._policy, (recent.item < demand.shape[1]) & (recent.site >= 0)
        request_counts, holds = np.zeros_like(demand), np.zeros(demand.shape, np.bool_)
        np.add.at(request_counts, (recent.site[is_known], recent.item[is_known]), 1)
        request_counts /= np.maximum(
            request_counts.sum(axis=1, keepdims=True) / max(1.0, policy.capacity / policy.weight[0]), 1e-9
        )
        self._agent = self._agent or DqnAgent(
            _STATE_FEATURE_COUNT,
            2,
            policy.rng,
            trunk_widths=(128, 128),
            head_width=128,
            discount=0.1,
            batch_size=32,
        )
        for site in range(len(demand)):
            self._fill_free_capacity(site, demand, holds)
        for site in np.tile(np.arange(len(demand)), 2):
            savings, (outgoing, incoming, states) = (
                compute_delay_savings(policy, site, request_counts, holds),
                self._propose_swaps(site, demand, holds),
            )
            should_swap = policy.rng.random(len(outgoing)) < 0.5
            holds[site, outgoing[should_swap]], holds[site, incoming[should_swap]] = False, True
            next_states = self._propose_swaps(site, demand, holds)[2]
            self._agent.store_transitions(
                states,
                should_swap,
                should_swap * (savings[incoming] - savings[outgoing]),
                next_states,
                np.zeros(len(outgoing), np.bool_),
            )
        self._agent.run_updates(self._update_count or 0)

    def _fill_free_capacity(self, site: int, demand: FloatArray, holds: BoolArray) -> None:
        """Fill the free capacity of `holds[site]` with random candidates."""
        priority = 2.0 * holds[site] + self._get_candidate_mask(site, demand) * (
            0.5 + self._policy.rng.random(demand.shape[1]) / 2
        )
        holds[site] = False
        holds[site, self._policy.best(priority * self._policy.weight[: len(priority)])] = True

    def _get_candidate_mask(self, site: int, demand: FloatArray) -> BoolArray:
        """Return a mask of the items of highest demand, up to `CANDIDATE_LIST_FACTOR` × `capacity`."""
        ranked, is_candidate = np.argsort(-demand[site], kind="stable"), np.zeros(demand.shape[1], np.bool_)
        is_candidate[ranked] = (
            np.cumsum(self._policy.weight[ranked]) <= CANDIDATE_LIST_FACTOR * self._policy.capacity
        )
        return np.asarray(is_candidate & (demand[site] > 0))

    def _propose_swaps(
        self, site: int, demand: FloatArray, holds: BoolArray
    ) -> tuple[IntArray, IntArray, FloatArray]:
        """Return random pairs of a cached item and a candidate, and each pair's DQN state.

        No two pairs share an item, so each can be decided independently.
        """
        policy, is_candidate = self._policy, self._get_candidate_mask(site, demand)
        outgoing, incoming = (
            policy.rng.permutation(np.flatnonzero(mask))
            for mask in (holds[site], is_candidate & ~holds[site])
        )
        outgoing, incoming = outgoing[: len(incoming)], incoming[: len(outgoing)]
        scale = float(demand[site, is_candidate].mean()) if is_candidate.any() else 1.0
        is_at_neighbour = holds[policy.neighbours[site]].any(axis=0)
        features = np.column_stack(
            [
                np.log1p(demand[site] / scale),
                is_at_neighbour,
                np.log1p(compute_delay_savings(policy, site, demand, holds) / scale),
            ]
        )
        return outgoing, incoming, np.column_stack([features[outgoing], features[incoming]])
