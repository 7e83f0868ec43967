"""Tasks on a fixed set of samples: MNIST, Fashion-MNIST, or a user's arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wayside.core.arrays import Array
from wayside.core.errors import InputError
from wayside.core.randomness import create_rng
from wayside.io.datasets.images import locate_images, read_images
from wayside.io.datasets.samples import read_npz_arrays, validate_sample_arrays
from wayside.io.read_statistics import NOT_SAMPLED, UNMATCHED_OWNER, ReadStatistics
from wayside.learning.workload.settings import ArraySettings, ImageSettings, SplitSettings
from wayside.learning.workload.splits import partition_by_owner, partition_samples
from wayside.ml.task import LearningTask, Samples
from wayside.world.world import World

MAX_CLASSES = 10_000
_DEFAULT_TEST_SHARE = 0.2


@dataclass(frozen=True)
class LabeledDataset:
    """Training and test samples before they are assigned to vehicles.

    `owners`, if present, has the owner of each training sample. `path` is None for arrays passed from Python.
    """

    train_set: Samples
    test_set: Samples
    class_count: int
    owners: Array | None
    path: Path | None

    def create_task(self, world: World, settings: SplitSettings, seed: int) -> LearningTask:
        """Partition the training samples among the vehicles of `world`. All are available from time 0."""
        rng = create_rng(seed, "split")
        if self._is_split_by_owner(settings):
            assert self.owners is not None
            sample_indices, offsets = partition_by_owner(self.owners, world.movement.vehicle_names, rng)
            max_samples_per_vehicle = settings.per_vehicle or len(self.train_set)
        else:
            sample_indices, offsets = partition_samples(
                self.train_set.labels, world.vehicle_count, settings, rng
            )
            max_samples_per_vehicle = len(sample_indices)
        known_at = np.zeros(len(sample_indices))
        return LearningTask(
            self.train_set,
            self.test_set,
            self.class_count,
            sample_indices,
            offsets,
            known_at,
            max_samples_per_vehicle,
            world.duration,
        )

    def compute_read_statistics(self, task: LearningTask, settings: SplitSettings) -> ReadStatistics:
        """Count the training samples that no vehicle of `task` holds, by reason."""
        unmatched_count = (len(self.train_set) - len(task.sample_indices)) * self._is_split_by_owner(settings)
        assigned_count = int(np.minimum(np.diff(task.offsets), task.max_samples_per_vehicle).sum())
        unsampled_count = len(self.train_set) - unmatched_count - assigned_count
        dropped = {UNMATCHED_OWNER: unmatched_count, NOT_SAMPLED: unsampled_count}
        return ReadStatistics(len(self.train_set) + len(self.test_set), dropped)

    def _is_split_by_owner(self, settings: SplitSettings) -> bool:
        return self.owners is not None and settings.skew is None and not settings.dirichlet


def load_dataset(settings: ImageSettings | ArraySettings) -> LabeledDataset:
    """Read and validate a dataset, holding out `test_share` of the samples if it has no test set."""
    if isinstance(settings, ImageSettings):
        directory = locate_images(settings.name, settings.path, settings.download)
        return _create_dataset(validate_sample_arrays(read_images(directory), directory), directory)
    arrays = read_npz_arrays(settings.path) if settings.path else settings.data or {}
    arrays = validate_sample_arrays(arrays, settings.path or "")
    if "x_test" in arrays and settings.test_share is not None:
        raise InputError(
            f"`test_share` is {settings.test_share}, but the arrays have their own test set, `x_test`",
            "Remove either `test_share` or the test arrays",
            location="learning.task.test_share",
        )
    if "x_test" not in arrays:
        test_share = settings.test_share or _DEFAULT_TEST_SHARE
        # The same samples are held out for every seed.
        order = create_rng(0, "test set").permutation(len(arrays["y"]))
        test_rows, train_rows = np.split(order, [np.clip(round(test_share * len(order)), 1, len(order) - 1)])
        arrays = {f"{name}_test": arrays[name][test_rows] for name in "xy"} | {
            name: arrays[name][train_rows] for name in arrays
        }
    return _create_dataset(arrays, settings.path)


def _create_dataset(arrays: Mapping[str, Array], path: Path | None) -> LabeledDataset:
    class_values = np.unique(np.concatenate([arrays["y"], arrays["y_test"]]))
    # Small non-negative integer labels remain indices into the model's output, even if one never occurs.
    if (
        class_values.dtype.kind in "iuf"
        and class_values[0] >= 0
        and class_values[-1] < 2 * len(class_values) + 10
    ):
        class_values = np.arange(int(class_values[-1]) + 1)
    if not 2 <= len(class_values) <= MAX_CLASSES:
        raise InputError(
            f"`y` has {len(class_values):,} classes", f"Provide 2 to {MAX_CLASSES:,} classes", path or ""
        )
    train_set, test_set = (
        _create_samples(arrays[f"x{suffix}"], np.searchsorted(class_values, arrays[f"y{suffix}"]))
        for suffix in ("", "_test")
    )
    return LabeledDataset(train_set, test_set, len(class_values), arrays.get("owner"), path)


def _create_samples(features: Array, labels: Array) -> Samples:
    features = features[:, None] if features.ndim == 1 else features
    if features.dtype == np.uint8 and features.ndim > 2:  # Pixels.
        return Samples(np.array(features[:, None] if features.ndim == 3 else features), labels, 1 / 255)
    return Samples(np.array(features, np.float32, order="C"), labels)
