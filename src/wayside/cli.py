"""The command-line interface. Each command imports its dependencies lazily, so that help starts quickly."""

import json
import logging
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, CycloptsError, Parameter
from rich.console import Console

from wayside.core.errors import InputError

if TYPE_CHECKING:
    from wayside.report.results import Results

app = App(
    name="wayside",
    help="A workbench for vehicular edge networks: routing, caching and federated learning on real traces.",
    version=lambda: version("wayside"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)


@Parameter(name="*", group="Reading a file")
@dataclass(frozen=True)
class ReadOptions:
    """Options for parsing and cleaning an input file, shared by several commands."""

    layout: str | None = None
    """The name of a known layout without a header; see `wayside list`."""
    columns: str | None = None
    """The columns in order (vehicle,time,lon,lat), or roles with headers (vehicle=bus,time=ts)."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """How to read a date such as 01/02/2024."""
    timezone: str | None = None
    """The local time zone, such as America/Chicago."""
    max_speed: str | None = None
    """A fix that implies a higher speed is dropped as a jump. By default "200 km/h"."""
    max_distance: str | None = None
    """A fix farther than this from the fleet's centre is dropped as an outlier. By default "100 km"."""
    date: str | None = None
    """The day of a GTFS feed, such as 2024-03-15. By default the busiest day."""


_DEFAULT_READ_OPTIONS = ReadOptions()
Assignments = Annotated[list[str] | None, Parameter(name="--set", json_list=False)]


@app.command(sort_key=1)
def demo(*, out: Path = Path("wayside-demo"), jobs: int | None = None) -> None:
    """Run all three studies on the built-in city. Needs no data and no network.

    Args:
        out: The directory for the report and the tables.
        jobs: The number of processes.
    """
    from wayside.templates import DEMO_SCENARIO_PATH

    run(DEMO_SCENARIO_PATH, out=out, jobs=jobs)


@app.command(sort_key=2)
def run(
    scenario: Path,
    /,
    *,
    out: Path = Path("results"),
    assignments: Assignments = None,
    jobs: int | None = None,
    cluster: str | None = None,
    dry_run: bool = False,
    fresh: bool = False,
    no_report: bool = False,
    no_tracks: bool = False,
) -> None:
    """Run a scenario and compare its algorithms. Runs stored in the output directory are reused.

    Args:
        scenario: A TOML file.
        out: The directory for the report and the tables. Existing results move to `earlier` inside it.
        assignments: KEY=VALUE, with a dotted key and a TOML value. May be repeated.
        jobs: The number of processes. By default one per seed and sweep point, up to the number of cores.
        cluster: The address of a Dask scheduler that you trust, or its scheduler file.
        dry_run: Check the settings and count the runs.
        fresh: Execute every run, even if its result is stored.
        no_report: Write the tables only.
        no_tracks: Keep the vehicles' tracks out of the results.
    """
    from wayside.api import runs
    from wayside.experiment.scenario.settings import parse_changes

    changes = parse_changes(assignments or []) | ({"report.tracks": False} if no_tracks else {})
    if dry_run:
        run_count = runs.count_runs(scenario, None if fresh else out, changes=changes)
        print(f"{run_count.rows:,} runs at {run_count.points:,} point{'s' * (run_count.points > 1)}.")
        print(
            f"With reference curves, and without repeats: {run_count.runs - run_count.missing:,} stored, "
            f"{run_count.missing:,} to do."
        )
        return
    with _handle_run_failures():
        results = runs.run(
            scenario, out, changes=changes, jobs=jobs, cluster=cluster, fresh=fresh, report=not no_report
        )
    _print_results(results)
    print(f"Results: {out.absolute()}" if no_report else f"Report: {out.absolute() / 'report.html'}")


def _print_results(results: "Results") -> None:
    from wayside.report.terminal import print_results

    print_results(results, _create_console())


@contextmanager
def _handle_run_failures() -> Iterator[None]:
    """On failed runs, print the partial results and the errors; exit with 2 for an `InputError`, else 1."""
    try:
        yield
    except (Exception, SystemExit) as error:
        results = getattr(error, "results", None)
        if results is None or (isinstance(error, InputError) and not results):
            raise
        from wayside.report.terminal import describe_failures

        if results:
            _print_results(results)
        print(describe_failures(results), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


@app.command(sort_key=2)
def plan(
    source: Path,
    /,
    *,
    sites: int | None = None,
    out: Path = Path("plan"),
    assignments: Assignments = None,
    jobs: int | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
) -> None:
    """Choose sites for roadside units, and report their coverage and their effect on the studies.

    Args:
        source: A scenario, or a trace or GTFS feed.
        sites: The number of new sites. By default the scenario's, or 20.
        out: The directory for the sites and the report. An existing plan moves to `earlier` inside it.
        assignments: KEY=VALUE, such as plan.objective=wait or "radio.site_range=300 m". May be repeated.
        jobs: The number of processes that run the scenario's studies.
    """
    from wayside.experiment.scenario.settings import parse_changes
    from wayside.planning.plan import plan
    from wayside.planning.summary import build_layouts_table
    from wayside.report.terminal import print_table

    site_plan = plan(
        source, out, sites=sites, changes=parse_changes(assignments or []), jobs=jobs, **vars(reading)
    )
    print_table(build_layouts_table(site_plan.tables, site_plan.facts), _create_console())
    print(
        *site_plan.verdicts(),
        f"Sites: {out.absolute() / 'sites.geojson'}",
        f"Report: {out.absolute() / 'report.html'}",
        sep="\n",
    )


@app.command(sort_key=2)
def reproduce(
    paper: Literal["cafr", "vehicle-selection", "dien-deepfm", "bayes-routing"],
    /,
    *,
    data: Path | None = None,
    quick: bool = False,
    out: Path | None = None,
    assignments: Assignments = None,
    jobs: int | None = None,
) -> None:
    """Run a paper's comparisons, and report which of its claims hold.

    Args:
        paper: The paper to reproduce.
        data: The path of the paper's data set. By default it is downloaded from its publisher.
        quick: Use a smaller configuration that takes a few minutes.
        out: The directory for the report and claims.csv. By default the paper's name.
        assignments: KEY=VALUE, such as seeds=10. May be repeated.
        jobs: The number of processes.
    """
    from wayside.experiment.scenario.settings import parse_changes
    from wayside.papers.reproduction import build_claims_table, reproduce
    from wayside.report.terminal import print_table

    out = out or Path(paper)
    reproduction = reproduce(
        paper, out, data=data, quick=quick, changes=parse_changes(assignments or []), jobs=jobs
    )
    print_table(build_claims_table(reproduction.claims), _create_console())
    print(
        *(f"Note: {note}" for note in reproduction.notes),
        f"Report: {out.absolute() / 'report.html'}",
        sep="\n",
    )


@app.command(sort_key=2)
def report(folder: Path, /, *, no_tracks: bool = False) -> None:
    """Regenerate the report from stored results, without executing any run.

    Args:
        folder: An output directory of `wayside run`. Its previous report moves to `earlier`.
        no_tracks: Leave the vehicles' movement out of the page, and delete the stored tracks.
    """
    from wayside.api.runs import redraw

    redraw(folder, tracks=not no_tracks)
    print(f"Report: {folder.absolute() / 'report.html'}")


@app.command(sort_key=3)
def inspect(
    path: Path,
    /,
    *,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
    map: Path | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Summarize the contents of a data file, and report which rows would be dropped.

    Args:
        path: A file, a directory, an archive, or a quoted glob pattern.
        map: Also draw a map, into this new PNG, SVG or PDF file.
        as_json: Print the summary as JSON.
    """
    from wayside.io.inspection import inspect_source
    from wayside.io.settings import create_trace_source
    from wayside.report.inspection import print_inspection

    source = create_trace_source(path, **vars(reading))
    inspection = inspect_source(source)
    if map:
        from wayside.api.files import write_map

        write_map(inspection, source, map)
    if as_json:
        print(json.dumps(inspection.summary, indent=2))
    else:
        print_inspection(
            inspection.summary | ({"map": str(map.absolute())} if map else {}), _create_console()
        )


@app.command(sort_key=3)
def init(
    path: Path | None = None,
    /,
    *,
    out: Path = Path("scenario.toml"),
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
) -> None:
    """Write a commented scenario that runs without edits.

    Args:
        path: A data file, or a settings file of The ONE. Without one, the scenario uses the built-in city.
        out: The file to write. It must not exist yet.
    """
    from wayside.api import files

    if unconverted_settings := files.init(path, out, **vars(reading)):
        print("Not carried over:", *unconverted_settings, sep="\n- ")
    print(
        *(line[2:] for line in out.read_text("utf-8").splitlines() if line.startswith("# The file has")),
        sep="\n",
        end="\n" * bool(path),
    )
    print(f"Wrote {out.absolute()}\nRun it with: wayside run {shlex.quote(str(out))}")


@app.command(sort_key=4)
def contacts(
    source: Path,
    /,
    *,
    out: Path = Path("contacts.txt"),
    range: str | None = None,
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
) -> None:
    """Convert a trace, or a scenario's world, to The ONE's CONN events.

    Args:
        source: A trace, or a TOML scenario.
        out: The file to write. It must not exist yet.
        range: The radio range between two vehicles. By default the scenario's, or "200 m".
    """
    from wayside.api.files import write_contacts

    print(f"{write_contacts(source, out, range=range, **vars(reading)):,} contacts: {out.absolute()}")


@app.command(sort_key=4)
def export(
    source: Path,
    /,
    *,
    format: Literal["ns2", "one"],
    out: Path | None = None,
    step: str = "10 s",
    reading: ReadOptions = _DEFAULT_READ_OPTIONS,
) -> None:
    """Write the tracks of a trace, or of a scenario's world, for ns-2, ns-3 or The ONE.

    Args:
        source: A trace, or a TOML scenario.
        format: ns-2 mobility, or The ONE's external movement.
        out: The file to write, which must not exist yet. By default mobility.tcl or movement.txt.
        step: The sampling interval for The ONE's format.
    """
    from wayside.api.files import write_tracks

    out = out or Path("mobility.tcl" if format == "ns2" else "movement.txt")
    print(f"{write_tracks(source, out, format=format, step=step, **vars(reading)):,} nodes: {out.absolute()}")


@app.command(name="list", sort_key=5)
def list_names() -> None:
    """List the algorithms, generators and layouts that a scenario can name."""
    from wayside.report.listing import print_catalogue

    print_catalogue(_create_console())


def _create_console() -> Console:
    # Output to a file or a pipe uses a fixed width, independent of the terminal's.
    return Console(highlight=False, width=None if sys.stdout.isatty() else 160)


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments`, by default `sys.argv`. Usage and input errors exit with status 2."""
    logger, handler = logging.getLogger("wayside"), logging.StreamHandler(sys.stdout)
    logger.addHandler(handler)
    try:
        app(arguments, exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    except InputError as error:
        print(f"wayside: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        logger.removeHandler(handler)
