"""Wayside: a workbench for vehicular edge networks.

The public names are imported lazily, on first access, so that `wayside --help` starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from wayside.core.errors import InputError

if TYPE_CHECKING:
    from wayside.api.files import init, write_contacts, write_tracks
    from wayside.api.runs import count_runs, load, redraw, run
    from wayside.experiment.scenario.settings import Scenario, load_scenario
    from wayside.io.inspection import inspect
    from wayside.papers.reproduction import reproduce
    from wayside.planning.plan import plan
    from wayside.report.results import Results

__all__ = [
    "InputError",
    "Results",
    "Scenario",
    "count_runs",
    "init",
    "inspect",
    "load",
    "load_scenario",
    "plan",
    "redraw",
    "reproduce",
    "run",
    "write_contacts",
    "write_tracks",
]

_MODULE_BY_NAME = {
    "run": "api.runs",
    "load": "api.runs",
    "reproduce": "papers.reproduction",
    "plan": "planning.plan",
    "count_runs": "api.runs",
    "redraw": "api.runs",
    "init": "api.files",
    "write_contacts": "api.files",
    "write_tracks": "api.files",
    "Results": "report.results",
    "Scenario": "experiment.scenario.settings",
    "load_scenario": "experiment.scenario.settings",
    "inspect": "io.inspection",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'wayside' has no attribute '{name}'")
        return getattr(import_module(f"wayside.{_MODULE_BY_NAME[name]}"), name)
