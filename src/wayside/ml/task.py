"""A learning task: each vehicle's training samples, and a shared test set."""

from dataclasses import dataclass, field

import numpy as np

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.world.mobility.tracks import find_floor_indices


@dataclass(frozen=True)
class Samples:
    """`features` of shape (samples, ...), with class `labels` of shape (samples,)."""

    features: Array
    labels: IntArray
    feature_scale: float = 0.0
    """If not 0, features are stored as bytes, and are multiplied by this before the forward pass."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def bytes_per_sample(self) -> int:
        """The stored size of one sample's features, in bytes."""
        return int(self.features[0].nbytes)


@dataclass
class LearningTask:
    """Training and test samples, with the assignment of training samples to vehicles.

    Vehicle v has the samples `sample_indices[offsets[v]:offsets[v + 1]]`, sorted by `known_at`, the time (s)
    at which each becomes available.
    """

    train_set: Samples
    test_set: Samples
    class_count: int
    """0 for a model that reconstructs its input."""
    sample_indices: IntArray
    offsets: IntArray
    known_at: FloatArray
    max_samples_per_vehicle: int
    end_time: float
    """Training must end by this simulation time (s)."""
    baselines: dict[str, float] = field(default_factory=dict)

    def get_sample_ranges(self, time: float) -> tuple[IntArray, IntArray]:
        """Return the start and end, in `sample_indices`, of each vehicle's newest samples at `time` (s).

        Both have shape (vehicles,). A range has at most `max_samples_per_vehicle` samples.
        """
        range_starts, times = self.offsets[:-1], np.full(len(self.offsets) - 1, time)
        range_ends = 1 + find_floor_indices(
            self.known_at.reshape(-1, 1), range_starts, self.offsets[1:], times
        )
        return np.maximum(range_starts, range_ends - self.max_samples_per_vehicle), range_ends
