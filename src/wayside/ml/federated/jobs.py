"""Client jobs on the simulated clock: download, compute, upload, and the wire to the server.

A transfer progresses only in coverage. Under a channel model, concurrent transfers at a site share its rate.
"""

import math
from typing import Any

import numpy as np

from wayside.core.arrays import FloatArray, IntArray
from wayside.core.jit.kernels import jit_helper, jit_inline, jit_kernel
from wayside.core.jit.packed_state import pack_state
from wayside.ml.federated.costs import ClientCosts
from wayside.ml.settings import RoundSettings
from wayside.world.contacts.coverage import MACRO_CELL, NO_SITE, Coverage
from wayside.world.radio.channel import Channel, compute_link_rate, get_next_rate_change

DOWNLOAD, COMPUTE, UPLOAD, WIRE, ARRIVED = range(5)

_JOB_DTYPE = np.dtype(
    [
        ("work", np.float64, (4,)),  # Bytes, or seconds for COMPUTE and WIRE; indexed by phase.
        ("own_rate", np.float64, (4,)),  # Bytes/s by phase; 0 uses the radio's rate.
        *((name, np.int64) for name in ("phase", "span", "site", "last_site")),
        *((name, np.float64) for name in ("began", "ended", "deadline", "battery", "compute_power")),
        *((name, np.float64) for name in ("left", "lone_rate", "rate_until", "speed", "power")),
        *((name, np.float64) for name in ("energy", "bytes_down", "bytes_up")),
    ]
)


class ClientJobs:
    """An event-driven simulator of concurrent client jobs.

    `table` has each vehicle's latest job. A job that ends in a phase before `ARRIVED` is lost.
    `buffer_lengths` has the used lengths of `running_buffer` and `finished_buffer`.
    """

    def __init__(
        self,
        coverage: Coverage,
        channel: Channel,
        settings: RoundSettings,
        macro_cell_rate: float,
        shared: bool,
    ) -> None:
        self.span_offsets, self.spans, self.span_site = (
            coverage.offsets,
            coverage.intervals,
            coverage.serving_site,
        )
        self.channel, self.macro_cell_rate, self.shares_bandwidth = (
            pack_state(channel),
            macro_cell_rate,
            shared and not channel.fixed_rate,
        )
        self.radio_power, self.resumes_transfers = settings.devices.radio_power, settings.resume
        self.table = np.zeros(channel.vehicle_count, _JOB_DTYPE)
        self.table["span"] = coverage.offsets[:-1]
        self.site_transfer_counts = np.zeros(len(channel.site_positions), np.int64)
        self.running_buffer, self.finished_buffer = np.zeros((2, channel.vehicle_count), np.int64)
        self.buffer_lengths, self.clock = np.zeros(2, np.int64), np.zeros(1)
        self._devices, self._state = settings.devices, pack_state(self)

    @property
    def now(self) -> float:
        """The simulation time (s)."""
        return float(self.clock[0])

    @property
    def running_vehicles(self) -> IntArray:
        """A view of the indices of the vehicles whose jobs are running."""
        return self.running_buffer[: self.buffer_lengths[0]]

    def start_jobs(
        self,
        vehicles: IntArray,
        costs: ClientCosts,
        rows: IntArray,
        cpu: FloatArray,
        battery: FloatArray,
        deadline: float,
    ) -> None:
        """Start a job for each of `vehicles`, whose indices in `costs` are `rows`.

        `cpu` (Hz) and `battery` (J) have one entry per vehicle. `deadline` is a simulation time (s).
        """
        devices, jobs = self._devices, np.zeros(len(vehicles), _JOB_DTYPE)
        jobs["work"][:, DOWNLOAD], jobs["work"][:, COMPUTE] = costs.bytes_down, costs.cycles[rows] / cpu
        jobs["work"][:, UPLOAD], jobs["work"][:, WIRE] = costs.bytes_up[rows], costs.wire_time
        jobs["own_rate"][:, DOWNLOAD] = costs.downlink[rows] if devices.downlink else 0
        jobs["own_rate"][:, UPLOAD] = costs.uplink[rows] if devices.uplink else 0
        jobs["span"], jobs["last_site"], jobs["left"] = (
            self.table["span"][vehicles],
            NO_SITE,
            costs.bytes_down,
        )
        jobs["began"], jobs["deadline"], jobs["rate_until"] = self.now, deadline, self.now
        jobs["battery"], jobs["compute_power"] = battery, devices.capacitance * cpu**3
        self.table[vehicles] = jobs
        self.running_buffer[self.buffer_lengths[0] : self.buffer_lengths[0] + len(vehicles)] = vehicles
        self.buffer_lengths[0] += len(vehicles)

    def advance_clock(self, until: float, completion_count: int) -> IntArray:
        """Advance to `until` (s), or until `completion_count` jobs end. Return the ended jobs' vehicles."""
        _advance_jobs(self._state, float(until), completion_count)
        return self.finished_buffer[: self.buffer_lengths[1]].copy()

    def run_to_completion(self) -> IntArray:
        """Advance until all running jobs have ended, and return their vehicles."""
        return self.advance_clock(math.inf, len(self.running_vehicles))


