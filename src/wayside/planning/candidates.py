"""The existing sites that a plan keeps, and the candidate sites that it selects from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wayside.core.arrays import FloatArray
from wayside.core.errors import InputError
from wayside.experiment.scenario.plan_settings import MAX_CANDIDATES, PlanSettings
from wayside.io.maps.sites import SiteTable, read_sites
from wayside.io.read_statistics import ReadStatistics
from wayside.io.traces.gtfs.feed import is_gtfs_feed
from wayside.world.mobility.reference_frames import Projection
from wayside.world.sites.layout import project_site_positions
from wayside.world.sites.placement.occupancy import OccupancyGrid


@dataclass(frozen=True)
class CandidateSites:
    """The positions (m), names and costs of `existing_count` existing sites, followed by the candidates."""

    positions: FloatArray
    names: list[str]
    """The name is empty for a candidate derived from the traces."""
    costs: FloatArray
    existing_count: int
    read_statistics: dict[Path, ReadStatistics]


def load_candidate_sites(
    settings: PlanSettings, trace_path: Path | None, occupancy: OccupancyGrid, projection: Projection | None
) -> CandidateSites:
    """Load the existing sites, and the candidates from `occupancy`, GTFS stops or a site file."""
    source, read_statistics = settings.candidates, dict[Path, ReadStatistics]()
    if source == "traces":
        positions = occupancy.select_candidate_positions(settings.most_candidates)
        names, costs = [""] * len(positions), np.ones(len(positions))
    else:
        path = trace_path if source == "stops" else Path(source)
        if path is None or (source == "stops" and not is_gtfs_feed(path)):
            raise InputError(
                '"stops" requires `mobility.path` to be a GTFS feed',
                'Use "traces" or a site file',
                location="plan.candidates",
            )
        table = read_sites(path, settings.columns, with_costs=True)
        read_statistics |= {} if source == "stops" else {path: table.read_statistics}
        positions, names = _project_sites(table, path, projection), table.rows["site"].to_list()
        costs = table.rows["cost"].to_numpy() if "cost" in table.rows else np.ones(len(positions))
        if settings.budget and "cost" not in table.rows:
            hint = "Give `candidates` as a file with a `cost` column"
            raise InputError("a `budget` needs each candidate's cost", hint, path)
    if settings.budget and source == "traces":
        raise InputError(
            'a `budget` needs costs, which candidates = "traces" does not provide',
            "Give `candidates` as a file with a cost column, or limit `sites`",
            location="plan",
        )
    if settings.existing is None:
        return CandidateSites(positions, names, costs, 0, read_statistics)
    table = read_sites(settings.existing)
    existing_positions = _project_sites(table, settings.existing, projection)
    return CandidateSites(
        np.vstack([existing_positions, positions]),
        table.rows["site"].to_list() + names,
        np.append(np.zeros(len(existing_positions)), costs),
        len(existing_positions),
        read_statistics | {settings.existing: table.read_statistics},
    )


def _project_sites(table: SiteTable, path: Path, projection: Projection | None) -> FloatArray:
    try:
        return project_site_positions(table, projection, MAX_CANDIDATES)
    except InputError as error:
        raise error.with_location(path) from None
