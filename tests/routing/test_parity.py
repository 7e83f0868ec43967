import polars as pl
import pytest

import wayside

# Absolute for the delivery ratio; relative for relays, latency and hops.
TOLERANCES = {
    "small": (0.015, 0.03, 0.04, 0.05),
    "others": (0.045, 0.08, 0.12, 0.10),
    "first-contact": (0.045, 0.08, 0.2, 0.2),
}


@pytest.mark.parametrize("case", ["small_ample", "medium_bandwidth", "helsinki_default"])
def test_all_eight_routers_match_the_one_simulator(shared_directory, case):
    actual_runs = wayside.run(shared_directory / "parity" / case / "scenario.toml", jobs=1)["routing"]
    expected_runs = pl.read_csv(shared_directory / "parity" / case / "expected.csv")
    assert actual_runs["algorithm"].n_unique() == 8
    for actual in actual_runs.group_by("algorithm").mean().to_dicts():
        router = actual["algorithm"]
        expected = expected_runs.filter(router=router.replace("-", "_")).mean().row(0, named=True)
        ratio_tolerance, relayed_tolerance, latency_tolerance, hops_tolerance = (
            TOLERANCES["small"] if "small" in case else TOLERANCES.get(router, TOLERANCES["others"])
        )
        assert actual["created"] == expected["created"], router
        assert actual["delivery_ratio"] == pytest.approx(expected["delivery_prob"], abs=ratio_tolerance), (
            router
        )
        assert actual["relayed"] == pytest.approx(expected["relayed"], rel=relayed_tolerance), router
        assert actual["latency_mean_s"] == pytest.approx(expected["latency_avg"], rel=latency_tolerance), (
            router
        )
        assert actual["hops_mean"] == pytest.approx(expected["hopcount_avg"], rel=hops_tolerance), router
