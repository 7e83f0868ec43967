"""Time the demo with a cold and a warm cache, and time `--help`."""

import os
import sys
import tempfile

from measure import report_target, time_command


def main():
    base_command = [sys.executable, "-m", "wayside"]
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"WAYSIDE_CACHE": f"{directory}/cache"}
        demo_command = [*base_command, "demo", "--out"]
        cold_seconds, warm_seconds = (
            time_command([*demo_command, f"{directory}/{output_name}"], env=environment).wall
            for output_name in "ab"
        )
    print(f"Demo again: {warm_seconds:.1f} s. Help: {time_command([*base_command, '--help']).wall:.2f} s.")
    report_target("demo, first compile included", cold_seconds, " s", at_most=60)


if __name__ == "__main__":
    main()
