"""Which algorithms see the future at each point of a sweep, and which rivals each of them bounds."""

import polars as pl

from wayside.experiment.scenario.expansion import AlgorithmSpec, ExpandedScenario, SweepPoint
from wayside.experiment.scenario.studies import STUDIES

_SCHEMA = {"rivals": pl.List(pl.String), "metrics": pl.List(pl.String)}


def tabulate_bounds(expansion: ExpandedScenario, labels: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Return a table `<study>_bounds` for each study in which some algorithm sees the future.

    It has a row for each such algorithm and point, with the `rivals` that it bounds on the `metrics`.
    `labels` has the columns that identify each of `expansion.runs`.
    """
    rows: dict[str, dict[int, tuple[list[str], list[str]]]] = {}
    for index, run in enumerate(expansion.runs):
        if run.seed == 0 and run.algorithm_spec.traits.sees_future:
            settings = run.point.scenario.get_studies()[run.study]
            metrics = STUDIES[run.study].get_bounded_columns(settings, _has_wired_sites(run.point))
            rivals = _find_bounded_rivals(run.algorithm_spec, run.point.algorithm_specs[run.study])
            rows.setdefault(run.study, {})[index] = rivals, metrics
    return {
        f"{study}_bounds": labels[list(entries)]
        .drop("seed")
        .hstack(pl.DataFrame(list(entries.values()), _SCHEMA, orient="row"))
        for study, entries in rows.items()
    }


def _find_bounded_rivals(bound: AlgorithmSpec, algorithm_specs: list[AlgorithmSpec]) -> list[str]:
    allowed_capabilities = bound.traits.optimal_among
    rivals = [spec for spec in algorithm_specs if not (spec.reference_curve or spec.traits.sees_future)]
    return [
        rival.entry.label
        for rival in rivals
        if allowed_capabilities is not None and rival.traits.capabilities <= allowed_capabilities
    ]


def _has_wired_sites(point: SweepPoint) -> bool:
    sites = point.scenario.sites
    return bool(sites and sites.neighbours and sites.count != 1)
