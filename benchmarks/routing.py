"""Time eight routers on the Helsinki trace against The ONE, compiled in the directory `the_one`."""

import argparse
import gzip
import os
import shutil
import sys
import tempfile
from pathlib import Path

from measure import get_shared_path, report_target, time_command

import wayside
from wayside.routing import Router

MIN_SPEEDUPS = {
    "epidemic": 200,
    "spray-and-wait-binary": 200,
    "spray-and-wait-source": 200,
    "prophet": 200,
    "maxprop": 50,
}


class InterpretedEpidemic(Router):
    """Epidemic with meet, offer and transfer hooks, interpreted as Numba cannot compile its dictionary."""

    def setup(self):
        self.events = {"meet": 0, "offer": 0, "transfer": 0}

    def on_meet(self, node, peer):
        self.events["meet"] += 1

    def should_send(self, node, peer, message):
        self.events["offer"] += 1
        return True

    def on_transfer(self, node, peer, message):
        self.events["transfer"] += 1


def time_the_one(the_one_directory, case_directory, directory):
    """Return The ONE's timing for each router, in one JVM each, in the order of the case's scenario."""
    (directory / "contacts.txt").write_bytes(
        gzip.decompress((case_directory / "contacts.txt.gz").read_bytes())
    )
    for name in ("messages.txt", "settings.txt"):
        shutil.copy(case_directory / name, directory)
    java_command = [
        "java",
        "-cp",
        os.pathsep.join([f"{the_one_directory}/target", f"{the_one_directory}/lib/*"]),
        "core.DTNSim",
        "-b",
    ]
    timings = [
        time_command([*java_command, f"{run}:{run}", "settings.txt"], cwd=directory) for run in range(1, 9)
    ]
    assert len(list(directory.glob("reports/*"))) == len(timings), "The ONE did not finish every run"
    return timings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("the_one", type=Path)
    the_one_directory, case_directory = (
        parser.parse_args().the_one.resolve(),
        get_shared_path("parity/helsinki_default"),
    )
    scenario = case_directory / "scenario.toml"
    runs = wayside.run(scenario, jobs=1)["routing"]
    wayside_seconds = dict(
        runs.group_by("algorithm", maintain_order=True).median()["algorithm", "cpu_s"].rows()
    )
    interpreted_results = wayside.run(scenario, changes={"routing.algorithms": [InterpretedEpidemic]}, jobs=1)
    assert any("plain Python" in note for note in interpreted_results.manifest["notes"])
    with tempfile.TemporaryDirectory() as directory:
        the_one_timings = dict(
            zip(
                wayside_seconds, time_the_one(the_one_directory, case_directory, Path(directory)), strict=True
            )
        )
        command = [sys.executable, "-m", "wayside", "run", scenario, "--set", "seeds=1", "--no-report"]
        command_timing = sorted(
            (time_command([*command, "--fresh", "--out", f"{directory}/out"]) for _ in range(3)),
            key=lambda timing: timing.cpu,
        )[1]
    for name, seconds in wayside_seconds.items():
        print(f"{name}: {seconds * 1e3:.0f} ms; The ONE {the_one_timings[name].cpu:.1f} s")
        report_target(name, the_one_timings[name].cpu / seconds, "×", at_least=MIN_SPEEDUPS.get(name, 2))
    for clock in ("cpu", "wall"):
        the_one_total = sum(getattr(timing, clock) for timing in the_one_timings.values())
        print(
            f"Whole command, {clock} time: {getattr(command_timing, clock):.2f} s; "
            f"The ONE {the_one_total:.0f} s"
        )
        report_target("whole command", the_one_total / getattr(command_timing, clock), "×", at_least=25)
    seconds = interpreted_results["routing"]["cpu_s"].median()
    report_target(
        f"plain-Python Epidemic ({seconds:.2f} s)", the_one_timings["epidemic"].cpu / seconds, "×", at_least=1
    )


if __name__ == "__main__":
    main()
