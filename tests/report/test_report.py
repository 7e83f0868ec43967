"""The HTML report in a headless browser, and its figure and table files."""

import shutil
import tomllib
from pathlib import Path

import pytest
from worlds import SMALL_CITY

import wayside

LABELS = ["<script>alert(1)</script>", "=1+1", r"a_b & 100% \input{x}"]
ROUTERS = ["epidemic", "direct", "prophet"]


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    algorithms = [{"name": name, "label": label} for name, label in zip(ROUTERS, LABELS, strict=True)]
    tables = {"name": "</title><img src=x>", "seeds": 2, "sweep": {"routing.ttl": ["5 min", "40 min"]}}
    out = tmp_path_factory.mktemp("report")
    wayside.run(
        SMALL_CITY | tables | {"routing": {"algorithms": [*algorithms, "bound"], "spray_curve": [4]}},
        out,
        jobs=1,
    )
    return out


@pytest.fixture(scope="module")
def browser_page(output_directory):
    """Yield the loaded page, and a list of its console messages, errors, dialogs and non-data requests."""
    sync_api = pytest.importorskip("playwright.sync_api")
    executable_path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if executable_path is None:
        pytest.skip("Chromium is not installed")
    events = []
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable_path, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page = browser.new_page(offline=True)
        for event_name in ("console", "pageerror", "dialog"):
            page.on(event_name, lambda event: events.append(event))
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        page.goto((output_directory / "report.html").as_uri())
        yield page, events
        browser.close()


def test_page_makes_no_external_requests_and_escapes_labels(browser_page, output_directory):
    page, events = browser_page
    assert page.locator("#routing table").first.locator("tbody th").all_inner_texts()[:3] == LABELS
    assert page.title().startswith("</title><img src=x>")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert events == [(output_directory / "report.html").as_uri()]


def test_time_slider_updates_clock_and_replay_canvas(browser_page):
    page, events = browser_page
    snapshots = []
    for frame in ("10", "700"):
        page.locator("#time").fill(frame)
        snapshots.append((page.locator("#clock").inner_text(), page.evaluate("moving.toDataURL()")))
    assert (snapshots[0][0][:8], snapshots[1][0][:8]) == ("06:00:50", "06:58:20")
    assert snapshots[0][1] != snapshots[1][1]
    assert len(events) == 1


def test_table_sorts_ascending_then_descending(browser_page):
    table = browser_page[0].locator("#routing table").first
    for descending in (False, True):
        table.get_by_role("button", name="Delivered").click()
        values = [float(text.split()[0]) for text in table.locator("tbody td:nth-child(3)").all_inner_texts()]
        assert values == sorted(values, reverse=descending)


def test_embedded_scenario_reproduces_results(browser_page, output_directory):
    rerun_results = wayside.run(tomllib.loads(browser_page[0].locator("#scenario").inner_text()), jobs=1)
    assert (
        rerun_results["routing"].drop("cpu_s").equals(wayside.load(output_directory)["routing"].drop("cpu_s"))
    )


def test_figures_and_latex_tables_are_written_as_files(output_directory):
    figures = {file.name for file in (output_directory / "report-figures").iterdir()}
    assert {"routing-sweep-routing-ttl.pdf", "routing-sweep-routing-ttl.svg", "map.pdf"} <= figures
    assert (
        r"a\_b \& 100\% \textbackslash{}input\{x\} & 5 min &"
        in (output_directory / "report-tables/routing.tex").read_text()
    )


def test_notebook_html_contains_verdicts_and_escaped_labels(output_directory):
    results = wayside.load(output_directory)
    assert "&lt;script&gt;" in results._repr_html_()
    assert "At ttl = 5 min" in results._repr_html_()
    assert "routing-delivered-by-algorithm" in results.figures("routing")


def test_tracks_can_be_excluded_from_page_or_from_all_results(output_directory, tmp_path, run_command):
    shutil.copytree(output_directory, tmp_path / "copy")
    assert run_command("report", tmp_path / "copy", "--no-tracks")[0] == 0
    assert 'id="replay"' not in (tmp_path / "copy/report.html").read_text()
    assert "<image" not in (tmp_path / "copy/report-figures/map.svg").read_text()
    trackless_results = wayside.run(
        SMALL_CITY | {"routing": {"algorithms": ["direct"]}, "report": {"tracks": False}}
    )
    assert not {"world_tracks", "world_replay"} & set(trackless_results.tables)


def test_results_of_format_1_can_be_redrawn(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1", tmp_path / "old")
    wayside.redraw(tmp_path / "old")
    assert "has no rival here" in (tmp_path / "old/report.html").read_text()
