"""Sweeps give the same rows however they are run, and lose no finished run."""

import errno
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import wayside
from wayside import InputError
from wayside.world import builder

SCENARIO = """
seeds = 2
mobility = { generator = "city", vehicles = 20, end = "1 h" }
radio.rate = "6 Mbit/s"

[routing]
algorithms = ["epidemic", { name = "spray-and-wait", copies = 2 }]
spray_curve = []

[sweep]
routing.ttl = ["10 min", "30 min"]
"radio.range" = ["100 m", "300 m"]
"""
PLUGIN_SOURCE = """
import os, time
from pathlib import Path

from helper import SHARE
from wayside.routing import Router

class Mine(Router):
    fault: str = ""

    def setup(self):
        self.share = SHARE

    def import_dependencies(self):
        if self.fault == "raise":
            raise ZeroDivisionError("mine")
        if self.fault == "die" or (self.fault.endswith(".once") and not Path(self.fault).exists()):
            Path(self.fault if "." in self.fault else os.devnull).touch()
            os._exit(1)
        time.sleep(0.1 * (self.fault == "slow"))

    def should_send(self, node, peer, message):
        return self.random() < self.share
"""
RUN_COMMAND = [sys.executable, "-m", "wayside", "run"]


@pytest.fixture
def scenario(write_file):
    write_file("mine.py", PLUGIN_SOURCE)
    write_file("helper.py", "SHARE = 0.01")
    return write_file("sweep.toml", SCENARIO)


def create_plugin_changes(*faults):
    plugin_entries = [
        {"name": "mine.py:Mine", "fault": fault, "label": fault[-5:] or "Mine"} for fault in faults
    ]
    return {"routing.algorithms": ["epidemic", *plugin_entries]}


def get_result_rows(results):
    return results["routing"].drop("cpu_s").rows(), results.tables["routing_messages"].rows()


def test_sweep_point_equals_scenario_with_its_values(scenario):
    sweep_results = wayside.run(scenario, jobs=1)
    assert sweep_results["routing"].columns[:4] == ["algorithm", "seed", "routing.ttl", "radio.range"]
    assert sweep_results["routing"].height == 16
    point = {"routing.ttl": "30 min", "radio.range": "100 m"}
    point_results = wayside.run(scenario, changes=point, jobs=1)
    for name, table in (
        ("routing", sweep_results["routing"]),
        ("routing_messages", sweep_results.tables["routing_messages"]),
    ):
        expected = (dict(point_results) | dict(point_results.tables))[name].drop("cpu_s", strict=False)
        assert table.filter(**point).drop(*point, "cpu_s", strict=False).equals(expected)


def test_worlds_and_runs_unaffected_by_swept_key_are_computed_once(scenario, monkeypatch):
    generated_seeds, generate_tracks = [], builder.generate_city_tracks
    monkeypatch.setattr(
        builder,
        "generate_city_tracks",
        lambda *arguments: generated_seeds.append(arguments[1]) or generate_tracks(*arguments),
    )
    sweep = {
        "routing.algorithms.spray-and-wait.copies": [2, 4, 8],
        "routing.ttl, routing.buffer": [["5 min", "1 MB"], ["1 h", "9 MB"]],
    }
    results = wayside.run(scenario, changes={"sweep": sweep}, jobs=1)
    assert (results["routing"].height, results.manifest["runs_done_now"], generated_seeds) == (24, 16, [0, 1])
    assert results["routing"].filter(algorithm="spray-and-wait")["relayed"].n_unique() > 6


def test_only_missing_or_changed_runs_are_executed(scenario, write_file, tmp_path):
    def count_executed_runs(**extra_changes):
        return wayside.run(
            scenario,
            tmp_path / "out",
            changes=create_plugin_changes("") | extra_changes,
            jobs=1,
            report=False,
        ).manifest["runs_done_now"]

    assert (count_executed_runs(), count_executed_runs(name="Renamed"), count_executed_runs(seeds=3)) == (
        16,
        0,
        8,
    )
    assert count_executed_runs(**{"sweep.routing.ttl": ["600 s", "20 min"]}) == 8
    relayed_before = wayside.run(
        scenario, tmp_path / "out", changes=create_plugin_changes(""), jobs=1, report=False
    )["routing"]["relayed"].sum()
    write_file("helper.py", "SHARE = 0.99")
    assert count_executed_runs() == 8
    assert wayside.load(tmp_path / "out")["routing"]["relayed"].sum() > relayed_before
    for file in (tmp_path / "out/.runs").iterdir():
        file.write_bytes(file.read_bytes()[:-30])
    assert count_executed_runs() == 16


