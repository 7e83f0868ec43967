"""Forecasting a vehicle's speed class a few minutes ahead, from its own trace.

A sample is taken at a fix, so its features come from completed segments alone. Its label is known only
from the first fix past the horizon. The test set is the end of the run, later than all training.
"""

import numpy as np

from wayside.core.arrays import FloatArray, IntArray, compute_offsets, compute_ragged_indices
from wayside.core.errors import InputError
from wayside.learning.workload.settings import CongestionSettings
from wayside.ml.task import LearningTask, Samples
from wayside.units import describe_duration
from wayside.world.mobility.tracks import TIME, Tracks
from wayside.world.world import World

TEST_SHARE = 0.25
_MAX_TEST_SAMPLES = 20_000
_SAMPLE_INTERVAL = 30.0  # s
_SPEED_WINDOWS = (1 / 3, 1.0, 3.0, 10.0)  # Multiples of the horizon.
_REFERENCE_SPEED = 5.0  # m/s


class _Odometer:
    """Cumulative distance (m) along each track, interpolated over time."""

    def __init__(self, tracks: Tracks) -> None:
        self.tracks = tracks
        self.cumulative_distance = tracks.cumulative_distance

    def get_distance(self, track_indices: IntArray, times: FloatArray) -> FloatArray:
        segment = self.tracks.find_segments(track_indices, times)
        segment_start, segment_end = self.tracks.points[segment, TIME], self.tracks.points[segment + 1, TIME]
        segment_length = self.cumulative_distance[segment + 1] - self.cumulative_distance[segment]
        return np.asarray(
            self.cumulative_distance[segment]
            + segment_length * (times - segment_start) / (segment_end - segment_start)
        )

    def compute_mean_speed(self, track_indices: IntArray, end: FloatArray, duration: float) -> FloatArray:
        """Return the mean speed (m/s) over the `duration` (s) before `end`, clipped to the track's start."""
        start = np.maximum(end - duration, self.tracks.start_times[track_indices])
        return (self.get_distance(track_indices, end) - self.get_distance(track_indices, start)) / (
            end - start
        )


def create_congestion_task(world: World, settings: CongestionSettings) -> LearningTask:
    """Create the task of predicting a vehicle's class of mean speed over the next `settings.horizon`.

    Features are the one-hot current class and five recent speeds. The last `TEST_SHARE` of the time after the
    warm-up provides the test set.
    """
    tracks, odometer, speed_thresholds = world.tracks, _Odometer(world.tracks), sorted(settings.speeds)
    track_indices, fix_indices = _select_sample_fixes(tracks, settings.horizon)
    time = tracks.points[fix_indices, TIME]
    horizon_time = time + settings.horizon
    labels = np.digitize(
        odometer.compute_mean_speed(track_indices, horizon_time, settings.horizon), speed_thresholds
    )
    current_classes = np.digitize(
        odometer.compute_mean_speed(track_indices, time, settings.horizon), speed_thresholds
    )
    segment = tracks.find_segments(track_indices, horizon_time)
    known_at = tracks.points[segment + (tracks.points[segment, TIME] < horizon_time), TIME]
    training_end_time = world.duration - TEST_SHARE * (world.duration - world.warmup)
    train_rows, test_rows = (
        np.flatnonzero(known_at < training_end_time),
        np.flatnonzero(time >= training_end_time),
    )
    test_rows = test_rows[:: len(test_rows) // _MAX_TEST_SAMPLES + 1]
    if not (len(train_rows) and len(test_rows)):
        message = (
            f"no vehicle stays on the road for the horizon of {describe_duration(settings.horizon)} "
            f"in the {'last quarter' if len(train_rows) else 'first three quarters'} of the run"
        )
        raise InputError(message, "Shorten `task.horizon`, or use longer tracks", location="learning.task")

    def create_samples(rows: IntArray) -> Samples:
        one_hot_classes = np.eye(len(speed_thresholds) + 1)[current_classes[rows]]
        speed_features = _compute_speed_features(
            odometer, track_indices[rows], fix_indices[rows], settings.horizon
        )
        return Samples(np.column_stack([one_hot_classes, *speed_features]).astype(np.float32), labels[rows])

    offsets = compute_offsets(
        np.bincount(tracks.vehicle[track_indices[train_rows]], minlength=world.vehicle_count)
    )
    baselines = {
        "no_change_accuracy": float(np.mean(current_classes[test_rows] == labels[test_rows])),
        "majority_accuracy": float(np.mean(np.bincount(labels[train_rows]).argmax() == labels[test_rows])),
    }
    sample_assignment = np.arange(len(train_rows)), offsets, known_at[train_rows], settings.per_vehicle
    return LearningTask(
        create_samples(train_rows),
        create_samples(test_rows),
        len(speed_thresholds) + 1,
        *sample_assignment,
        training_end_time,
        baselines,
    )


def _select_sample_fixes(tracks: Tracks, horizon: float) -> tuple[IntArray, IntArray]:
    """Return the track index and the fix index of each sample.

    A track has at most one sample per `_SAMPLE_INTERVAL`, at a fix that has a preceding segment and at least
    `horizon` seconds of track after it.
    """
    track_indices, index_in_track = compute_ragged_indices(np.diff(tracks.offsets))
    time = tracks.points[:, TIME]
    is_first_in_interval = np.diff(time // _SAMPLE_INTERVAL, prepend=-1) != 0
    fix_indices = np.flatnonzero(
        (index_in_track > 0) & is_first_in_interval & (time + horizon <= tracks.end_times[track_indices])
    )
    return track_indices[fix_indices], fix_indices


def _compute_speed_features(
    odometer: _Odometer, track_indices: IntArray, fix_indices: IntArray, horizon: float
) -> list[FloatArray]:
    """Return recent speeds, scaled by a constant, since a mean over the whole trace would leak future data.

    Position and time of day are excluded: the model would overfit the streets and hours of the few vehicles
    in coverage.
    """
    time = odometer.tracks.points[fix_indices, TIME]
    speeds = [
        odometer.tracks.compute_speeds(fix_indices - 1),
        *(odometer.compute_mean_speed(track_indices, time, window * horizon) for window in _SPEED_WINDOWS),
    ]
    return [np.sqrt(speed / _REFERENCE_SPEED) * 2 - 2 for speed in speeds]
