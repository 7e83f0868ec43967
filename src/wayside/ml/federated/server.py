"""The parameter server: holds the global model, and trains, privatizes and aggregates client updates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from wayside.core.arrays import Array, BoolArray, FloatArray, IntArray, make_read_only_view
from wayside.core.errors import InputError
from wayside.core.randomness import create_rng
from wayside.ml.federated.compression import UpdateCompressor
from wayside.ml.federated.divergence import diagnose_update, is_finite_update
from wayside.ml.federated.fleet import ClientWorkload, LearningInputs
from wayside.ml.federated.interface import Aggregator, Candidates, Updates
from wayside.ml.federated.jobs import ARRIVED, UPLOAD
from wayside.ml.federated.privacy import compute_epsilon, privatize_update
from wayside.ml.federated.running_statistics import average_statistics, limit_noisy_decrease
from wayside.ml.settings import CompressionSettings, PrivacySettings

if TYPE_CHECKING:
    from wayside.ml.training.local_sgd import ClientBatches
    from wayside.ml.training.trainer import Trainer

_SERVER_VEHICLE_ID = -1


@dataclass
class _ClientUpdate:
    """One job's training inputs and, once trained, its `change` and `loss`.

    `metadata` has this job's values of further `Updates` fields, by field name.
    """

    vehicle: int
    rows: IntArray
    start: Array
    passes: int
    version: int
    rng: np.random.Generator
    metadata: dict[str, float]
    change: Array = field(default_factory=lambda: np.zeros(0))
    loss: float = np.nan
    failed_training: "tuple[ClientBatches, float] | None" = None
    """The batches and the learning rate, if the update was not finite."""


class ParameterServer:
    """Holds the global model and merges client updates into it.

    `weights` has the trainable parameters, then the running statistics. The aggregator gets only the
    parameters.
    """

    def __init__(
        self,
        inputs: LearningInputs,
        trainer: "Trainer",
        aggregator: Aggregator,
        compression: CompressionSettings | None = None,
        privacy: PrivacySettings | None = None,
    ) -> None:
        self._inputs, self._trainer, self.aggregator, self._privacy = inputs, trainer, aggregator, privacy
        self.is_asynchronous, self.weights, self._version = (
            aggregator.asynchronous,
            make_read_only_view(trainer.initial_weights),
            0,
        )
        self._parameters = slice(trainer.parameter_count)
        self._statistics = slice(trainer.parameter_count, None)
        self._compressor = compression and UpdateCompressor(compression, trainer.parameter_count)
        self._assignment_counts, self._release_counts = np.zeros((2, inputs.tracks.vehicle_count), np.int64)
        self._running_updates: dict[int, _ClientUpdate] = {}
        self._late_changes: dict[int, Array] = {}
        self._received_updates: list[_ClientUpdate] = []
        self.bytes_wired = 0.0
        self.non_finite_count = 0
        self._first_failure: tuple[ClientBatches, float] | None = None

    def compute_workload(self, now: float) -> ClientWorkload:
        """Return the job size: the full model down, and the update, compressed if configured, up."""
        upload_bytes = (
            self._compressor.compressed_bytes if self._compressor else self.weights[self._parameters].nbytes
        )
        upload_bytes += self.weights[self._statistics].nbytes
        wired_bytes = upload_bytes if self.is_asynchronous else self.weights.nbytes  # A site's mean is dense.
        return ClientWorkload(
            self.weights.nbytes,
            np.full(len(self._assignment_counts), float(upload_bytes)),
            self._trainer.epochs,
            wired_bytes,
        )

    def get_eligibility_mask(self) -> BoolArray:
        """Return which vehicles can send one more update within `max_epsilon`, shape (vehicles,)."""
        if not (self._privacy and self._privacy.max_epsilon):
            return np.ones(len(self._assignment_counts), np.bool_)
        return self.compute_epsilons(1) <= self._privacy.max_epsilon

    def compute_epsilons(self, extra_updates: int = 0) -> FloatArray:
        """Return each vehicle's ε after `extra_updates` further updates, shape (vehicles,)."""
        assert self._privacy
        return np.array(
            [compute_epsilon(self._privacy, count + extra_updates) for count in self._release_counts.tolist()]
        )

    def charge_privacy(self, vehicles: IntArray, jobs: Array) -> None:
        """Count an update against the ε of each vehicle whose job, ended or not, has sent part of one."""
        has_sent = jobs["bytes_up"] > 0
        # With `late_weight`, an update that was computed but not sent is included in the next one.
        is_deferred = (jobs["phase"] >= UPLOAD) & bool(self.aggregator.late_weight)
        self._release_counts[vehicles] += has_sent | is_deferred

    def diagnose_non_finite_updates(self) -> str:
        """Return advice on the cause of the first update that was not finite."""
        assert self._first_failure
        return diagnose_update(self._trainer, *self._first_failure, self._privacy is not None)

    def assign_work(self, candidates: Candidates, rows: IntArray, passes: int) -> None:
        """Record the current weights and samples for the jobs that start at `rows` of `candidates`."""
        task, vehicles = self._inputs.task, candidates.vehicle[rows]
        range_starts, range_ends = task.get_sample_ranges(candidates.now)
        total_sample_count = candidates.samples[rows].sum() + sum(
            len(update.rows) for update in self._running_updates.values()
        )
        self._assignment_counts[vehicles] += 1
        for row, vehicle in zip(rows.tolist(), vehicles.tolist(), strict=True):
            metadata = {
                "samples": candidates.samples[row],
                "share": candidates.samples[row] / total_sample_count,
                "rate_share": candidates.uplink[row] / candidates.uplink.max(),
                "road_ahead": candidates.road_ahead[row],
            }
            rng = create_rng(self._inputs.seed, "training", vehicle, self._assignment_counts[vehicle])
            sample_indices = task.sample_indices[range_starts[vehicle] : range_ends[vehicle]]
            self._running_updates[vehicle] = _ClientUpdate(
                vehicle, sample_indices, self.weights, int(passes), self._version, rng, metadata
            )

    def process_ended_jobs(self, vehicles: IntArray, jobs: Array, round_number: int) -> FloatArray:
        """Train and aggregate the updates of the ended `jobs`, one for each of `vehicles`.

        Return each vehicle's reported loss, which is NaN if its update was lost, private or not finite.
        """
        ended = [self._running_updates.pop(vehicle) for vehicle in vehicles.tolist()]
        arrived, is_computed = jobs["phase"] == ARRIVED, jobs["phase"] >= UPLOAD
        self.charge_privacy(vehicles, jobs)
        needs_training = is_computed if self.aggregator.late_weight else arrived
        self._train_updates(
            [update for update, is_needed in zip(ended, needs_training, strict=True) if is_needed],
            round_number,
        )
        for update, job in zip(ended, jobs, strict=True):
            if job["phase"] == ARRIVED:
                self._receive_update(update, int(job["last_site"]))
            elif job["phase"] >= UPLOAD and self.aggregator.late_weight:
                self._late_changes[update.vehicle] = (
                    self.aggregator.late_weight * update.change[self._parameters]
                )
        if self._received_updates and not self.is_asynchronous:
            self.bytes_wired += (
                len({update.metadata["site"] for update in self._received_updates}) * self.weights.nbytes
            )
            self._merge_updates()
        self.bytes_wired += self.is_asynchronous * float(jobs["work"][arrived, UPLOAD].sum())
        return np.where(arrived & (self._privacy is None), [update.loss for update in ended], np.nan)

    def _train_updates(self, required_updates: Sequence[_ClientUpdate], round_number: int) -> None:
        """If any of `required_updates` is untrained, train it and all running updates as one batch."""
        if all(len(update.change) for update in required_updates):
            return
        untrained = [
            update
            for update in (*required_updates, *self._running_updates.values())
            if not len(update.change)
        ]
        all_batches = [
            self._trainer.create_batches(update.start, update.rows, update.rng, update.passes, update.vehicle)
            for update in untrained
        ]
        learning_rate = self.aggregator.get_learning_rate(self._trainer.learning_rate, round_number)
        changes, losses = self._trainer.train_clients(all_batches, learning_rate, self.aggregator.proximal)
        for update, client_batches, change, loss in zip(untrained, all_batches, changes, losses, strict=True):
            if not is_finite_update(change):
                update.failed_training, change[:], loss = (client_batches, learning_rate), 0, np.nan
            update.change = privatize_update(change, self._privacy, update.rng) if self._privacy else change
            update.loss = loss

    def _count_non_finite(self, client_batches: "ClientBatches", learning_rate: float) -> None:
        self.non_finite_count += 1
        self._first_failure = self._first_failure or (client_batches, learning_rate)

    def _receive_update(self, update: _ClientUpdate, site: int) -> None:
        if update.failed_training:
            self._count_non_finite(*update.failed_training)
            if not self._privacy:  # With privacy, noise is sent: omitting it would leak information.
                return
        parameters = update.change[self._parameters]
        if update.vehicle in self._late_changes:
            parameters += self._late_changes.pop(update.vehicle)
        if self._compressor:
            parameters[:] = self._compressor.compress_update(update.vehicle, parameters, update.rng)
        update.metadata["site"] = site
        self._received_updates.append(update)
        if self.is_asynchronous and len(self._received_updates) >= self.aggregator.buffer:
            self._merge_updates()

    def _merge_updates(self) -> None:
        received, self._received_updates = self._received_updates, []
        merged = np.concatenate([self._aggregate_parameters(received), self._average_statistics(received)])
        self.weights, self._version = make_read_only_view(merged), self._version + 1

    def _aggregate_parameters(self, received: list[_ClientUpdate]) -> Array:
        updates = Updates(
            change=np.stack([update.change[self._parameters] for update in received]),
            start=[update.start[self._parameters] for update in received],
            vehicle=np.array([update.vehicle for update in received]),
            staleness=np.array([self._version - update.version for update in received]),
            **{
                name: np.array([update.metadata[name] for update in received])
                for name in received[0].metadata
            },
        )
        parameters = self.weights[self._parameters]
        merged = np.asarray(self.aggregator.aggregate(parameters.copy(), updates), np.float32)
        if merged.shape != parameters.shape:
            raise InputError(
                f"`aggregate` returned shape {merged.shape}, expected {parameters.shape}",
                "Return the new weights as a flat vector",
            )
        if not np.isfinite(merged).all():
            raise InputError(
                f"{type(self.aggregator).__name__}.aggregate returned infinite or NaN weights, "
                f"though all {len(received)} updates were finite",
                "Check it for a division by zero or a step that overflows",
            )
        return merged

    def _average_statistics(self, received: list[_ClientUpdate]) -> Array:
        current = self.weights[self._statistics]
        local_statistics = np.stack(
            [update.start[self._statistics] + update.change[self._statistics] for update in received]
        )
        mixing_weight = (
            min(1.0, sum(update.metadata["share"] for update in received)) if self.is_asynchronous else 1.0
        )
        merged = average_statistics(
            current, local_statistics, np.array([len(update.rows) for update in received]), mixing_weight
        )
        return (
            limit_noisy_decrease(current, merged, self._trainer.is_non_negative) if self._privacy else merged
        )


