"""Progress and results in the terminal."""

import time
from collections import defaultdict

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table as RichTable
from rich.text import Text

from wayside.experiment.analysis.results import StoredResults
from wayside.experiment.execution.runner import ProgressObserver
from wayside.experiment.scenario.studies import STUDIES
from wayside.report.tables import ReportTable, build_means_table
from wayside.report.verdicts import describe_study_verdicts
from wayside.units import describe_duration

_LOG_INTERVAL_SECONDS = 60.0
_MAX_ROWS = 60
_MAX_TRACEBACKS = 5


class ProgressBar(ProgressObserver):
    """A progress bar on standard error if that is interactive; otherwise at most one line per minute."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        columns = (
            TextColumn("{task.description}"),
            BarColumn(),
            TextColumn("{task.fields[count]}"),
            TimeElapsedColumn(),
        )
        disable = not self._console.is_interactive
        self.display = Progress(
            *columns, console=self._console, transient=True, refresh_per_second=4, disable=disable
        )
        self._task = self.display.add_task("Starting", total=None, count="")
        self._start_time = self._last_log_time = time.monotonic()

    def start_stage(self, description: str) -> None:
        """Show `description` beside the bar."""
        self.display.update(self._task, description=description)

    def update_run_count(self, done: int, total: int) -> None:
        """Show the number of completed runs, and the remaining time extrapolated from it."""
        now, status_text = time.monotonic(), f"{done:,}/{total:,} runs"
        if done == 0:
            self._start_time = now
        elif done < total:
            status_text += (
                f", about {describe_duration(round((now - self._start_time) * (total - done) / done))} left"
            )
        self.display.update(self._task, completed=done, total=total, count=status_text)
        if self.display.disable and now - self._last_log_time > _LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            self._console.print(status_text, highlight=False)


def print_table(table: ReportTable, console: Console, title: str = "") -> None:
    """Print at most `_MAX_ROWS` rows of `table`. A `title` replaces the first column's header."""
    rich_table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    max_label_width = max((len(row[0].text) for row in table.rows), default=0)
    rich_table.add_column(
        Text(title or table.headers[0]), overflow="fold", min_width=min(22, max_label_width)
    )
    for column_index, header in enumerate(table.headers[1:], 1):
        rich_table.add_column(
            Text(header),
            justify="left" if column_index < table.label_column_count else "right",
            overflow="fold",
        )
    for row in table.rows[:_MAX_ROWS]:
        rich_table.add_row(*(Text.assemble(cell.text, (f" {cell.margin}".rstrip(), "dim")) for cell in row))
    if len(table.rows) > _MAX_ROWS:
        rich_table.add_row(f"and {len(table.rows) - _MAX_ROWS:,} more")
    console.print(rich_table)


def print_results(results: StoredResults, console: Console) -> None:
    """Print each study's table of means and verdicts, followed by the captions and notes."""
    captions: dict[str, None] = {}
    for study in results:
        print_table(table := build_means_table(results, study), console, STUDIES[study].title)
        captions[table.caption] = None
        console.print(Text("\n".join(describe_study_verdicts(results, study))), soft_wrap=True)
    for line in ("", *captions, *(f"Note: {note}" for note in results.manifest["notes"])):
        console.print(Text(line), soft_wrap=True)


def describe_failures(results: StoredResults) -> str:
    """Describe up to `_MAX_TRACEBACKS` distinct errors, each with the first run that raised it."""
    runs_by_error: dict[str, list[str]] = defaultdict(list)
    for run in results.manifest["failures"]:
        runs_by_error[run["error"]].append(
            f'{run["study"]} "{run["algorithm"]}", seed {run["seed"]}, {run["point"]}'.rstrip(", ")
        )
    parts = [
        f"Failed: {runs[0]}{f' (and {len(runs) - 1:,} more)' * (len(runs) > 1)}\n{error.rstrip()}"
        for error, runs in list(runs_by_error.items())[:_MAX_TRACEBACKS]
    ]
    failure_count = len(results.manifest["failures"])
    return "\n\n".join(
        [
            *parts,
            f"{failure_count:,} runs failed; manifest.json lists them. The same command tries those again.",
        ]
    )
