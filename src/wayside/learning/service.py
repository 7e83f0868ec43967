"""The learning trial: runs one scheme on one seed and computes its results."""

from dataclasses import asdict, dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, get_args

import numpy as np
import polars as pl

from wayside.core.arrays import Array
from wayside.core.errors import InputError
from wayside.core.jit.hooks import check_hook_names, seed_compiled_generators
from wayside.core.registry import Algorithm
from wayside.learning.metrics import compute_metrics, list_notes
from wayside.learning.settings import LearningSettings
from wayside.ml.federated.divergence import diagnose_test_loss
from wayside.ml.federated.fleet import LearningInputs
from wayside.ml.federated.interface import Aggregator, SampleUpload, Scheme, Selector
from wayside.ml.federated.privacy import compute_epsilon, require_accountant
from wayside.ml.federated.rounds import FederatedEngine, RoundRecord
from wayside.ml.federated.server import CentralServer, ParameterServer
from wayside.ml.schemes.registry import resolve_selector_and_aggregator, set_up_scheme
from wayside.study import Outcome, Trial, merge_extra_metrics

if TYPE_CHECKING:
    from wayside.ml.training.trainer import Trainer

_DEFAULT_EVALUATION_COUNT = 30


@dataclass(frozen=True)
class LearningTrial(Trial):
    """The inputs and settings shared by all schemes that run on one seed."""

    inputs: LearningInputs
    settings: LearningSettings
    vehicle_names: list[str]

    def check_setup(self, algorithm: Algorithm) -> int:
        """Check the model and device unless both are the defaults, and return 0."""
        # The default model on the CPU needs no check, which avoids importing PyTorch here.
        if self.settings.model != "mlp" or self.settings.device != "cpu":
            _ = self._is_model_valid
        return 0

    @cached_property
    def _is_model_valid(self) -> bool:
        """Build the model once, which raises an `InputError` if it cannot be trained."""
        from wayside.ml.training.trainer import Trainer, create_generators, use_deterministic_torch

        with use_deterministic_torch(create_generators(self.inputs.seed, self.settings.device)):
            return bool(Trainer(self.inputs.task, self.settings))

    def validate_algorithm(self, algorithm: Algorithm) -> None:
        """Raise an `InputError` for a missing hook, or unsupported `compression` or `privacy`."""
        selector, aggregator = resolve_selector_and_aggregator(algorithm, self.settings.aggregation)
        assert isinstance(algorithm, Scheme)
        for component, base_class, method_name in (
            (selector, Selector, "select"),
            (aggregator, Aggregator, "aggregate"),
        ):
            check_hook_names(
                type(component), {name: None for name in dir(base_class) if not name.startswith("_")}
            )
            if getattr(type(component), method_name) is getattr(base_class, method_name):
                raise InputError(
                    f"{type(component).__name__} does not define `{method_name}`",
                    f"Implement `{method_name}` in that class",
                )
        if (sample_upload := selector.get_sample_upload()) not in get_args(SampleUpload):
            raise InputError(
                f"`get_sample_upload` returned {sample_upload!r}", 'Return "never", "once" or "every round"'
            )
        uploads_samples = sample_upload != "never"
        if uploads_samples and algorithm.compression:
            raise InputError(
                "the scheme uploads raw samples and does not support `compression`",
                "Remove `compression` from its parameters",
            )
        if privacy := algorithm.privacy or self.settings.privacy:
            require_accountant()
            if compute_epsilon(privacy, 1) > (privacy.max_epsilon or np.inf):
                raise InputError(
                    f"a single update has ε = {compute_epsilon(privacy, 1):.3g}, "
                    f"which exceeds `max_epsilon` = {privacy.max_epsilon}",
                    "Increase `noise` or `max_epsilon`",
                )
            if uploads_samples:
                raise InputError(
                    "the scheme uploads raw samples and does not support `privacy`",
                    "Set `privacy` only on the schemes that upload updates",
                )

    def import_dependencies(self) -> None:
        """Import the trainer, and with it PyTorch."""
        import_module("wayside.ml.training.trainer")

    def create_engine(self, scheme: Scheme) -> tuple[FederatedEngine, "Trainer", Aggregator]:
        """Set up `scheme`, and return an engine at round 0 with its trainer and aggregator."""
        from wayside.ml.training.trainer import Trainer

        inputs, settings = self.inputs, self.settings
        selector, aggregator = components = resolve_selector_and_aggregator(scheme, settings.aggregation)
        trainer = Trainer(inputs.task, settings)
        set_up_scheme(components, inputs.tracks.vehicle_count, inputs.seed, inputs.start_time)
        if (sample_upload := selector.get_sample_upload()) != "never":
            server: ParameterServer = CentralServer(inputs, trainer, sample_upload == "every round")
        else:
            transforms = scheme.compression or settings.compression, scheme.privacy or settings.privacy
            server = ParameterServer(inputs, trainer, aggregator, *transforms)
        return FederatedEngine(inputs, server, selector), trainer, aggregator

    def run_algorithm(self, algorithm: Algorithm) -> Outcome:
        """Train with `algorithm`, and return the metrics, tables, notes and serialized model."""
        from wayside.ml.training.trainer import create_generators, use_deterministic_torch

        assert isinstance(algorithm, Scheme)
        settings, privacy = self.settings, algorithm.privacy or self.settings.privacy
        seed_compiled_generators(self.inputs.seed)
        with use_deterministic_torch(create_generators(self.inputs.seed, settings.device)):
            engine, trainer, aggregator = self.create_engine(algorithm)
            series, weights = self._run_rounds(engine, trainer)
            server, task = engine.server, self.inputs.task
            range_starts, range_ends = task.get_sample_ranges(self.inputs.start_time + series["time_s"][-1])
            vehicles = pl.DataFrame(engine.vehicle_counters).select(
                pl.Series("vehicle", self.vehicle_names),
                pl.all(),
                battery_j=pl.Series(engine.fleet.battery_levels).replace(np.inf, None),
                epsilon=server.compute_epsilons() if privacy else pl.lit(None, pl.Float64),
                samples=range_ends - range_starts,
            )
            metrics = compute_metrics(series, vehicles, server, task, settings.target_accuracy)
            for component in (engine.selector, aggregator):
                metrics = merge_extra_metrics(metrics, component.metrics())
            is_unchanged = np.array_equal(weights, trainer.initial_weights)
            notes = list_notes(metrics, settings, is_unchanged, trainer.fallback_reason)
            if trainer.buffer_roles.affects_evaluation:
                names = ", ".join(f"`{name}`" for name in trainer.buffer_roles.stateful_names)
                notes.append(
                    f"is scored and saved with the initial {names}, though the model's output depends on "
                    "that state, which each vehicle keeps to itself. To share it, use a float buffer"
                )
            if server.non_finite_count:
                handling = "sent as noise alone" if privacy else "left out"
                advice = server.diagnose_non_finite_updates()
                notes.append(
                    f"had NaN or infinite updates (`updates_non_finite`), which were {handling}. {advice}"
                )
            elif not np.isfinite(series["loss"][-1]):
                advice = diagnose_test_loss(weights, trainer.initial_weights, privacy is not None)
                notes.append(f"ends with a test loss that is not finite. {advice}")
        tables = {"series": series, "vehicles": vehicles}
        return Outcome(metrics, tables, notes, {"model.safetensors": trainer.serialize_weights(weights)})

    def _run_rounds(self, engine: FederatedEngine, trainer: "Trainer") -> tuple[pl.DataFrame, Array]:
        """Run all rounds. Return a table with a row per round, and the weights evaluated in its last row."""
        settings, target = self.settings, self.settings.target_accuracy
        evaluation_interval = settings.score_every or (
            1 if target is not None else -(-settings.rounds // _DEFAULT_EVALUATION_COUNT)
        )
        # An asynchronous server may merge further updates in a round that never completes.
        weights = engine.server.weights
        rounds, scores = (
            [RoundRecord(0, 0.0, 0.0, None, 0, 0, 0.0, 0.0, 0.0)],
            {0: trainer.evaluate_weights(weights)},
        )
        while engine.completed_rounds < settings.rounds and (record := engine.run_round()):
            rounds.append(record)
            weights = engine.server.weights
            if engine.completed_rounds % evaluation_interval == 0:
                scores[engine.completed_rounds] = trainer.evaluate_weights(weights)
                if target is not None and scores[engine.completed_rounds][0] >= target:
                    break
        if engine.completed_rounds not in scores:
            scores[engine.completed_rounds] = trainer.evaluate_weights(weights)
        engine.charge_unfinished_jobs()
        rows = [
            asdict(record)
            | dict(zip(("accuracy", "loss"), scores.get(record.round, (None, None)), strict=True))
            for record in rounds
        ]
        series = pl.DataFrame(rows, infer_schema_length=None).cast({"cost": pl.Float64})
        return series.with_columns(total_energy_j=pl.col("energy_j").cum_sum()), weights
