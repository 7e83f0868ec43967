"""Measure the planner's optimality gap, its held-out coverage, and its time on a week of 998 taxis."""

import numpy as np
from measure import get_shared_path, measure_min_cpu_time, measure_peak_memory, report_target

import wayside
from wayside.io.traces.detection import read_trace
from wayside.world.contacts.intervals import find_contacts
from wayside.world.mobility.movement import build_movement
from wayside.world.settings import TraceSettings
from wayside.world.sites.placement.automatic import optimize_site_positions
from wayside.world.sites.placement.coverage_matrix import CoverageMatrix
from wayside.world.sites.placement.parking import remove_parked_intervals
from wayside.world.sites.placement.search import PlacementConstraints, select_sites_by_local_search

FLEETS = {
    "Rio": ("gps/rio-buses-2014", {"layout": "rio"}),
    "Austin": ("gps/austin-buses/2016-11-2*", {}),
    "Beijing": ("gps/beijing-tdrive/tdrive-dense-120.tar.gz", {"layout": "tdrive"}),
    "Cairns": ("gtfs/cairns", {}),
}


def time_taxi_week():
    settings = TraceSettings(
        path=get_shared_path("data/gps/beijing-tdrive/tdrive-ids-1-1000.tar.gz"), layout="tdrive"
    )
    tracks = build_movement(read_trace(settings), settings).tracks

    def select_sites_for_wait_objective():
        moving_tracks, candidate_positions = (
            remove_parked_intervals(tracks),
            tracks.interpolate_positions(*tracks.sample_presence(10_000)),
        )
        return select_sites_by_local_search(
            CoverageMatrix.from_max_wait(candidate_positions, tracks, moving_tracks, 500.0, 600.0),
            PlacementConstraints(200, np.ones(len(candidate_positions))),
        )

    return [
        measure_min_cpu_time(function, 3)[0]
        for function in (
            lambda: optimize_site_positions(tracks, 200, 500.0),
            lambda: find_contacts(tracks, 200.0),
            select_sites_for_wait_objective,
        )
    ]


def main():
    (planning_seconds, contact_seconds, wait_objective_seconds), peak_memory_gb = measure_peak_memory(
        time_taxi_week
    )
    report_target(
        f"200 sites from 10,000 ({planning_seconds:.2f} s) beside the contacts ({contact_seconds:.2f} s)",
        planning_seconds / contact_seconds,
        "x",
        at_most=3,
    )
    print(f"       for the wait objective: {wait_objective_seconds:.2f} s")
    report_target("peak memory", peak_memory_gb, " GB", at_most=4)
    for name, (path, read_options) in FLEETS.items():
        plan = wayside.plan(get_shared_path("data") / path, sites=20, **read_options)
        held_out_coverage = dict(plan.tables["coverage"].filter(sites=20)["layout", "coverage"].rows())
        print(name, ", ".join(f"{layout} {coverage:.1%}" for layout, coverage in held_out_coverage.items()))
        plan_coverage = held_out_coverage.pop("plan")
        report_target("gap to the proven bound", 100 * plan.facts["gap"], "%", at_most=1)
        report_target(
            "beside the best baseline", plan_coverage / max(held_out_coverage.values()), "x", at_least=1
        )
        report_target(
            "beside the grid", plan_coverage / max(held_out_coverage["grid"], 1e-9), "x", at_least=2
        )


if __name__ == "__main__":
    main()
