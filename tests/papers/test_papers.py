import shutil

import numpy as np
import polars as pl
import pytest

import wayside
from wayside.papers import paper_datasets
from wayside.papers.claims import Claim, ExperimentResults
from wayside.papers.reproduction import PAPERS


@pytest.mark.parametrize(
    ("measured", "published", "criterion", "expected_verdict"),
    [
        ([2, 2.1, 1.9], 10, "direction", "holds"),
        ([2, 2.1, 1.9], 10, "figure", "does not hold"),
        ([9, 10.5, 9.5], 10, "figure", "holds"),
        ([-2, -2.1, -1.9], None, "direction", "does not hold"),
        ([-0.3, -0.4, -0.35], 0.4, "no loss", "holds"),
        ([-1, 1, 0], 10, "direction", "does not hold"),
        ([-5, 9, 0], 10, "direction", "not comparable"),
        ([0, 0, 0], None, "direction", "does not hold"),
        ([5, np.nan, np.nan], 1, "direction", "not comparable"),
    ],
)
def test_verdict_depends_on_confidence_interval_and_criterion(
    measured, published, criterion, expected_verdict
):
    assert (
        Claim("", published, "%", lambda results: np.array(measured), criterion).compute_verdict_row(
            ExperimentResults({})
        )["verdict"]
        == expected_verdict
    )


@pytest.fixture
def movielens_archive(write_file):
    """Return the path of a ZIP archive of synthetic ratings in MovieLens 1M's layout."""
    rng = np.random.default_rng(0)
    rows = zip(rng.integers(1, 40, 1500), rng.zipf(1.3, 1500) % 150 + 1, strict=True)
    write_file(
        "zipped/ml-1m/ratings.dat",
        "".join(f"{user}::{item}::4::{978300000 + index}\n" for index, (user, item) in enumerate(rows)),
    )
    write_file(
        "zipped/ml-1m/users.dat", "".join(f"{user}::F::25::{user % 5}::48067\n" for user in range(1, 40))
    )
    movies_path = write_file(
        "zipped/ml-1m/movies.dat",
        "".join(f"{item}::Film {item} (1995)::Comedy|Drama\n" for item in range(1, 151)),
    )
    return shutil.make_archive(movies_path.parent.parent, "zip", movies_path.parent.parent)


REDUCED_SCENARIO_CHANGES = {
    "cafr": {"caching.slot": "15 min"},
    "dien-deepfm": {"caching.slot": "35 min"},
    "vehicle-selection": {
        "mobility.vehicles": 12,
        "learning.per_round": 3,
        "learning.model": "mlp",
        "learning.target_accuracy": 0.3,
    },
    "bayes-routing": {
        "mobility.end": "3 h",
        "warmup": "1 h",
        "routing.messages.every": "10 min",
        "radio.range": "20 m",
    },
}


@pytest.mark.parametrize("name", PAPERS)
def test_every_measurable_claim_has_finite_value(name, request, tmp_path):
    shared_datasets = {"vehicle-selection": "data/images/mnist", "bayes-routing": "data/gps/rio-buses-2014"}
    path = (
        request.getfixturevalue("shared_directory") / shared_datasets[name]
        if name in shared_datasets
        else request.getfixturevalue("movielens_archive")
    )
    output_directory = tmp_path / "out" if name == "dien-deepfm" else None
    reproduction = wayside.reproduce(
        name, output_directory, data=path, quick=True, changes=REDUCED_SCENARIO_CHANGES[name], jobs=1
    )
    is_measurable = pl.Series([claim.measure is not None for claim in PAPERS[name].claims])
    assert (
        reproduction.claims.filter(
            is_measurable & ~reproduction.claims["measured"].is_finite().fill_null(False)
        )["claim"].to_list()
        == []
    )
    assert any("stand" in note for note in reproduction.notes) == (name in ("dien-deepfm", "bayes-routing"))
    if output_directory:
        assert pl.read_csv(output_directory / "claims.csv").columns[:6] == [
            "claim",
            "published",
            "measured",
            "low",
            "high",
            "verdict",
        ]
        assert "MovieLens 1M stands in" in (output_directory / "report.html").read_text()


def test_download_error_names_archive_and_destination_path(monkeypatch, tmp_path, run_command):
    def raise_network_error(*arguments, **options):
        raise OSError("no route")

    monkeypatch.setattr("pooch.retrieve", raise_network_error)
    monkeypatch.setattr(paper_datasets, "get_cache_directory", lambda: tmp_path)
    status, _, errors = run_command("reproduce", "cafr", "--out", tmp_path / "out")
    assert (status, f"ml-1m.zip as {tmp_path / 'datasets/ml-1m.zip'}" in errors) == (2, True)
