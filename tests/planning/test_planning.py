import json
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import GTFS
from scipy.sparse import csr_array
from worlds import SMALL_CITY, build_world, create_tracks

import wayside
from wayside.planning.scoring import LayoutScorer
from wayside.world.mobility.movement import Movement
from wayside.world.sites.placement.coverage_matrix import CoverageMatrix
from wayside.world.sites.placement.optimality_gap import refine_and_bound_selection
from wayside.world.sites.placement.parking import remove_parked_intervals
from wayside.world.sites.placement.search import (
    PlacementConstraints,
    select_sites_by_local_search,
    select_sites_greedily,
)


@given(st.integers(0, 9999), st.integers(1, 4), st.sampled_from([np.inf, 2.5, 6]), st.sampled_from([[], [0]]))
def test_selection_matches_brute_force_and_bound_is_valid(seed, count, budget, fixed_sites):
    rng = np.random.default_rng(seed)
    matrix = CoverageMatrix(csr_array(rng.random((10, 25)) < 0.25), rng.dirichlet(np.ones(25)))
    constraints = PlacementConstraints(count, rng.integers(0, 5, 10).astype(float), budget, fixed_sites)
    selections = [list(selection) for size in range(count + 1) for selection in combinations(range(10), size)]
    optimum = max(
        matrix.compute_covered_weight(fixed_sites + selection)
        for selection in selections
        if constraints.costs[selection].sum() <= budget
    )
    heuristic = select_sites_by_local_search(matrix, constraints)
    selected, bound = refine_and_bound_selection(matrix, constraints, heuristic, 10)
    assert (matrix.compute_covered_weight(fixed_sites + selected), bound) == pytest.approx(
        (optimum, optimum), abs=1e-5
    )
    assert refine_and_bound_selection(matrix, constraints, heuristic, 0)[1] >= optimum - 1e-9
    assert all(
        len(selection) <= count and constraints.costs[selection].sum() <= budget
        for selection in (heuristic, selected)
    )


def test_local_search_replaces_suboptimal_greedy_selection():
    matrix = CoverageMatrix(
        csr_array(np.array([[0, 1, 1, 0], [1, 1, 0, 0], [0, 0, 1, 1]], bool)), np.array([0.2, 0.3, 0.3, 0.2])
    )
    constraints = PlacementConstraints(2, np.ones(3))
    assert (
        select_sites_greedily(matrix, constraints)[0],
        sorted(select_sites_by_local_search(matrix, constraints)),
    ) == (
        0,
        [1, 2],
    )


def test_parking_filter_removes_noisy_long_stop_and_keeps_short_stop():
    noisy_fixes = [(1000 + 5 * step, 5000 + 20 * (step % 2), 0) for step in range(400)]
    driving = remove_parked_intervals(
        create_tracks([(0, 0, 0), (200, 2000, 0), (300, 2000, 0), *noisy_fixes, (3100, 6000, 0)])
    )
    assert np.column_stack([driving.start_times, driving.end_times]).tolist() == [[0, 1000], [2995, 3100]]


def test_coverage_shares_and_gaps_match_analytic_values():
    tracks = create_tracks([(0, 0, 0), (1000, 10_000, 0)], [(0, 0, 9000), (250, 100, 9000)])
    scorer = LayoutScorer(Movement(tracks, ["a", "b"], 1000.0), tracks, tracks, site_range=500, max_wait=100)
    contacts = scorer.find_site_contacts(np.array([[3000.0, 0], [3500, 0], [9000, 0]]))
    # Vehicle a is covered from 250 s to 400 s, and from 850 s to 950 s.
    assert scorer.compute_coverage_shares(contacts) == pytest.approx(
        {"coverage": 250 / 1250, "wait": 450 / 1250}
    )
    gaps = scorer.find_longest_gaps(contacts)
    assert (gaps["vehicle"].to_list(), gaps["gap_s"].to_list(), gaps["start"][0]) == (
        ["a", "b"],
        pytest.approx([450, 250]),
        "400 s",
    )


@pytest.fixture
def two_road_trace(write_file):
    """One vehicle shuttles within a site's range. Three drive a long road, and one is parked."""
    rows = [f"near,{60 * step},{300 * (step % 2)},0" for step in range(241)]
    rows += [f"far{bus},{480 * step},{8000 * (step % 2)},5000" for bus in range(3) for step in range(31)]
    rows += [f"parked{bus},{480 * step},0,9000" for bus in range(9) for step in range(31)]
    return write_file("t.csv", "\n".join(["vehicle,time,x,y", *rows]))


