"""Link rates as a function of node positions and time. Sites are numbered after the vehicles."""

import math

import numpy as np

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.jit.kernels import jit_helper, jit_inline, jit_kernel
from wayside.core.jit.packed_state import pack_state
from wayside.core.randomness import create_rng
from wayside.world.mobility.tracks import TIME, Tracks, find_floor_index, interpolate_position
from wayside.world.radio.random_fields import combine_hash, hash_to_uniform, sample_correlated_normal
from wayside.world.radio.settings import PATH_LOSS_MODELS, RadioSettings

_PATH_LOSS_DTYPE = np.dtype(
    [(name, np.float64) for name in ("loss", "slope", "deviation", "decorrelation", "height")]
)
_LOS_STREAM, _SHADOWING_STREAM, _FADING_STREAM = 0, 1, 3
_LOS_UPDATE_DISTANCE = 100.0
_MIN_DISTANCE = 3.0


class Channel:
    """The radio channel of one seed, in a form that compiled code can read.

    A link's rate is constant within each `time_step` (s). `fixed_rate` (bytes/s) is 0 if a channel model
    applies.
    """

    def __init__(self, radio: RadioSettings, tracks: Tracks, site_positions: FloatArray, seed: int) -> None:
        self.fixed_rate, self.time_step, self.bandwidth = float(radio.rate or 0), radio.step, radio.bandwidth
        self.has_fading, self.link_budgets = radio.fading, np.array(radio.compute_link_budgets())
        self.hash_key = int(create_rng(seed, "channel").integers(1 << 62))
        log_frequency = math.log10(radio.frequency / 1e9)
        models = [
            (
                model.intercept + model.frequency_slope * log_frequency,
                model.distance_slope,
                model.shadowing_deviation * radio.shadowing,
                model.decorrelation_distance,
                model.antenna_height,
            )
            for pair in PATH_LOSS_MODELS[radio.model or "urban"]
            for model in pair
        ]
        self.path_loss_models = np.array(models, _PATH_LOSS_DTYPE)
        self.vehicle_count, self.site_positions = tracks.vehicle_count, np.ascontiguousarray(site_positions)
        tracks = (
            Tracks.from_static_positions(np.zeros((1, 2)), 1.0) if self.fixed_rate else tracks
        )  # A fixed rate needs no tracks, so avoid sending them to worker processes.
        self.points, self.offsets, self.cumulative_distance = (
            tracks.points,
            tracks.offsets,
            tracks.cumulative_distance,
        )
        self.start_times, self.vehicle_offsets = tracks.start_times.reshape(-1, 1), tracks.vehicle_offsets

    def compute_rates(
        self, senders: Array, receivers: Array, times: FloatArray, with_fading: bool = True
    ) -> FloatArray:
        """Return each link's rate (bytes/s) at the corresponding time (s), given the whole bandwidth."""
        rates = np.empty(len(times))
        _fill_rates(
            pack_state(self),
            senders.astype(np.int64),
            receivers.astype(np.int64),
            np.array(times),
            with_fading,
            rates,
        )
        return rates


@jit_kernel
def _fill_rates(
    channel: Channel,
    senders: IntArray,
    receivers: IntArray,
    times: FloatArray,
    with_fading: bool,
    rates: FloatArray,
) -> None:
    for row in range(len(rates)):
        rates[row] = compute_link_rate(channel, senders[row], receivers[row], times[row], with_fading)


