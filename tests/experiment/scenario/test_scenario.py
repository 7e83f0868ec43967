import pytest
from worlds import SMALL_CITY

from wayside import InputError, load_scenario, run
from wayside.experiment.scenario.settings import parse_changes

VALID_SCENARIO = (
    '[mobility]\ngenerator = "city"\nend = "1 h"\nvehicles = 10\n[routing]\nalgorithms = ["epidemic"]\n'
)


@pytest.mark.parametrize(
    ("change", "expected_fragments"),
    [
        ("routing.tll=2 h", ["routing.tll", '"ttl"']),
        ("routing.ttl=120", ["routing.ttl", "no unit"]),
        ("seeds=0", ["seeds"]),
        ("seeds=100000", ["seeds", "1000"]),
        ("warmup=2 h", ["warmup", "leaves nothing"]),
        ("mobility.generator=citty", ['"city"']),
        ("mobility.vehicles=1000000", ["mobility.vehicles"]),
        ('routing.algorithms=["profet"]', ['"prophet"']),
        ('routing.algorithms=[{name="spray-and-wait", copys=3}]', ['"copies"']),
        ('routing.algorithms=["epidemic", "epidemic"]', ["label"]),
        ('routing.algorithms=["mine.py:Mine"]', ["no Python file"]),
        ("routing.messages.every=0.01 ms", ["messages"]),
        ("caching.capacity=5", ["[sites]"]),
    ],
)
def test_invalid_scenario_prints_one_error_line_and_exits_with_status_2(
    run_command, write_file, tmp_path, change, expected_fragments
):
    status, output, errors = run_command(
        "run", write_file("s.toml", VALID_SCENARIO), "--set", change, "--out", tmp_path / "out"
    )
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert all(fragment in errors for fragment in ["s.toml", *expected_fragments]), errors
    assert not (tmp_path / "out").exists()


def test_toml_syntax_error_reports_line_number(write_file):
    with pytest.raises(InputError, match="line 7"):
        load_scenario(write_file("s.toml", VALID_SCENARIO + "ttl = 2 h"))


def test_paths_are_relative_to_scenario_file(write_file, tmp_path):
    scenario = load_scenario(write_file("deep/s.toml", '[mobility]\npath = "../t.csv"\n[routing]'))
    assert scenario.mobility.path == (tmp_path / "t.csv").resolve()


def test_parse_changes_accepts_toml_or_unquoted_strings():
    assert parse_changes(["seeds=3", "a.b=90 min", 'c=["x"]']) == {"seeds": 3, "a.b": "90 min", "c": ["x"]}


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"radio.bandwidth": "20 MHz", "routing": {}}, "bandwidth"),
        ({"sites.columns": {"x": "east"}, "routing": {}}, "columns"),
        ({"learning.devices": {"redraw": True, "jitter": 0.5}}, "jitter"),
        ({"caching.algorithms": [{"name": "popularity", "dqn_updates": 5}]}, "dqn_updates"),
        ({"caching.algorithms": [{"name": "cafr", "prefetch_cost": 0.5}]}, "prefetch_cost"),
    ],
)
def test_setting_without_effect_is_rejected(changes, key):
    with pytest.raises(InputError, match=f"`{key}` has no effect"):
        run(SMALL_CITY, changes=changes)
