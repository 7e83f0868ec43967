"""Federated training for a cache policy, over simulated time that has already elapsed."""

from typing import TYPE_CHECKING

import numpy as np

from wayside.core.arrays import Array, IntArray
from wayside.core.errors import InputError
from wayside.ml.federated.fleet import LearningInputs
from wayside.ml.federated.interface import Aggregator, Selector
from wayside.ml.federated.rounds import FederatedEngine
from wayside.ml.federated.server import ParameterServer

if TYPE_CHECKING:
    from wayside.ml.training.trainer import Trainer


class Federation:
    """Runs rounds of the learning engine for a policy, whose clock is `clock`, shape (1,).

    A round's outcome depends on where the vehicles drive during it, so it can be run only once it is over.
    """

    def __init__(
        self, inputs: LearningInputs, trainer: "Trainer", scheme: tuple[Selector, Aggregator], clock: Array
    ) -> None:
        self._engine, self._clock = (
            FederatedEngine(inputs, ParameterServer(inputs, trainer, scheme[1]), scheme[0]),
            clock,
        )

    @property
    def weights(self) -> Array:
        """The shared model's flat weights after the rounds run so far."""
        return self._engine.server.weights

    def compute_total(self, column: str) -> float:
        """Return the fleet's total of `energy_j`, `bytes_up`, `bytes_down`, `updates` or `lost`."""
        return float(self._engine.vehicle_counters[column].sum())

    def run_round(self, start: float, end: float, sample_indices: IntArray, offsets: IntArray) -> None:
        """Run one round from `start` to `end`, in seconds.

        Vehicle v trains on `sample_indices[offsets[v]:offsets[v + 1]]`.
        """
        if end > self._clock[0]:
            raise InputError(
                f"`run_round` received `end` = {end:g} s, but the time is {self._clock[0]:g} s",
                "Run the round at a later plan, once `end` has passed",
            )
        engine, task = self._engine, self._engine.inputs.task
        task.sample_indices, task.offsets, task.known_at = (
            sample_indices,
            offsets,
            np.zeros(len(sample_indices)),
        )
        task.max_samples_per_vehicle, task.end_time, engine.jobs.clock[0] = len(sample_indices), end, start
        engine.run_round()
        engine.drain_jobs()