def test_changed_input_invalidates_stored_runs(write_file, tmp_path):
    def count_delivered(distance):
        path = write_file(
            "t.csv", f"vehicle,time,x,y\na,0,0,0\na,99,0,0\nb,0,{distance},0\nb,99,{distance},0\n"
        )
        return wayside.run({"mobility": {"path": path}, "routing": {}}, tmp_path / "out", report=False)[
            "routing"
        ]["delivered"][0]

    assert (count_delivered(100), count_delivered(900)) == (3, 0)


def test_dry_run_counts_runs_and_invalid_sweeps_are_rejected(scenario, run_command, tmp_path):
    status, output, _ = run_command("run", scenario, "--dry-run", "--out", tmp_path / "out")
    assert (status, output.splitlines()[0], (tmp_path / "out").exists()) == (0, "16 runs at 4 points.", False)
    for sweep, expected_message in (
        ({"routing.tll": ["1 h"]}, '"ttl"'),
        ({"routing.ttl": ["1 h", "soon"]}, "not a duration"),
        ({"routing.ttl": "1 h"}, "no list"),
        ({"seeds": [1, 2]}, "cannot be swept"),
        ({"routing.algorithms.spray.copies": [1]}, 'no entry "spray"'),
        ({"mobility.vehicles": list(range(2, 302)), "mobility.map_seed": list(range(300))}, "360,000 runs"),
    ):
        with pytest.raises(InputError, match=expected_message):
            wayside.run(scenario, changes={"sweep": sweep})


@pytest.mark.parametrize("jobs", [1, 2])
def test_failing_run_is_reported_and_other_runs_finish(scenario, run_command, tmp_path, jobs):
    algorithms_assignment = 'routing.algorithms=["epidemic", { name = "mine.py:Mine", fault = "raise" }]'
    status, _, errors = run_command(
        "run",
        scenario,
        "--set",
        algorithms_assignment,
        "--jobs",
        jobs,
        "--out",
        tmp_path / "out",
        "--no-report",
    )
    assert status == 1
    assert 'raise ZeroDivisionError("mine")' in errors
    stored = wayside.load(tmp_path / "out")
    assert (stored["routing"].height, len(stored.manifest["failures"])) == (8, 8)


def test_worker_crash_fails_only_the_faulty_run(scenario, tmp_path):
    changes = create_plugin_changes("die") | {"seeds": 1, "sweep": {"routing.ttl": ["10 min"]}}
    with pytest.raises(RuntimeError, match="died") as raised:
        wayside.run(scenario, changes=changes, jobs=2)
    assert raised.value.results["routing"]["algorithm"].to_list() == ["epidemic"]


def test_full_disk_preserves_finished_runs(scenario, tmp_path, monkeypatch):
    written_sizes, write_bytes = [], Path.write_bytes

    def write_until_disk_full(path, data):
        if len(written_sizes) == 5:
            write_bytes(path, data[:10])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        written_sizes.append(write_bytes(path, data))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_disk_full)
        with pytest.raises(InputError, match="No space left"):
            wayside.run(scenario, tmp_path / "out", jobs=1)
    assert [file.suffix for file in (tmp_path / "out/.runs").iterdir()] == [".zip"] * 5
    resumed = wayside.run(scenario, tmp_path / "out", jobs=1, report=False)
    assert (resumed.manifest["runs_done_now"], get_result_rows(resumed)) == (
        11,
        get_result_rows(wayside.run(scenario, jobs=1)),
    )


