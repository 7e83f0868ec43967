import json
import subprocess
import sys

from wayside.experiment.scenario.studies import STUDIES


def test_help_imports_no_numerical_library():
    script = "import sys; from wayside.cli import main; main(['--help']); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert "wayside.cli" in modules.split()
    assert not {"torch", "numba", "numpy"} & set(modules.split())


def test_list_names_every_algorithm(run_command):
    status, output, _ = run_command("list")
    assert status == 0
    assert all(name in output for study in STUDIES.values() for name in study.registry.list_names())


def test_inspect_prints_text_or_json(run_command, write_file):
    path = write_file("t.csv", "a,0,0,0\na,9,5,0\na,9,5,0\n")
    assert "1 duplicate" in run_command("inspect", path, "--columns", "vehicle,time,x,y")[1]
    assert (
        json.loads(run_command("inspect", path, "--columns", "vehicle,time,x,y", "--json")[1])["rows_kept"]
        == 2
    )


def test_missing_file_and_unknown_option_exit_with_status_2(run_command, tmp_path):
    assert run_command("inspect", tmp_path / "none.csv")[0] == run_command("run", "x.toml", "--fast")[0] == 2


def test_demo_compares_all_three_studies(run_command, tmp_path):
    status, output, _ = run_command("demo", "--out", tmp_path, "--jobs", 1)
    assert status == 0
    assert all(word in output for word in ("spray-and-wait", "popularity", "pacer", "report.html"))
    assert (tmp_path / "report.html").stat().st_size > 10_000


def test_export_rejects_a_step_below_one_millisecond(run_command, tmp_path):
    status, _, errors = run_command(
        "export", "t.csv", "--format", "one", "--step", "0 s", "--out", tmp_path / "out"
    )
    assert (status, '`step` is "0 s"' in errors) == (2, True)
