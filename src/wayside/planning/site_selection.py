"""Site selection on the early part of a trace, and scoring on the remainder."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from wayside.core.arrays import FloatArray
from wayside.core.errors import InputError
from wayside.experiment.scenario.plan_settings import PlanSettings
from wayside.experiment.scenario.settings import Scenario
from wayside.io.read_statistics import serialize_read_statistics
from wayside.planning.baselines import compute_baseline_layouts
from wayside.planning.candidates import CandidateSites, load_candidate_sites
from wayside.planning.scoring import LayoutScorer
from wayside.units import describe_duration
from wayside.world.mobility.movement import Movement
from wayside.world.mobility.tracks import Tracks
from wayside.world.settings import MAX_SITES
from wayside.world.sites.placement.coverage_matrix import CoverageMatrix
from wayside.world.sites.placement.occupancy import OccupancyGrid
from wayside.world.sites.placement.optimality_gap import refine_and_bound_selection
from wayside.world.sites.placement.parking import remove_parked_intervals
from wayside.world.sites.placement.search import (
    PlacementConstraints,
    rank_by_marginal_gain,
    select_sites_by_local_search,
    select_sites_greedily,
)

PLAN_LAYOUT, EXISTING_LAYOUT = "plan", "existing alone"
_DEFAULT_SITE_COUNT, _EXTRA_SITE_COUNT = 20, 10
_CURVE_POINTS, _BASELINE_POINTS = 40, 4


@dataclass(frozen=True)
class SiteSelection:
    """The selected sites, with their score tables and metadata.

    `sites` lists the existing sites, then the new ones in descending order of marginal gain.
    """

    sites: pl.DataFrame
    layouts: dict[str, FloatArray]
    """The site positions (m) of the plan and of each baseline, by layout name."""
    tables: dict[str, pl.DataFrame]
    metadata: dict[str, Any] = field(default_factory=dict)


def select_sites(scenario: Scenario, settings: PlanSettings, movement: Movement) -> SiteSelection:
    """Select sites on the movement before the split time, and score them and the baselines after it.

    The split time is `choose_until`, else the warm-up, else the median of the counted vehicle time.
    """
    site_range, tracks = scenario.radio.site_range, movement.tracks
    counted_tracks = tracks if settings.parked else remove_parked_intervals(tracks)
    split_time = (
        settings.choose_until
        or scenario.warmup
        or float(np.median(counted_tracks.sample_presence(10_000)[1]))
    )
    training_tracks, scored_tracks = (
        counted_tracks.clip_to_interval(0, split_time),
        counted_tracks.clip_to_interval(split_time, movement.duration),
    )
    if not (len(training_tracks.points) and len(scored_tracks.points)):
        raise InputError(
            f"there is no driving time on one side of the split at {describe_duration(split_time)}",
            "Set `choose_until` to a time with traffic both before and after it",
            location="plan",
        )
    _check_scored_share(training_tracks, scored_tracks, movement.duration, split_time)
    occupancy = OccupancyGrid.from_tracks(training_tracks, site_range)
    candidates = load_candidate_sites(
        settings, getattr(scenario.mobility, "path", None), occupancy, movement.projection
    )
    if settings.objective == "coverage":
        matrix = CoverageMatrix.from_occupancy(candidates.positions, occupancy, site_range)
    else:
        matrix = CoverageMatrix.from_max_wait(
            candidates.positions,
            tracks.clip_to_interval(0, split_time),
            training_tracks,
            site_range,
            settings.wait,
        )
    count = (
        settings.sites
        or (MAX_SITES if settings.budget else scenario.sites and scenario.sites.count)
        or _DEFAULT_SITE_COUNT
    )
    constraints = PlacementConstraints(
        count, candidates.costs, settings.budget or np.inf, list(range(candidates.existing_count))
    )
    selected, bound = refine_and_bound_selection(
        matrix, constraints, select_sites_by_local_search(matrix, constraints), settings.time_limit
    )
    selected = [
        candidate
        for candidate in rank_by_marginal_gain(matrix, selected, constraints.fixed_sites)
        if candidate >= candidates.existing_count
    ]
    if not selected:
        message = "no candidate within the budget is in range of uncovered traffic"
        raise InputError(
            message, "Check the candidates' coordinates and costs, and `radio.site_range`", location="plan"
        )
    site_indices = constraints.fixed_sites + selected
    extra_sites = select_sites_greedily(
        matrix,
        PlacementConstraints(
            max(_EXTRA_SITE_COUNT, len(selected) // 2), candidates.costs, fixed_sites=site_indices
        ),
    )
    scorer = LayoutScorer(
        movement,
        tracks.clip_to_interval(split_time, movement.duration),
        scored_tracks,
        site_range,
        settings.wait,
    )
    comparison = _LayoutComparison(scorer, occupancy, candidates, settings.candidates == "traces")
    tables, layouts = comparison.compare_layouts(selected, extra_sites)
    metadata = {
        "split_s": split_time,
        "rows": serialize_read_statistics(candidates.read_statistics),
        "candidates": len(candidates.positions) - candidates.existing_count,
        "existing": candidates.existing_count,
        "new": len(selected),
        "asked": None if settings.budget else count,
        "cost": float(candidates.costs[selected].sum()),
        "worth": matrix.compute_covered_weight(site_indices),
        "bound": bound,
        "gap": 1 - matrix.compute_covered_weight(site_indices) / bound,
    }
    return SiteSelection(_build_sites_table(candidates, site_indices, movement), layouts, tables, metadata)


def _check_scored_share(
    training_tracks: Tracks, scored_tracks: Tracks, duration: float, split_time: float
) -> None:
    """Reject a scored part with under 5% of the vehicle time, unless that is 2 h of the average traffic."""
    training_seconds, scored_seconds = (
        float(np.sum(part.end_times - part.start_times)) for part in (training_tracks, scored_tracks)
    )
    share, min_share = scored_seconds / (training_seconds + scored_seconds), min(0.05, 7200 / duration)
    if share < min_share:
        raise InputError(
            f"only {share:.2%} of the driving time lies after {describe_duration(split_time)}, in the last "
            f"{describe_duration(duration - split_time)}, which is too little to score a plan on",
            f"Set `choose_until` earlier, so that at least {min_share:.1%} is left; it counts from the "
            "start of the simulated time",
            location="plan",
        )


def _build_sites_table(
    candidates: CandidateSites, site_indices: list[int], movement: Movement
) -> pl.DataFrame:
    used_names = set(candidates.names)
    unused_names = (
        name for number in range(1, 2 * len(site_indices) + 1) if (name := f"site {number}") not in used_names
    )
    columns = {"site": [candidates.names[candidate] or next(unused_names) for candidate in site_indices]}
    rows = pl.DataFrame(columns).hstack(build_coordinate_table(candidates.positions[site_indices], movement))
    return rows.with_columns(
        cost=candidates.costs[site_indices], existing=np.array(site_indices) < candidates.existing_count
    )


def build_coordinate_table(positions: FloatArray, movement: Movement) -> pl.DataFrame:
    """Return `positions` as lon and lat columns, or x and y without a projection, rounded to about 1 cm."""
    if movement.projection:
        return pl.DataFrame(movement.projection.to_degrees(positions).round(7), ["lon", "lat"], orient="row")
    return pl.DataFrame(positions.round(2), ["x", "y"], orient="row")


@dataclass(frozen=True)
class _LayoutComparison:
    scorer: LayoutScorer
    occupancy: OccupancyGrid
    candidates: CandidateSites
    allows_any_position: bool

    def compare_layouts(
        self, selected: list[int], extra_sites: list[int]
    ) -> tuple[dict[str, pl.DataFrame], dict[str, FloatArray]]:
        """Return the score tables of the plan and the baselines, and the site positions of each layout."""
        scorer, (existing_positions, candidate_positions) = (
            self.scorer,
            np.split(self.candidates.positions, [self.candidates.existing_count]),
        )
        positions, max_count = (
            np.vstack([existing_positions, self.candidates.positions[selected + extra_sites]]),
            len(selected + extra_sites),
        )
        contacts = scorer.find_site_contacts(positions)
        counts = {
            *np.linspace(0, max_count, _CURVE_POINTS).astype(int).tolist(),
            len(selected),
            min(max_count, len(selected) + _EXTRA_SITE_COUNT),
        }
        rows = [
            {"layout": PLAN_LAYOUT, "sites": count}
            | scorer.compute_coverage_shares(contacts[contacts.b < len(existing_positions) + count])
            for count in sorted(counts)
        ]
        layouts = {PLAN_LAYOUT: positions[: len(existing_positions) + len(selected)]} | (
            {EXISTING_LAYOUT: existing_positions} if len(existing_positions) else {}
        )
        for count in sorted(
            {
                *np.linspace(len(selected) / _BASELINE_POINTS, max_count, _BASELINE_POINTS)
                .clip(1)
                .astype(int)
                .tolist(),
                len(selected),
            }
        ):
            for name, draws in compute_baseline_layouts(
                self.occupancy, candidate_positions, count, scorer.site_range, self.allows_any_position
            ).items():
                draws = draws if count == len(selected) else draws[:3]
                scores = pl.DataFrame(
                    [
                        scorer.compute_coverage_shares(
                            scorer.find_site_contacts(np.vstack([existing_positions, layout]))
                        )
                        for layout in draws
                    ]
                )
                rows.append({"layout": name, "sites": count} | scores.mean().row(0, named=True))
                if count == len(selected):
                    layouts[name] = np.vstack([existing_positions, draws[0]])
        plan_contacts = contacts[contacts.b < len(layouts[PLAN_LAYOUT])]
        return {
            "coverage": pl.DataFrame(rows),
            "gaps": scorer.find_longest_gaps(plan_contacts),
            "lines": scorer.compute_coverage_by_line(plan_contacts),
        }, layouts