def test_killed_sweep_is_resumed_by_two_concurrent_commands(scenario, tmp_path):
    algorithms_assignment = (
        'routing.algorithms=["epidemic", { name = "mine.py:Mine", fault = "slow", label = "slow" }]'
    )
    command_line = [
        *RUN_COMMAND,
        scenario,
        "--set",
        algorithms_assignment,
        "--out",
        tmp_path / "out",
        "--no-report",
        "--jobs",
    ]
    with subprocess.Popen([*command_line, "2"]) as killed_process:
        while killed_process.poll() is None and len(list(tmp_path.glob("out/.runs/*.zip"))) < random.Random(
            0
        ).randrange(1, 12):
            time.sleep(0.01)
        killed_process.kill()
    assert wayside.count_runs(
        scenario, tmp_path / "out", changes=create_plugin_changes("slow")
    ).missing in range(1, 16)
    assert [
        process.wait()
        for process in [subprocess.Popen([*command_line, "1"], stdout=subprocess.DEVNULL) for _ in range(2)]
    ] == [0, 0]
    assert get_result_rows(wayside.load(tmp_path / "out")) == get_result_rows(
        wayside.run(scenario, changes=create_plugin_changes("slow"), jobs=1)
    )


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, on loopback."""
    pytest.importorskip("distributed")
    dask_command, network_options = (
        [sys.executable, "-m", "dask"],
        ["--host", "127.0.0.1", "--scheduler-file", tmp_path / "cluster.json"],
    )
    network_options += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command_lines = [
        [*dask_command, "scheduler", "--port", "0", *network_options],
        *[[*dask_command, "worker", "--no-nanny", "--nthreads", "2", *network_options]] * 2,
    ]
    (tmp_path / "elsewhere").mkdir()
    processes = [
        subprocess.Popen(command_line, cwd=tmp_path / "elsewhere", stderr=subprocess.DEVNULL)
        for command_line in command_lines
    ]
    from distributed import Client

    try:
        with Client(scheduler_file=str(tmp_path / "cluster.json"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_matches_local_results_without_shared_files_despite_worker_loss(
    scenario, cluster, tmp_path, monkeypatch
):
    from wayside.experiment.execution import cluster as cluster_module

    changes = create_plugin_changes("", str(tmp_path / "die.once")) | {
        "sites.count": 2,
        "caching": {},
        "learning": {"rounds": 2, "algorithms": ["random"]},
        "warmup": "10 min",
        "seeds": 1,
    }
    execute_tasks = cluster_module.ClusterExecutor.__call__

    def execute_with_plugin_files_renamed(self, tasks):
        tasks = list(tasks)
        (tmp_path / "mine.py").rename(tmp_path / "gone.py")
        (tmp_path / "helper.py").rename(tmp_path / "gone-too.py")
        yield from execute_tasks(self, tasks)
        (tmp_path / "gone.py").rename(tmp_path / "mine.py")
        (tmp_path / "gone-too.py").rename(tmp_path / "helper.py")

    monkeypatch.setattr(cluster_module.ClusterExecutor, "__call__", execute_with_plugin_files_renamed)
    remote = wayside.run(scenario, changes=changes, cluster=cluster.scheduler.address)
    assert len(cluster.nthreads()) == 1
    for jobs in (1, 2):
        local = wayside.run(scenario, changes=changes, jobs=jobs)
        assert all(remote[study].drop("cpu_s").equals(local[study].drop("cpu_s")) for study in local)
        assert (dict(remote.files), get_result_rows(remote)) == (dict(local.files), get_result_rows(local))


def test_manifest_scenario_resolves_swept_paths(write_file, tmp_path):
    for name, distance in (("near", 100), ("far", 900)):
        write_file(
            f"{name}.csv", f"vehicle,time,x,y\na,0,0,0\na,99,0,0\nb,0,{distance},0\nb,99,{distance},0\n"
        )
    path = write_file(
        "s.toml", 'routing.algorithms = ["direct"]\nsweep."mobility.path" = ["near.csv", "far.csv"]'
    )
    results = wayside.run(path, jobs=1)
    assert results["routing"].select("mobility.path", pl.col("delivered")).rows() == [
        ("near.csv", 3),
        ("far.csv", 0),
    ]
    assert wayside.run(results.manifest["scenario"], jobs=1)["routing"]["delivered"].to_list() == [3, 0]
