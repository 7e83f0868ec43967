"""The scenarios in tests/faults, each of which once gave a wrong result without an error."""

from pathlib import Path

import polars as pl
import pytest
import torch
from safetensors.torch import load

import wayside
from wayside.core.plugin_loader import load_plugin_member

FAULTS = Path(__file__).parent / "faults"


def run_scenario(name, **changes):
    return wayside.run(FAULTS / f"{name}.toml", changes=changes, jobs=1)


def get_means(results, study, column):
    return dict(results[study].group_by("algorithm").agg(pl.col(column).mean()).rows())


def test_tie_breaking_by_item_index_gains_no_hits():
    hit_ratios = get_means(run_scenario("future"), "caching", "hit_ratio")
    assert hit_ratios["UpperConfidence"] == pytest.approx(hit_ratios["shuffled"], abs=0.01)
    # 100 random draws from 4,000 items hit 2.5% of the requests at most.
    assert 0 < hit_ratios["UpperConfidence"] < 0.025 < hit_ratios["popularity"]


@pytest.mark.parametrize("name", ["directory-parameter", "sibling-file"])
def test_plugins_that_differ_only_in_the_files_that_they_read_are_separate_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = run_scenario(name, **{"routing.algorithms": ["direct", "epidemic"]})["routing"]["delivered"]
    assert run_scenario(name)["routing"]["delivered"].to_list() == expected.to_list()


def test_swept_algorithm_delivers_what_it_does_alone():
    alone = run_scenario("swept-name", **{"routing.algorithms.r.name": "naive-bayes"})["routing"]
    swept = run_scenario("swept-name")["routing"]
    assert swept["delivery_ratio"][1] == alone["delivery_ratio"][0] == pytest.approx(0.725, abs=0.001)


def test_failed_seeds_are_left_out_of_the_comparison():
    with pytest.raises(ZeroDivisionError) as failure:
        run_scenario("failed-seeds")
    results = failure.value.results
    (verdict,) = results.verdicts("routing")
    assert verdict.startswith("epidemic wins, ahead of CrashingRouter: delivered 74.7% against 71.1%")
    assert verdict.endswith("on the 5 seeds that both finished.")
    assert "10 seeds" not in results.latex("routing")
    assert "epidemic & 5 & 74.7" in results.latex("routing")


def test_identical_seeds_give_a_difference_without_significance():
    results = run_scenario("identical-seeds")
    row = results.summary("caching").filter(algorithm="lru", metric="hit_ratio").row(0, named=True)
    assert (row["difference"], row["p"], row["difference_low"]) == (pytest.approx(0.2), None, None)
    assert "wins" not in results.verdicts("caching")[0]


def test_neighbour_hits_count_in_the_caching_verdict():
    (verdict,) = run_scenario("neighbour-hits").verdicts("caching")
    assert verdict.startswith("lookahead wins, ahead of lru: roadside hits 17.4% against 14.9%; delay 4.64 s")


def test_negated_hop_count_does_not_wrap():
    rows = run_scenario("unsigned")["routing"].drop("algorithm", "cpu_s").rows()
    assert rows[0] == rows[1]


def test_running_variances_stay_positive_under_compression_and_privacy():
    results = run_scenario("batch-norm")
    assert results["learning"]["accuracy"].to_list() == pytest.approx([0.55] * 3, abs=0.06)
    assert all((load(model)["2.running_var"] > 0).all() for model in results.files.values())


def test_frozen_tensors_are_unchanged_and_not_uploaded():
    results = run_scenario("frozen-layer")
    assert results["learning"]["bytes_up"].to_list() == [15 * 10 * 4 * (64 * 4 + 4)] * 5
    assert results["learning"]["accuracy"].mean() == pytest.approx(0.9, abs=0.03)
    with torch.random.fork_rng(devices=[]):
        initial = load_plugin_member(FAULTS / "models.py", "FrozenBackbone")().state_dict()
    for saved in map(load, results.files.values()):
        assert [name for name in initial if not torch.equal(saved[name], initial[name])] == [
            "head.weight",
            "head.bias",
        ]


def test_infinite_mask_in_a_buffer_does_not_disturb_training():
    row = run_scenario("attention-mask")["learning"].row(0, named=True)
    assert (row["accuracy"], row["updates_non_finite"]) == (pytest.approx(0.99, abs=0.01), 0)


@pytest.mark.parametrize(
    ("name", "message"), [("batch-size-one", "`batch_size` is 1"), ("labels-one-based", "labels start at 1")]
)
def test_untrainable_model_is_refused_with_its_cause(run_command, tmp_path, name, message):
    status, _, errors = run_command("run", FAULTS / f"{name}.toml", "--out", tmp_path)
    assert status == 2
    assert message in errors


def test_absent_owner_leaves_the_other_owners_matched():
    results = run_scenario("absent-owner")
    vehicles = results.tables["learning_vehicles"]
    assert vehicles["vehicle", "samples"].rows() == [("bus-a", 10), ("bus-b", 20), ("bus-c", 40)]
    assert (
        results.manifest["rows"][str(FAULTS.resolve() / "samples-by-owner.npz")]["dropped"]["unmatched owner"]
        == 80
    )


def test_unfinished_upload_spends_epsilon():
    vehicles = run_scenario("unfinished-upload").tables["learning_vehicles"]
    assert vehicles.filter(pl.col("bytes_up") > 0, updates=0).height > 0
    assert ((vehicles["bytes_up"] > 0) == (vehicles["epsilon"] > 0)).all()
