"""The metrics of a learning run, and the warnings derived from them."""

from typing import Any

import polars as pl

from wayside.learning.settings import LearningSettings
from wayside.ml.federated.server import ParameterServer
from wayside.ml.task import LearningTask
from wayside.study import divide_or_none


def compute_metrics(
    series: pl.DataFrame,
    vehicles: pl.DataFrame,
    server: ParameterServer,
    task: LearningTask,
    target_accuracy: float | None,
) -> dict[str, Any]:
    """Return a run's metrics from its per-round table `series` and its per-vehicle table `vehicles`."""
    last_round, totals = series.row(-1, named=True), vehicles.drop("vehicle").sum().row(0, named=True)
    return {
        "accuracy": last_round["accuracy"],
        "rounds": last_round["round"],
        "time_s": last_round["time_s"],
        "energy_j": totals["energy_j"],
        "bytes_up": round(totals["bytes_up"]),
        "reached_target": target_accuracy is not None and last_round["accuracy"] >= target_accuracy,
        "bytes_down": round(totals["bytes_down"]),
        "bytes_wired": round(server.bytes_wired),
        "raw_data_bytes": len(task.sample_indices) * task.train_set.bytes_per_sample,
        "updates": totals["updates"],
        "updates_lost": totals["lost"],
        "updates_non_finite": server.non_finite_count,
        "round_time_mean_s": divide_or_none(float(series["duration_s"].sum()), last_round["round"]),
        "round_cost_mean": series["cost"].mean(),
        "epsilon_max": vehicles["epsilon"].max(),
        **task.baselines,
    }


def list_notes(
    metrics: dict[str, Any], settings: LearningSettings, is_unchanged: bool, fallback_reason: str
) -> list[str]:
    """Return warnings about a run, each a sentence without its subject, the scheme's label."""
    reached_target = metrics["reached_target"]
    notes = {
        "ran out of time, or of vehicles that could train, before its last round": not reached_target
        and metrics["rounds"] < settings.rounds,
        "missed the target on some seed, so its costs are too low": settings.target_accuracy is not None
        and not reached_target,
        "lost most of its updates. Lengthen `deadline`, or compress them": 2 * metrics["updates_lost"]
        > metrics["updates"],
        "never changed the model": is_unchanged,
        f"trained its vehicles one by one, which is slower ({fallback_reason})": fallback_reason,
    }
    return [note for note, applies in notes.items() if applies]
