"""CAFR (Wu and others): a federated autoencoder, the votes of active users' neighbours, and a DQN."""

from importlib import import_module
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from wayside.caching.federation import Federation
from wayside.caching.predictors.history import normalize_to_shares
from wayside.caching.predictors.predictor import PlacementName, Predictor
from wayside.caching.predictors.swap_placement import CANDIDATE_LIST_FACTOR
from wayside.caching.workload import Requests
from wayside.core.arrays import Array, FloatArray, IntArray, compute_offsets, extend_rows
from wayside.core.registry import AlgorithmEntryField
from wayside.core.settings import Count, cast_default
from wayside.ml.schemes.registry import SCHEMES, resolve_selector_and_aggregator, set_up_scheme
from wayside.ml.settings import RoundSettings, TrainingSettings
from wayside.ml.task import LearningTask, Samples

_RATING_LEVELS = 250


class Cafr(Predictor):
    """Train a federated autoencoder on users' ratings, and cache the items that similar users vote for.

    CAFR (Wu and others, 2022). On each vehicle, the most active third of the users find their `peers` most
    similar users by autoencoder code and profile, and nominate those users' `nominations` most requested
    items. Each vehicle votes at its site for its most nominated items. By default a DQN places the items.
    """

    placement: PlacementName = "dqn"
    training: AlgorithmEntryField = cast_default("mobility-async")
    inputs: Annotated[Count, Field(le=100_000)] = 2048
    hidden: Annotated[Count, Field(le=4096)] = 100
    per_round: Count = 5
    epochs: Annotated[Count, Field(le=1000)] = 3
    learning_rate: Annotated[float, Field(gt=0)] = 0.05
    peers: Count = 10
    nominations: Count = 30

    def import_dependencies(self) -> None:
        """Import the PyTorch trainer."""
        import_module("wayside.ml.training.trainer")

    def prepare(self) -> None:
        """Allocate the rating matrix, shape (users, inputs), and resolve the `training` scheme."""
        self._ratings = np.zeros((1, self.inputs), np.uint8)
        self._scheme = resolve_selector_and_aggregator(SCHEMES.create_algorithm(self.training), self.training)
        self._federation: Federation | None = None
        self._pending_round: tuple[float, IntArray, IntArray] | None = None
        self._trainer: Any = None

    def observe(self, recent: Requests) -> None:
        """Run the last slot's training round, then record the ratings in `recent`."""
        self._finish_round()
        self._ratings = extend_rows(self._ratings, self.history.users)
        self._ratings[recent.user, recent.item % self.inputs] = np.round(recent.rating * _RATING_LEVELS)

    def demand(self) -> FloatArray:
        """Return each site's vote shares scaled to its expected requests, and schedule a training round."""
        votes, snapshot = np.zeros((self.sites, self.history.items)), self.surroundings.get_vehicles()
        users_by_vehicle = np.argsort(self.history.vehicle_by_user[: self.history.users], kind="stable")
        offsets = compute_offsets(
            np.bincount(
                self.history.vehicle_by_user[users_by_vehicle], minlength=self.surroundings.vehicle_count
            )
        )
        federation = self._federation = self._federation or self._create_federation()
        profiles = self.features.profiles
        encoder = self._trainer.load_module(federation.weights)[0].weight.detach().numpy().T.copy()
        max_candidates = int(CANDIDATE_LIST_FACTOR * self.capacity / self.weight[: self.history.items].mean())
        for vehicle, site in zip(snapshot.vehicle, snapshot.site, strict=True):
            if site >= 0 and len(users := users_by_vehicle[offsets[vehicle] : offsets[vehicle + 1]]):
                nomination_counts = self._count_nominations(users, profiles[users], encoder)
                voted_items = np.argsort(-nomination_counts, kind="stable")[
                    : min(max_candidates, np.count_nonzero(nomination_counts))
                ]
                votes[site, voted_items] += 1 + nomination_counts[voted_items] / (
                    1 + nomination_counts.max()
                ) / len(snapshot.site)
        self._pending_round = self.now, users_by_vehicle, offsets
        expected = self.expected
        return np.asarray(
            normalize_to_shares(votes)
            * (expected.requests.sum(axis=1) + expected.other_user_requests + expected.new_user_requests)[
                :, None
            ]
        )

    def metrics(self) -> dict[str, float]:
        """Run any pending round, and return the training's energy (J), uploaded bytes and update count."""
        self._finish_round()
        return {
            f"training_{name}": self._federation.compute_total(name) if self._federation else 0.0
            for name in ("energy_j", "bytes_up", "updates")
        }

    def _count_nominations(self, users: IntArray, profiles: IntArray, encoder: Array) -> Array:
        """Return how many of a vehicle's active `users` nominate each item, shape (items,)."""
        is_requested = self.history.get_requested_mask(users)
        codes = (self._ratings[users] / np.float32(_RATING_LEVELS)) @ encoder
        codes /= np.linalg.norm(codes, axis=1, keepdims=True) + 1e-9
        item_counts = is_requested.sum(axis=1)
        active_users = np.flatnonzero(item_counts >= np.quantile(item_counts, 2 / 3))
        similarity = codes[active_users] @ codes.T + 0.3 * (profiles[active_users, None] == profiles).mean(
            axis=2
        )
        peer_counts = is_requested[np.argsort(-similarity, axis=1, kind="stable")[:, : self.peers]].sum(
            axis=1
        )
        nominated_items = np.argsort(-peer_counts, axis=1, kind="stable")[:, : self.nominations]
        return np.bincount(
            nominated_items.reshape(-1),
            np.take_along_axis(peer_counts, nominated_items, axis=1).reshape(-1) > 0,
            is_requested.shape[1],
        )

    def _create_federation(self) -> Federation:
        from torch import nn

        from wayside.ml.training.trainer import Trainer, create_generators, use_deterministic_torch

        def build_autoencoder() -> nn.Module:
            decoder = nn.Linear(self.hidden, self.inputs)
            nn.init.constant_(decoder.bias, -3.0)  # Nearly every rating is absent.
            return nn.Sequential(nn.Linear(self.inputs, self.hidden), decoder, nn.Sigmoid())

        samples, no_indices = self._get_samples(), np.zeros(0, np.int64)
        task = LearningTask(samples, samples, 0, no_indices, no_indices, np.zeros(0), 0, 0.0)
        seed = int(self.rng.integers(1 << 32))
        settings = TrainingSettings(
            model=build_autoencoder, epochs=self.epochs, batch_size=50, learning_rate=self.learning_rate
        )
        with use_deterministic_torch(create_generators(seed)):
            self._trainer = Trainer(task, settings)
        set_up_scheme(self._scheme, self.surroundings.vehicle_count, seed, self.warmup)
        round_settings = RoundSettings(per_round=self.per_round)
        return self.surroundings.create_federation(task, round_settings, self._trainer, self._scheme)

    def _get_samples(self) -> Samples:
        return Samples(self._ratings, np.zeros(len(self._ratings), np.int64), 1 / _RATING_LEVELS)

    def _finish_round(self) -> None:
        """Run the round of the slot that has just ended, on the ratings known at its start."""
        if self._federation and self._pending_round:
            (start, users_by_vehicle, offsets), self._pending_round = self._pending_round, None
            self._trainer.replace_samples(self._get_samples())
            self._federation.run_round(start, min(start + self.slot, self.now), users_by_vehicle, offsets)
