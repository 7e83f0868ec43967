"""Synchronous and asynchronous federated rounds on the simulated clock."""

import reprlib
from dataclasses import dataclass

import numpy as np

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.errors import InputError
from wayside.ml.federated.fleet import ClientFleet, LearningInputs
from wayside.ml.federated.interface import Candidates, Plan, Report, Selector
from wayside.ml.federated.jobs import ARRIVED
from wayside.ml.federated.server import ParameterServer

_RETRY_INTERVAL = 10.0  # s
VEHICLE_COUNTERS_DTYPE = np.dtype(
    [
        ("updates", np.int64),
        ("lost", np.int64),
        *((name, np.float64) for name in ("energy_j", "bytes_up", "bytes_down")),
    ]
)


@dataclass(frozen=True)
class RoundRecord:
    """One round's totals. `time_s` is its end, measured from the start of training.

    `cost` is the normalized duration plus the normalized energy, and None for round 0.
    """

    round: int
    time_s: float
    duration_s: float
    cost: float | None
    updates: int
    lost: int
    energy_j: float
    bytes_up: float
    bytes_down: float


class FederatedEngine:
    """Runs rounds: selects clients, simulates their jobs, and passes the ended jobs to the server.

    A synchronous round is one selection of vehicles. An asynchronous round is `per_round` jobs ending.
    """

    def __init__(self, inputs: LearningInputs, server: ParameterServer, selector: Selector) -> None:
        self.inputs, self.server, self.selector = inputs, server, selector
        self.fleet, self.jobs = ClientFleet(inputs), inputs.create_jobs(inputs.start_time)
        selector._clock = server.aggregator._clock = self.jobs.clock
        self.vehicle_counters = np.zeros(inputs.tracks.vehicle_count, VEHICLE_COUNTERS_DTYPE)
        self.completed_rounds = 0
        self._next_round_at, self._cost_normalizers = inputs.start_time, (1.0, 1.0)

    def run_round(self) -> RoundRecord | None:
        """Run one round and return its record, or None if no job can start before `task.end_time`."""
        settings, jobs, initial_counters = self.inputs.settings, self.jobs, self.vehicle_counters.copy()
        ended_batches: list[tuple[IntArray, Array, FloatArray]] = []
        # Jobs that end between rounds are not replaced.
        while len(jobs.running_vehicles) and jobs.now < self._next_round_at:
            ended_batches.append(self._collect_ended_jobs(jobs.advance_clock(self._next_round_at, 1)))
        jobs.clock[0] = max(jobs.now, self._next_round_at)
        remaining_count = max(1, settings.per_round - sum(len(vehicles) for vehicles, _, _ in ended_batches))
        if not self._dispatch_clients(0):
            return None
        start_time = end_time = jobs.now
        self._next_round_at = start_time + (settings.round_every or 0)
        while remaining_count > 0:
            is_asynchronous = self.server.is_asynchronous
            ended_batches.append(
                self._collect_ended_jobs(
                    jobs.advance_clock(jobs.now + _RETRY_INTERVAL, 1)
                    if is_asynchronous
                    else jobs.run_to_completion()
                )
            )
            end_time, remaining_count = (
                jobs.now,
                remaining_count - len(ended_batches[-1][0]) if is_asynchronous else 0,
            )
            if remaining_count > 0 and not self._dispatch_clients(len(ended_batches[-1][0])):
                break
        self.completed_rounds += 1
        vehicles, table, losses = (np.concatenate(column) for column in zip(*ended_batches, strict=True))
        arrived, time = table["phase"] == ARRIVED, table["ended"] - table["began"]
        self.selector.observe(Report(self.completed_rounds, vehicles, arrived, time, table["energy"], losses))
        round_totals = {
            name: (self.vehicle_counters[name] - initial_counters[name]).sum().item()
            for name in VEHICLE_COUNTERS_DTYPE.names or ()
        }
        cost = (end_time - start_time) / self._cost_normalizers[0] + round_totals[
            "energy_j"
        ] / self._cost_normalizers[1]
        return RoundRecord(
            self.completed_rounds,
            end_time - self.inputs.start_time,
            end_time - start_time,
            cost,
            **round_totals,
        )

    def wait_for_candidates(self) -> Candidates | None:
        """Advance to the next synchronous round and return its candidates, or None at `task.end_time`."""
        jobs = self.jobs
        jobs.clock[0] = max(jobs.now, self._next_round_at)
        while jobs.now < self.inputs.task.end_time:
            if len(candidates := self._find_candidates()):
                return candidates
            jobs.clock[0] += _RETRY_INTERVAL
        return None

    def drain_jobs(self) -> None:
        """Run all running jobs to their end, without starting new ones."""
        while len(self.jobs.running_vehicles):
            self._collect_ended_jobs(self.jobs.advance_clock(np.inf, 1))

    def _collect_ended_jobs(self, vehicles: IntArray) -> tuple[IntArray, Array, FloatArray]:
        """Record ended jobs and pass them to the server. Return vehicles, job rows and reported losses."""
        self._record_job_costs(vehicles)
        table = self.jobs.table[vehicles]
        return vehicles, table, self.server.process_ended_jobs(vehicles, table, self.completed_rounds + 1)

    def charge_unfinished_jobs(self) -> None:
        """Charge the energy, bytes and privacy spent by running jobs, whose updates will never be used."""
        running = self.jobs.running_vehicles
        self._record_job_costs(running, has_ended=False)
        self.server.charge_privacy(running, self.jobs.table[running])

    def _dispatch_clients(self, ended_count: int) -> bool:
        """Start jobs in the free slots, retrying every `_RETRY_INTERVAL` seconds while none is running.

        Return False if none is running at `task.end_time`.
        """
        jobs = self.jobs
        while jobs.now < self.inputs.task.end_time:
            free_slot_count = max(ended_count, self.inputs.settings.per_round - len(jobs.running_vehicles))
            if free_slot_count and len(candidates := self._find_candidates()):
                self._select_and_start_jobs(candidates, min(free_slot_count, len(candidates)))
            if len(jobs.running_vehicles):
                break
            jobs.clock[0] += _RETRY_INTERVAL
        return len(jobs.running_vehicles) > 0

    def _find_candidates(self) -> Candidates:
        is_eligible, now = self.server.get_eligibility_mask(), self.jobs.now
        is_eligible[self.jobs.running_vehicles] = False
        return self.fleet.find_candidates(
            now, self.completed_rounds + 1, is_eligible, self.server.compute_workload(now)
        )

    def _select_and_start_jobs(self, candidates: Candidates, count: int) -> None:
        settings = self.inputs.settings
        deadline = min(candidates.now + (settings.deadline or np.inf), self.inputs.task.end_time)
        self._cost_normalizers = candidates.get_cost_normalizers(min(settings.per_round, len(candidates)))
        visible_candidates = (
            self.fleet.simulate_actual_costs(candidates, deadline)
            if self.selector.sees_future
            else candidates
        )
        # The selector gets a copy, which it may modify.
        plan = self.selector.select(
            visible_candidates.filter_rows(np.ones(len(visible_candidates), np.bool_)), count
        )
        plan = plan if isinstance(plan, Plan) else Plan(plan)
        rows, cpu = _validate_plan(plan, candidates)
        deadline = min(deadline, candidates.now + plan.deadline)
        costs = candidates.with_passes(plan.passes)
        self.jobs.start_jobs(candidates.vehicle[rows], costs, rows, cpu, candidates.battery[rows], deadline)
        self.server.assign_work(candidates, rows, plan.passes)

    def _record_job_costs(self, vehicles: IntArray, has_ended: bool = True) -> None:
        table, counters = self.jobs.table[vehicles], self.vehicle_counters
        counters["updates"][vehicles] += has_ended
        counters["lost"][vehicles] += has_ended & (table["phase"] != ARRIVED)
        for column, job_field in (
            ("energy_j", "energy"),
            ("bytes_up", "bytes_up"),
            ("bytes_down", "bytes_down"),
        ):
            counters[column][vehicles] += table[job_field]
        self.fleet.battery_levels[vehicles] = (self.fleet.battery_levels[vehicles] - table["energy"]).clip(0)


