"""Every command reports dropped rows, rejects an input that loses most rows, and leaves no partial file."""

import subprocess
import sys
from pathlib import Path

import pytest

import wayside
from wayside import InputError

COMMANDS = {
    "run": ["run", "scenario.toml", "--no-report"],
    "plan": ["plan", "fleet.csv", "--sites", "1"],
    "init": ["init", "fleet.csv"],
    "contacts": ["contacts", "fleet.csv"],
    "export": ["export", "fleet.csv", "--format", "ns2"],
}


@pytest.fixture
def write_trace(write_file, tmp_path, monkeypatch):
    def write_trace(zero_count=0):
        """Write 400 fixes of 4 vehicles over 990 s, the last `zero_count` of them at longitude 0."""
        rows = [
            f"v{index % 4},{index // 4 * 10},{(index < 400 - zero_count) * (13 + index * 1e-4)},52.5"
            for index in range(400)
        ]
        return write_file("fleet.csv", "\n".join(["vehicle,time,lon,lat", *rows]))

    monkeypatch.chdir(tmp_path)
    write_file("scenario.toml", 'mobility.path = "fleet.csv"\nrouting.algorithms = ["direct"]')
    return write_trace


@pytest.mark.parametrize("name", COMMANDS)
def test_command_reports_dropped_fixes_and_fails_if_most_are_dropped(write_trace, run_command, name):
    write_trace(160)
    status, output, _ = run_command(*COMMANDS[name], "--out", "first")
    assert status == 0
    assert output.count("Dropped 160 of the 400 rows of fleet.csv: 160 zero.") == 1
    write_trace(240)
    status, _, errors = run_command(*COMMANDS[name], "--out", "second")
    assert (status, Path("second").exists()) == (2, False)
    assert "240 of its 400 rows would be dropped (240 zero)" in errors


def test_isolated_and_out_of_window_fixes_are_counted(write_file):
    rows = [f"a,{time},{time},0" for time in range(10)] + [f"b,{time},0,0" for time in (0, 5000, 10000)]
    path = write_file("fleet.csv", "\n".join(["vehicle,time,x,y", *rows, "c,0,0,0", "c,9,0,0"]))
    routing = {"algorithms": ["direct"], "messages": {"every": "1 s"}}
    results = wayside.run({"mobility": {"path": path, "end": "7 s"}, "routing": routing})
    dropped = results.manifest["rows"][str(path)]["dropped"]
    assert (dropped["isolated"], dropped["outside the window"]) == (3, 3)


@pytest.mark.parametrize(("study", "key"), [("caching", "requests"), ("routing", "messages")])
def test_log_mostly_outside_trace_span_is_rejected_unless_window_is_set(
    write_trace, write_file, caplog, study, key
):
    header = "time,vehicle,item" if study == "caching" else "time,source,destination"
    log = write_file("log.csv", "\n".join([header, *(f"{index * 16.6},v0,v1" for index in range(750))]))
    scenario = {"mobility": {"path": write_trace()}, "sites": {"count": 1}, study: {key: {"path": log}}}
    with pytest.raises(InputError, match=r"690 of its 750 rows would be dropped \(690 outside the span"):
        wayside.run(scenario)
    wayside.run(scenario, changes={"mobility.end": "990 s"}, jobs=1)
    assert caplog.messages == ["Dropped 690 of the 750 rows of log.csv: 690 outside the window."]


def test_loss_at_a_later_sweep_point_is_reported_even_from_stored_runs(write_trace, caplog):
    paths = [write_trace().rename("clean.csv").absolute(), write_trace(160)]
    for _ in range(2):
        wayside.run("scenario.toml", "out", changes={"sweep.mobility.path": paths}, jobs=1, report=False)
    assert caplog.messages == ["Dropped 160 of the 400 rows of fleet.csv: 160 zero."] * 2


def test_killed_export_leaves_no_partial_output_file(write_trace):
    script = (
        "import os, wayside.api.files as files\n"
        "files.TRACK_WRITERS['ns2'] = lambda _, file, __: (file.write(b'half'), file.flush(), os._exit(9))\n"
        "files.write_tracks('fleet.csv', 'out.tcl', format='ns2')"
    )
    write_trace()
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert not Path("out.tcl").exists()
    assert wayside.write_tracks("fleet.csv", "out.tcl", format="ns2") == 4


def test_partially_renamed_results_fail_to_load(write_trace, monkeypatch):
    def rename_until_tables(path, target):
        if path.name == "tables":
            raise KeyboardInterrupt
        return original_rename(path, target)

    original_rename = Path.rename
    write_trace()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename_until_tables)
        with pytest.raises(KeyboardInterrupt):
            wayside.run("scenario.toml", "out", report=False)
    with pytest.raises(InputError, match="did not finish"):
        wayside.load("out")
    wayside.run("scenario.toml", "out", report=False)
    assert list(wayside.load("out")) == ["routing"]


def test_data_file_whose_name_starts_like_a_licence_is_read(write_file):
    write_file("fleet/LICENSE.txt", "Free to use.")
    for name in ("cars", "licensed_taxis"):
        path = write_file(f"fleet/{name}.csv", f"vehicle,time,x,y\n{name},0,0,0\n{name},9,9,0\n")
    assert wayside.inspect(path.parent)["vehicles"] == 2
