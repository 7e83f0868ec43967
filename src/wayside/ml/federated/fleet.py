"""The clients' hardware and batteries, and the search for candidates that can start a job."""

from dataclasses import dataclass, replace

import numpy as np

from wayside.core.arrays import Array, BoolArray, FloatArray
from wayside.core.randomness import create_rng
from wayside.ml.federated.interface import Candidates
from wayside.ml.federated.jobs import ClientJobs
from wayside.ml.settings import RoundSettings
from wayside.ml.task import LearningTask
from wayside.world.contacts.coverage import NO_SITE, Coverage
from wayside.world.mobility.kinematics import predict_coverage_exit
from wayside.world.mobility.tracks import Tracks
from wayside.world.radio.channel import Channel
from wayside.world.radio.settings import RadioSettings
from wayside.world.world import World


@dataclass(frozen=True)
class LearningInputs:
    """The inputs shared by all schemes of one seed. Training begins at `start_time` (s)."""

    task: LearningTask
    settings: RoundSettings
    tracks: Tracks
    coverage: Coverage
    channel: Channel
    radio: RadioSettings
    start_time: float
    seed: int

    @classmethod
    def from_world(
        cls, world: World, task: LearningTask, settings: RoundSettings, start_time: float, seed: int
    ) -> "LearningInputs":
        """Create the inputs from `world`, filling coverage gaps with the macro cell if it is enabled."""
        coverage = (
            world.coverage.fill_gaps_with_macro_cell(world.tracks) if settings.macro_cell else world.coverage
        )
        return cls(
            task, settings, world.tracks, coverage, world.create_channel(seed), world.radio, start_time, seed
        )

    def create_jobs(self, now: float, shared: bool = True) -> ClientJobs:
        """Create an empty job simulator at time `now` (s). With `shared` false, jobs share no bandwidth."""
        jobs = ClientJobs(self.coverage, self.channel, self.settings, self.radio.macro_cell_rate, shared)
        jobs.clock[0] = now
        return jobs


@dataclass(frozen=True)
class ClientWorkload:
    """The size of a job: bytes down, bytes up (per vehicle), local epochs, and bytes on the site's wire."""

    bytes_down: float
    bytes_up: FloatArray
    epochs: int
    bytes_wired: float


class ClientFleet:
    """Every vehicle's hardware, and its remaining energy (J) in `battery_levels`."""

    def __init__(self, inputs: LearningInputs) -> None:
        self._inputs, self._devices, vehicle_count = (
            inputs,
            inputs.settings.devices,
            inputs.tracks.vehicle_count,
        )
        battery = self._devices.battery
        self.battery_levels = (
            create_rng(inputs.seed, "batteries").uniform(*battery, vehicle_count)
            if battery
            else np.full(vehicle_count, np.inf)
        )
        self._base_levels = create_rng(inputs.seed, "devices").random((3, vehicle_count))

    def find_candidates(
        self, now: float, round_number: int, is_eligible: BoolArray, workload: ClientWorkload
    ) -> Candidates:
        """Return the eligible vehicles that have coverage, samples and enough battery at `now` (s).

        `is_eligible` has shape (vehicles,).
        """
        inputs, (range_starts, range_ends) = self._inputs, self._inputs.task.get_sample_ranges(now)
        site = inputs.coverage.find_serving_sites(now)
        vehicle = np.flatnonzero(is_eligible & (site != NO_SITE) & (range_ends > range_starts))
        site, samples, times = site[vehicle], (range_ends - range_starts)[vehicle], np.full(len(vehicle), now)
        cpu, uplink, downlink = (
            None if values is None else values[vehicle] for values in self._draw_hardware(round_number)
        )
        assert cpu is not None
        site_node, is_at_site = inputs.tracks.vehicle_count + site.clip(0), site >= 0

        def compute_rates(senders: Array, receivers: Array) -> FloatArray:
            rates = inputs.channel.compute_rates(senders, receivers, times, with_fading=False)
            return np.where(is_at_site, rates, inputs.radio.macro_cell_rate)

        site_range = inputs.radio.site_range
        stay, distance = predict_coverage_exit(
            inputs.tracks, vehicle, times, inputs.channel.site_positions[site.clip(0)], site_range
        )
        candidates = Candidates(
            cpu=cpu,
            uplink=compute_rates(vehicle, site_node) if uplink is None else uplink,
            downlink=compute_rates(site_node, vehicle) if downlink is None else downlink,
            cycles=samples
            * (8.0 * inputs.task.train_set.bytes_per_sample * workload.epochs * self._devices.cycles_per_bit),
            bytes_up=workload.bytes_up[vehicle],
            bytes_down=workload.bytes_down,
            wire_time=workload.bytes_wired / inputs.radio.wire_rate,
            devices=self._devices,
            round=round_number,
            now=now,
            vehicle=vehicle,
            site=site,
            samples=samples,
            battery=self.battery_levels[vehicle],
            stay=np.where(is_at_site, stay, np.inf),
            road_ahead=np.where(is_at_site, distance / (2 * site_range), 1.0),
        )
        return candidates.filter_rows(candidates.energy <= candidates.battery)

    def simulate_actual_costs(self, candidates: Candidates, deadline: float) -> Candidates:
        """Return `candidates` with `actual_costs`, by simulating each job without bandwidth sharing."""
        jobs, rows = self._inputs.create_jobs(candidates.now, shared=False), np.arange(len(candidates))
        jobs.start_jobs(candidates.vehicle, candidates, rows, candidates.cpu, candidates.battery, deadline)
        jobs.run_to_completion()
        ended_jobs = jobs.table[candidates.vehicle]
        return replace(candidates, actual_costs=(ended_jobs["ended"] - candidates.now, ended_jobs["energy"]))

    def _draw_hardware(self, round_number: int) -> list[FloatArray | None]:
        """Return the CPU frequencies, uplink rates and downlink rates of a round; None where no range is set.

        With `redraw` they are drawn anew, and otherwise each vehicle's fixed values are jittered.
        """
        devices, round_levels = (
            self._devices,
            create_rng(self._inputs.seed, "devices", round_number).random(self._base_levels.shape),
        )
        levels, factors = (
            (round_levels, np.ones_like(round_levels))
            if devices.redraw
            else (self._base_levels, 1 + devices.jitter * (2 * round_levels - 1))
        )
        return [
            bounds
            and (bounds[0] + level * (bounds[1] - bounds[0])) * (factor if bounds[0] < bounds[1] else 1.0)
            for bounds, level, factor in zip(
                (devices.cpu, devices.uplink, devices.downlink), levels, factors, strict=True
            )
        ]