class CentralServer(ParameterServer):
    """The centralized baseline: vehicles upload raw samples, and the server trains on all received."""

    def __init__(self, inputs: LearningInputs, trainer: "Trainer", resend: bool) -> None:
        super().__init__(inputs, trainer, Aggregator())
        self._resend, self._is_received = resend, np.zeros(len(inputs.task.train_set), np.bool_)

    def compute_workload(self, now: float) -> ClientWorkload:
        """Return an upload-only job of raw samples with 1-byte labels; only new ones unless `resend`."""
        task, (range_starts, range_ends) = self._inputs.task, self._inputs.task.get_sample_ranges(now)
        cumulative_upload_counts = np.append(
            0, np.cumsum(self._resend | ~self._is_received[task.sample_indices])
        )
        upload_bytes = (
            cumulative_upload_counts[range_ends] - cumulative_upload_counts[range_starts]
        ) * float(task.train_set.bytes_per_sample + 1)
        return ClientWorkload(
            0.0, upload_bytes, 0, float(upload_bytes.sum()) / len(self._inputs.channel.site_positions)
        )

    def process_ended_jobs(self, vehicles: IntArray, jobs: Array, round_number: int) -> FloatArray:
        """Store the samples that arrived and train on all stored samples. All returned losses are NaN."""
        for vehicle, job in zip(vehicles.tolist(), jobs, strict=True):
            rows = self._running_updates.pop(vehicle).rows
            if job["phase"] == ARRIVED:
                self._is_received[rows] = True
                self.bytes_wired += job["work"][UPLOAD]
        if self._is_received.any():
            rng = create_rng(self._inputs.seed, "training", round_number)
            client_batches = self._trainer.create_batches(
                self.weights, np.flatnonzero(self._is_received), rng, vehicle=_SERVER_VEHICLE_ID
            )
            change = self._trainer.train_clients([client_batches], self._trainer.learning_rate)[0][0]
            if is_finite_update(change):
                self.weights = self.weights + change
            else:
                self._count_non_finite(client_batches, self._trainer.learning_rate)
        return np.full(len(vehicles), np.nan)
