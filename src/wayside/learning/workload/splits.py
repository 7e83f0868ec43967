"""Partitioning labelled samples among vehicles. No sample is assigned to two vehicles."""

import numpy as np

from wayside.core.arrays import Array, IntArray, compute_offsets
from wayside.core.errors import InputError
from wayside.learning.workload.settings import SplitSettings

_SWAP_PASSES = 200


def partition_samples(
    labels: IntArray, vehicle_count: int, settings: SplitSettings, rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """Return the sample indices, grouped by vehicle, and the group offsets, shape (vehicle_count + 1,).

    The partition is uniformly random unless `settings.skew` or `settings.dirichlet` is set.
    """
    samples_per_vehicle = settings.per_vehicle or len(labels) // vehicle_count
    if not 0 < samples_per_vehicle * vehicle_count <= len(labels):
        message = (
            f"{len(labels):,} samples are too few for {vehicle_count:,} vehicles "
            f"with {max(samples_per_vehicle, 1):,} each"
        )
        raise InputError(message, "Lower `per_vehicle`, or use fewer vehicles", location="learning.task")
    shuffled_indices = rng.permutation(len(labels))
    if settings.dirichlet:
        return _partition_by_dirichlet(
            labels,
            shuffled_indices[: samples_per_vehicle * vehicle_count],
            vehicle_count,
            settings.dirichlet,
            rng,
        )
    sample_indices = (
        _partition_by_dominant_class(
            labels, shuffled_indices, vehicle_count, samples_per_vehicle, settings.skew, rng
        )
        if settings.skew
        else shuffled_indices
    )
    return sample_indices[: samples_per_vehicle * vehicle_count], np.arange(
        vehicle_count + 1
    ) * samples_per_vehicle


def _partition_by_dominant_class(
    labels: IntArray,
    shuffled_indices: IntArray,
    vehicle_count: int,
    samples_per_vehicle: int,
    skew: float,
    rng: np.random.Generator,
) -> IntArray:
    """Return sample indices grouped by vehicle, with the fraction `skew` of each group from one class."""
    classes, dominant_count = np.unique(labels), round(skew * samples_per_vehicle)
    dominant_class = classes[rng.permutation(vehicle_count) % len(classes)]
    dominant_indices = np.zeros((vehicle_count, dominant_count), np.int64)
    for label in classes:
        class_indices, is_dominant = (
            shuffled_indices[labels[shuffled_indices] == label],
            dominant_class == label,
        )
        if is_dominant.sum() * dominant_count > len(class_indices):
            message = (
                f"a class has {len(class_indices):,} samples, but `skew` = {skew} "
                f"requires {is_dominant.sum() * dominant_count:,}"
            )
            raise InputError(message, "Lower `skew` or `per_vehicle`", location="learning.task")
        dominant_indices[is_dominant] = class_indices[: is_dominant.sum() * dominant_count].reshape(
            is_dominant.sum(), dominant_count
        )
    remaining_indices = shuffled_indices[~np.isin(shuffled_indices, dominant_indices)]
    excluded_class = np.full(len(remaining_indices), -1)
    excluded_class[: vehicle_count * (samples_per_vehicle - dominant_count)] = np.repeat(
        dominant_class, samples_per_vehicle - dominant_count
    )
    # A vehicle's remaining samples should not be of its dominant class: swap those that are.
    for _ in range(_SWAP_PASSES):
        is_conflict = labels[remaining_indices] == excluded_class
        if not is_conflict.any():
            break
        conflict_indices = np.flatnonzero(is_conflict)[: len(remaining_indices) - is_conflict.sum()]
        swap_indices = rng.choice(np.flatnonzero(~is_conflict), len(conflict_indices), replace=False)
        remaining_indices[conflict_indices], remaining_indices[swap_indices] = (
            remaining_indices[swap_indices],
            remaining_indices[conflict_indices],
        )
    return np.column_stack(
        [
            dominant_indices,
            remaining_indices[: vehicle_count * (samples_per_vehicle - dominant_count)].reshape(
                vehicle_count, samples_per_vehicle - dominant_count
            ),
        ]
    ).reshape(-1)


def _partition_by_dirichlet(
    labels: IntArray, shuffled_indices: IntArray, vehicle_count: int, alpha: float, rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """Distribute each class in its own Dirichlet(`alpha`) proportions, so sample counts differ too."""
    owner = np.zeros(len(shuffled_indices), np.int64)
    for label in np.unique(labels[shuffled_indices]):
        is_in_class = labels[shuffled_indices] == label
        owner[is_in_class] = rng.choice(
            vehicle_count, is_in_class.sum(), p=rng.dirichlet(np.full(vehicle_count, alpha))
        )
    rows, offsets = _group_by_vehicle(owner, vehicle_count)
    return shuffled_indices[rows], offsets


def partition_by_owner(
    owners: Array, vehicle_names: list[str], rng: np.random.Generator
) -> tuple[IntArray, IntArray]:
    """Assign each vehicle the samples whose owner is its name; samples of other owners are dropped.

    If no owner is a vehicle's name, owners are assigned to vehicles at random, each with all its samples.
    Return sample indices and offsets, as `partition_samples` does.
    """
    if owners.dtype.kind == "f" and (owners == owners.round()).all():
        owners = owners.astype(np.int64)  # The owner 7.0 is the vehicle "7".
    unique_owners, owner_indices = np.unique(owners.astype(str), return_inverse=True)
    index_by_name = {name: index for index, name in enumerate(vehicle_names)}
    vehicle_by_owner = np.array([index_by_name.get(name, -1) for name in unique_owners])
    if (vehicle_by_owner < 0).all():
        vehicle_by_owner = rng.permutation(len(unique_owners)) % len(vehicle_names)
    matched_indices = np.flatnonzero(vehicle_by_owner[owner_indices] >= 0)
    rows, offsets = _group_by_vehicle(vehicle_by_owner[owner_indices[matched_indices]], len(vehicle_names))
    return matched_indices[rows], offsets


def _group_by_vehicle(vehicle: IntArray, vehicle_count: int) -> tuple[IntArray, IntArray]:
    return np.argsort(vehicle, kind="stable"), compute_offsets(np.bincount(vehicle, minlength=vehicle_count))
