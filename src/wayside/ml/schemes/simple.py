"""Stateless selectors: baselines, heuristics and the per-round optimum."""

from typing import Literal

import numpy as np

from wayside.core.arrays import IntArray
from wayside.ml.federated.costs import select_min_cost_clients
from wayside.ml.federated.interface import Candidates, Selector


class All(Selector):
    """Select every candidate."""

    def select(self, candidates: Candidates, count: int) -> IntArray:
        """Return all candidates, ignoring `count`."""
        return candidates.vehicle


class Central(All):
    """No federation: every vehicle uploads its raw samples, and the server trains on them."""

    resend: bool = True

    def get_sample_upload(self) -> Literal["once", "every round"]:
        """Return "every round" if `resend` is set, otherwise "once"."""
        return "every round" if self.resend else "once"


class RandomSelector(Selector):
    """Select `per_round` vehicles uniformly at random."""

    def select(self, candidates: Candidates, count: int) -> IntArray:
        """Draw `count` candidates without replacement."""
        return self.rng.choice(candidates.vehicle, count, replace=False)


class Staying(Selector):
    """Select at random among the vehicles predicted to stay in range until their job ends."""

    def select(self, candidates: Candidates, count: int) -> IntArray:
        """Draw up to `count` of the candidates whose `stay` exceeds their `time`."""
        return self.rng.permutation(candidates.vehicle[candidates.stay > candidates.time])[:count]


class KCenter(Selector):
    """Cluster the vehicles by their resources, and draw one from each cluster."""

    def select(self, candidates: Candidates, count: int) -> IntArray:
        """Form `count` clusters by CPU frequency and link rates, and draw one candidate from each."""
        points = np.column_stack(
            [
                resource / resource.max()
                for resource in (candidates.cpu, candidates.uplink, candidates.downlink)
            ]
        )
        nearest_distance, cluster = np.full(len(points), np.inf), np.zeros(len(points), np.int64)
        centre = int(self.rng.integers(len(points)))
        # Gonzalez's rule: the next centre is the point farthest from all previous centres.
        for cluster_index in range(count):
            distance = np.linalg.norm(points - points[centre], axis=1)
            distance[centre] = -1
            cluster[distance < nearest_distance], nearest_distance = (
                cluster_index,
                np.minimum(nearest_distance, distance),
            )
            centre = int(np.argmax(nearest_distance))
        return np.array(
            [self.rng.choice(candidates.vehicle[cluster == cluster_index]) for cluster_index in range(count)]
        )


class Optimal(Selector):
    """Minimize each round's cost in time and energy, given each vehicle's actual future costs."""

    sees_future = True

    def select(self, candidates: Candidates, count: int) -> IntArray:
        """Return the `count` candidates that minimize the normalized max(time) + sum(energy)."""
        assert candidates.actual_costs
        (time, energy), (time_normalizer, energy_normalizer) = (
            candidates.actual_costs,
            candidates.get_cost_normalizers(count),
        )
        return candidates.vehicle[
            select_min_cost_clients(time / time_normalizer, energy / energy_normalizer, count)
        ]
