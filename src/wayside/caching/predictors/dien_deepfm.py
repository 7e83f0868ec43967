"""The DIEN-DeepFM predictor (Liu and Wu), and DIEN and DeepFM on their own."""

from importlib import import_module
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from wayside.caching.predictors.dien_parameters import DienParameters, LayerWidth
from wayside.caching.predictors.predictor import Predictor
from wayside.caching.workload import Requests
from wayside.core.arrays import FloatArray, IntArray
from wayside.core.settings import Count


class DienDeepFm(DienParameters, Predictor):
    """Score items from a user's evolving interest and features, with a factorisation machine and an MLP.

    After Liu and Wu, on DIEN (Zhou and others) and DeepFM (Guo and others). It trains online on `replay`
    samples per new request: half from the new requests, and half from the whole history.
    """

    plans_during_warmup = False

    most_users: Count = 32
    batch_size: LayerWidth = 256
    replay: Annotated[float, Field(gt=0, le=100)] = 1.5

    def import_dependencies(self) -> None:
        """Import the trainer, and with it PyTorch."""
        import_module("wayside.caching.predictors.dien_trainer")

    def prepare(self) -> None:
        """Reset the training state. The trainer is created in the first `observe`."""
        self._trainer: Any = None
        self._pending_samples, self._trained_request_count = 0.0, 0

    def observe(self, recent: Requests) -> None:
        """Train on `replay * len(recent)` samples in whole batches, carrying the remainder over."""
        from wayside.caching.predictors.dien_trainer import DienTrainer

        self._trainer = self._trainer or DienTrainer(self, self.history, self.features, self.rng)
        self._pending_samples += self.replay * len(recent)
        step_count, self._pending_samples = divmod(self._pending_samples, self.batch_size)
        for _ in range(int(step_count)):
            min_request_index = np.where(np.arange(self.batch_size) % 2, 0, self._trained_request_count)
            self._trainer.train_batch(self.rng.integers(min_request_index, self.history.request_count))
        self._trained_request_count = (
            self.history.request_count if step_count else self._trained_request_count
        )

    def scores(self, users: IntArray) -> FloatArray:
        """Return the unnormalized softmax of the model's logits, with repeats discounted."""
        logits = self._trainer.compute_logits(users).astype(float)
        return self.discount_repeats(np.exp(logits - logits.max(axis=1, keepdims=True)), users)


class Dien(DienDeepFm):
    """Score items with an MLP on the user's interest, evolved towards each candidate.

    DIEN (Zhou and others): `DienDeepFm` without the factorisation machine.
    """

    has_factorization_machine = False


class DeepFm(DienDeepFm):
    """Score items with a factorisation machine and an MLP, on a pooled embedding of the user's history.

    DeepFM (Guo and others): `DienDeepFm` without interest evolution.
    """

    has_interest_evolution = False
