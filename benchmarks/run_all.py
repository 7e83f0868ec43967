"""Run the benchmarks named on the command line, or by default every comparison with a peer.

A benchmark whose peer is not installed is reported as skipped.
"""

import os
import platform
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import psutil

# The Python packages each benchmark requires. An upper-case name is an environment variable for a directory.
PEERS = {
    "contacts": [],
    "readers": ["pandas", "sumolib"],
    "routing": ["WAYSIDE_THE_ONE"],
    "bayes": ["pyagrum"],
    "learning": ["pfl"],
    "replay": ["libcachesim"],
    "predictors": ["deepctr_torch"],
    "cafr": ["WAYSIDE_CAFR_CODE"],
}
WITHOUT_PEERS = ["city", "demo", "routing_scale", "rendezvous", "selection", "caching", "next_item"]
WITHOUT_PEERS += ["sweeps", "planning", "survey"]


def describe_hardware():
    cpuinfo_path = Path("/proc/cpuinfo")
    cpu_names = (
        [
            line.partition(":")[2].strip()
            for line in cpuinfo_path.read_text().splitlines()
            if "model name" in line
        ]
        if cpuinfo_path.exists()
        else []
    )
    memory_gb = psutil.virtual_memory().total / 1e9
    return (
        f"{next(iter(cpu_names), platform.processor())}, {os.cpu_count()} cores, {memory_gb:.0f} GB; "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def main(names):
    if unknown := set(names) - {*PEERS, *WITHOUT_PEERS}:
        sys.exit(
            f"There is no benchmark {', '.join(unknown)}. Choose from: {', '.join([*PEERS, *WITHOUT_PEERS])}"
        )
    print(describe_hardware(), flush=True)
    failed = []
    for name in names or PEERS:
        peers = PEERS.get(name, [])
        if missing_peers := [
            peer for peer in peers if not (os.environ.get(peer) if peer.isupper() else find_spec(peer))
        ]:
            print(f"\n{name}: skipped, missing {' and '.join(missing_peers)}", flush=True)
            continue
        print(f"\n{name}", flush=True)
        peer_directories = [os.environ[peer] for peer in peers if peer.isupper()]
        if subprocess.run(
            [sys.executable, Path(__file__).with_name(f"{name}.py"), *peer_directories], check=False
        ).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