def test_objective_and_parked_settings_change_selected_site(two_road_trace):
    def plan_site_y(**settings):
        return wayside.plan(
            two_road_trace, sites=1, changes={f"plan.{key}": value for key, value in settings.items()}
        ).sites["y"][0]

    assert (plan_site_y(), plan_site_y(objective="wait"), plan_site_y(parked=True)) == (0, 5000, 9000)


def test_plan_respects_budget_and_keeps_existing_sites(two_road_trace, write_file):
    candidates = write_file(
        "c.csv", "name,x,y,cost\nold,100,0,1\ndear,4000,5000,9\nwest,1000,5000,2\neast,7000,5000,3\n"
    )
    settings = {
        "plan.candidates": candidates,
        "plan.existing": write_file("e.csv", "name,x,y\nkept,150,0\n"),
        "plan.budget": 8,
    }
    plan = wayside.plan(two_road_trace, changes=settings)
    assert sorted(plan.sites["site", "existing"].rows()) == [("east", False), ("kept", True), ("west", False)]
    assert plan.tables["coverage"].filter(layout="plan", sites=2)["coverage"][0] == pytest.approx(
        0.25 + 0.75 / 4
    )


def test_selection_ignores_held_out_interval(write_file):
    rows = [f"a,{60 * step},{300 * (step % 2) + 2500 * (step > 60)},0" for step in range(200)]
    plan = wayside.plan(
        write_file("t.csv", "\n".join(["vehicle,time,x,y", *rows])),
        sites=1,
        changes={"plan.choose_until": "1 h"},
    )
    assert (plan.sites["x"][0] <= 300, plan.tables["coverage"]["coverage"].max() < 0.01) == (True, True)


def test_plan_from_gtfs_stops_writes_loadable_site_files(write_file, run_command, tmp_path):
    for name, text in GTFS.items():
        write_file(f"feed/{name}", text)
    for _ in range(2):
        assert (
            run_command(
                "plan",
                tmp_path / "feed",
                "--sites",
                1,
                "--set",
                "plan.candidates=stops",
                "--out",
                tmp_path / "plan",
            )[0]
            == 0
        )
    (site,) = json.loads((tmp_path / "plan/sites.geojson").read_text())["features"]
    assert (site["properties"]["site"], site["geometry"]["coordinates"]) == ("B", [8, 50.01])
    assert len(list((tmp_path / "plan/earlier").iterdir())) == 1
    for name in ("sites.geojson", "sites.csv"):
        assert build_world(
            {"mobility": {"path": tmp_path / "feed"}, "sites": {"path": tmp_path / "plan" / name}}
        ).sites.names == ["B"]
    assert (
        run_command("plan", tmp_path / "feed", "--out", write_file("mine/sites.csv", "mine").parent)[0] == 2
    )


def test_studies_use_planned_sites_and_minimum_capacity_meets_target(tmp_path):
    caching = {"algorithms": ["lru"], "capacity": 20, "requests": {"items": 200}}
    tables = SMALL_CITY | {
        "routing": {"algorithms": ["direct", "epidemic"], "ttl": "10 min"},
        "caching": caching,
    }
    tables |= {
        "learning": {"algorithms": ["random"], "rounds": 2},
        "plan": {"hit_ratio": 0.2, "time_limit": "0 s"},
    }
    plan = wayside.plan(tables, tmp_path, jobs=1)
    delivered = dict(plan.tables["routing"].filter(algorithm="epidemic")["layout", "delivered"].rows())
    assert delivered["plan"] > delivered["no sites"]
    assert np.abs(plan.sites["x", "y"].to_numpy() - build_world(SMALL_CITY).sites.positions).max() < 0.01
    min_capacity = plan.facts["storage"]["least"]
    planned_scenario = SMALL_CITY | {"sites": {"path": tmp_path / "sites.geojson"}, "caching": caching}
    rows = wayside.run(
        planned_scenario,
        changes={"sweep": {"caching.capacity": [int(min_capacity / 1.05) - 1, min_capacity]}},
        jobs=1,
    )["caching"]
    assert rows.select(pl.col("hit_ratio") >= 0.2).to_series().to_list() == [False, True]
    assert f"needs {min_capacity} items" in (tmp_path / "report.html").read_text()


def test_short_scoring_window_is_rejected():
    with pytest.raises(wayside.InputError, match="too little to score a plan on"):
        wayside.plan(
            {"mobility": {"generator": "city", "vehicles": 20, "end": "6 h"}},
            changes={"plan.choose_until": "355 min"},
        )