def _validate_plan(plan: Plan, candidates: Candidates) -> tuple[IntArray, FloatArray]:
    """Validate `plan`, and return the selected rows of `candidates` and their CPU frequencies (Hz)."""
    selected = np.ravel(np.asarray(plan.vehicle))
    if selected.dtype == np.bool_ or not np.isin(selected, candidates.vehicle).all():
        raise InputError(
            f"`select` returned {reprlib.repr(plan.vehicle)}, with a value that is not a candidate",
            "Return values from `candidates.vehicle`",
        )
    if plan.cpu is not None and np.size(plan.cpu) not in (1, len(selected)):
        raise InputError(
            f"`Plan.cpu` has {np.size(plan.cpu)} entries, but `Plan.vehicle` has {len(selected)}",
            "Pass a single frequency, or one per vehicle",
        )
    vehicles, first_indices = np.unique(selected, return_index=True)
    rows = np.searchsorted(candidates.vehicle, vehicles)
    cpu = (
        candidates.cpu[rows]
        if plan.cpu is None
        else np.broadcast_to(np.asarray(plan.cpu, float), selected.shape)[first_indices]
    )
    if not ((cpu > 0).all() and plan.deadline > 0 and plan.passes in range(1, 1001)):
        raise InputError(
            f"`select` returned an invalid `Plan`: the minimum `cpu` is {cpu.min(initial=np.inf):g}, "
            f"`deadline` is {plan.deadline} and `passes` is {plan.passes}",
            "`cpu` and `deadline` must be positive, and `passes` an integer from 1 to 1000",
        )
    return rows, np.minimum(np.maximum(cpu, candidates.devices.min_cpu), candidates.cpu[rows])