@jit_kernel
def compute_link_rate(channel: Channel, sender: int, receiver: int, time: float, with_fading: bool) -> float:
    """Return the rate (bytes/s) from `sender` to `receiver` at `time` (s).

    This is the fixed rate if set. Otherwise it is the Shannon capacity after path loss, shadowing and, if
    enabled and `with_fading`, Rayleigh fading.
    """
    if channel.fixed_rate:
        return channel.fixed_rate
    vehicle, other, step_index = min(sender, receiver), max(sender, receiver), _get_step_index(channel, time)
    x, y, distance_driven = _get_position_and_distance(channel, vehicle, time, step_index)
    is_site_link = other >= channel.vehicle_count
    if is_site_link:
        other_x, other_y = (
            channel.site_positions[other - channel.vehicle_count, 0],
            channel.site_positions[other - channel.vehicle_count, 1],
        )
    else:
        other_x, other_y, other_distance_driven = _get_position_and_distance(channel, other, time, step_index)
        distance_driven += other_distance_driven
    key, squared_distance = (
        combine_hash(combine_hash(channel.hash_key, vehicle), other),
        (x - other_x) ** 2 + (y - other_y) ** 2,
    )
    los_probability = 1.05 * math.exp(-0.0114 * math.sqrt(squared_distance))
    is_nlos = (
        hash_to_uniform(
            combine_hash(combine_hash(key, _LOS_STREAM), int(distance_driven / _LOS_UPDATE_DISTANCE))
        )
        > los_probability
    )
    model = channel.path_loss_models[2 * is_site_link + is_nlos]
    loss = (
        model["loss"]
        + model["slope"] * math.log10(max(squared_distance + model["height"] ** 2, _MIN_DISTANCE**2)) / 2
    )
    if model["deviation"]:
        # If the LOS and NLOS models are the same, they share one shadowing field.
        shadowing_key = combine_hash(
            key, _SHADOWING_STREAM + (model["slope"] != channel.path_loss_models[2 * is_site_link]["slope"])
        )
        loss += model["deviation"] * sample_correlated_normal(
            shadowing_key, distance_driven / model["decorrelation"]
        )
    snr = 10 ** ((channel.link_budgets[is_site_link + (is_site_link and sender == other)] - loss) / 10)
    if with_fading and channel.has_fading:
        snr *= -math.log(hash_to_uniform(combine_hash(combine_hash(key, _FADING_STREAM), step_index)))
    return float(channel.bandwidth * math.log1p(snr) / (8 * math.log(2)))


@jit_inline
def _get_step_index(channel: Channel, time: float) -> int:
    step_index = int(time / channel.time_step)
    return step_index + ((step_index + 1) * channel.time_step <= time)


@jit_inline
def get_next_rate_change(channel: Channel, time: float) -> float:
    """Return the start (s) of the time step after `time`, or infinity for a fixed rate."""
    return math.inf if channel.fixed_rate else (_get_step_index(channel, time) + 1) * channel.time_step


@jit_helper
def _get_position_and_distance(
    channel: Channel, vehicle: int, time: float, step_index: int
) -> tuple[float, float, float]:
    """Return x, y and distance driven (m) at the start of the step, or of the trajectory if later."""
    first = channel.vehicle_offsets[vehicle]
    trajectory = max(
        first, find_floor_index(channel.start_times, first, channel.vehicle_offsets[vehicle + 1], time)
    )
    sample_time = max(step_index * channel.time_step, channel.start_times[trajectory, 0])
    segment = find_floor_index(
        channel.points, channel.offsets[trajectory], channel.offsets[trajectory + 1] - 1, sample_time
    )
    x, y = interpolate_position(channel.points, segment, sample_time)
    segment_start, segment_end = channel.points[segment, TIME], channel.points[segment + 1, TIME]
    length = channel.cumulative_distance[segment + 1] - channel.cumulative_distance[segment]
    return (
        x,
        y,
        channel.cumulative_distance[segment]
        + length * (sample_time - segment_start) / (segment_end - segment_start),
    )


@jit_inline
def compute_transfer_end(
    channel: Channel, rate: float, sender: int, receiver: int, start_time: float, size: float, deadline: float
) -> tuple[float, float]:
    """Return the end time (s) of a transfer of `size` bytes, and the bytes sent.

    The end time is infinity if the transfer is incomplete at `deadline`. `rate` is in bytes/s; 0 selects the
    channel's time-varying rate.
    """
    time, remaining_bytes = start_time, size
    while True:
        current_rate = rate if rate else compute_link_rate(channel, sender, receiver, time, True)
        step_end = deadline if rate else min(deadline, get_next_rate_change(channel, time))
        if time + remaining_bytes / current_rate <= step_end:
            return time + remaining_bytes / current_rate, size
        time, remaining_bytes = step_end, remaining_bytes - current_rate * max(0.0, step_end - time)
        if step_end >= deadline:
            return math.inf, size - remaining_bytes
