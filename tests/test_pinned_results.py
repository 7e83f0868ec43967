"""A change that is meant to alter a result stores the new one with `python tests/pinned_results.py`."""

import json

import pytest
from pinned_results import PINNED_FILE, describe_platform, list_cases, run_algorithm

from wayside.caching import Predictor
from wayside.experiment.scenario.studies import STUDIES
from wayside.learning import Scheme
from wayside.routing import LearningRouter

PINNED = json.loads(PINNED_FILE.read_text("utf-8"))


@pytest.mark.parametrize(("scenario_name", "study", "algorithm"), list_cases())
def test_seeded_result_equals_the_pinned_one(scenario_name, study, algorithm):
    is_trained = issubclass(
        STUDIES[study].registry.find_class(algorithm), LearningRouter | Predictor | Scheme
    )
    if is_trained and describe_platform() != PINNED["platform"]:
        pytest.skip(f"training depends on rounding, and these results were pinned on {PINNED['platform']}")
    expected = dict(PINNED[f"{scenario_name}/{study}/{algorithm}"])
    expected |= {
        name: pytest.approx(value, rel=1e-9) for name, value in expected.items() if type(value) is float
    }
    assert run_algorithm(scenario_name, study, algorithm) == expected