@jit_kernel
def _advance_jobs(jobs: ClientJobs, until: float, completion_count: int) -> None:
    jobs.buffer_lengths[1] = 0
    while jobs.buffer_lengths[1] < completion_count and jobs.clock[0] < until:
        now, next_time = jobs.clock[0], until
        for index in range(jobs.buffer_lengths[0]):
            job = jobs.table[jobs.running_buffer[index]]
            if job["rate_until"] <= now:
                _update_link(jobs, jobs.running_buffer[index], now)
            if _uses_shared_bandwidth(jobs, job):
                jobs.site_transfer_counts[job["site"]] += 1
        for index in range(jobs.buffer_lengths[0]):
            next_time = min(next_time, _update_speed(jobs, jobs.table[jobs.running_buffer[index]], now))
        running_count = 0
        for index in range(jobs.buffer_lengths[0]):
            vehicle = jobs.running_buffer[index]
            if _advance_job(jobs, jobs.table[vehicle], now, next_time):
                jobs.finished_buffer[jobs.buffer_lengths[1]] = vehicle
                jobs.buffer_lengths[1] += 1
            else:
                jobs.running_buffer[running_count], running_count = vehicle, running_count + 1
        jobs.buffer_lengths[0], jobs.clock[0] = running_count, next_time


@jit_helper
def _update_link(jobs: ClientJobs, vehicle: int, now: float) -> None:
    """Set the job's site, its unshared rate `lone_rate`, and the time `rate_until` at which that expires."""
    job, span_end = jobs.table[vehicle], jobs.span_offsets[vehicle + 1]
    job["site"], job["lone_rate"], job["rate_until"] = NO_SITE, 1.0, math.inf
    if job["phase"] == COMPUTE or job["phase"] == WIRE:
        return
    while job["span"] < span_end and jobs.spans[job["span"], 1] <= now:
        job["span"] += 1
    if job["span"] == span_end or jobs.spans[job["span"], 0] > now:
        job["lone_rate"], job["rate_until"] = (
            0.0,
            jobs.spans[job["span"], 0] if job["span"] < span_end else math.inf,
        )
        return
    site = int(jobs.span_site[job["span"]])
    if not jobs.resumes_transfers and site != job["last_site"]:
        job["left"] = job["work"][job["phase"]]
    job["site"], job["last_site"], job["rate_until"] = site, site, jobs.spans[job["span"], 1]
    if job["own_rate"][job["phase"]]:
        job["lone_rate"] = job["own_rate"][job["phase"]]
    elif site == MACRO_CELL:
        job["lone_rate"] = jobs.macro_cell_rate
    else:
        endpoints = (
            (vehicle, len(jobs.table) + site) if job["phase"] == UPLOAD else (len(jobs.table) + site, vehicle)
        )
        job["lone_rate"] = compute_link_rate(jobs.channel, endpoints[0], endpoints[1], now, True)
        job["rate_until"] = min(job["rate_until"], get_next_rate_change(jobs.channel, now))


@jit_inline
def _uses_shared_bandwidth(jobs: ClientJobs, job: Any) -> bool:
    return bool(jobs.shares_bandwidth and job["site"] >= 0 and not job["own_rate"][job["phase"]])


@jit_inline
def _update_speed(jobs: ClientJobs, job: Any, now: float) -> float:
    """Set the job's speed and power, and return the time (s) of its next event."""
    job["speed"] = job["lone_rate"] / (
        jobs.site_transfer_counts[job["site"]] if _uses_shared_bandwidth(jobs, job) else 1
    )
    job["power"] = (
        job["compute_power"] if job["phase"] == COMPUTE else jobs.radio_power * (job["site"] != NO_SITE)
    )
    return float(
        min(
            min(job["rate_until"], job["deadline"]),
            min(_get_phase_end_time(job, now), _get_battery_depletion_time(job, now)),
        )
    )


@jit_inline
def _get_phase_end_time(job: Any, now: float) -> float:
    return float(now + job["left"] / job["speed"] if job["speed"] else (math.inf if job["left"] else now))


@jit_inline
def _get_battery_depletion_time(job: Any, now: float) -> float:
    return float(now + max(0.0, job["battery"] - job["energy"]) / job["power"] if job["power"] else math.inf)


@jit_inline
def _advance_job(jobs: ClientJobs, job: Any, now: float, next_time: float) -> bool:
    """Advance `job` from `now` to `next_time`, and return whether it has ended."""
    is_phase_done, is_battery_empty = (
        _get_phase_end_time(job, now) <= next_time,
        _get_battery_depletion_time(job, now) <= next_time,
    )
    work_done = job["left"] if is_phase_done else min(job["left"], job["speed"] * (next_time - now))
    job["left"], job["energy"], job["ended"] = (
        job["left"] - work_done,
        job["energy"] + job["power"] * (next_time - now),
        next_time,
    )
    job["bytes_down"] += work_done * (job["phase"] == DOWNLOAD)
    job["bytes_up"] += work_done * (job["phase"] == UPLOAD)
    if job["site"] >= 0:
        jobs.site_transfer_counts[job["site"]] = 0
    if is_phase_done:
        job["phase"], job["rate_until"] = job["phase"] + 1, next_time
        if job["phase"] == ARRIVED:
            return True
        job["left"] = job["work"][job["phase"]]
    return bool((is_battery_empty and not is_phase_done) or job["deadline"] <= next_time)
