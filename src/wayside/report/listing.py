"""Every name that a scenario can use, for `wayside list`."""

import json

from rich.console import Console
from rich.table import Table
from rich.text import Text

from wayside.core.registry import AlgorithmRegistry
from wayside.experiment.scenario.studies import STUDIES
from wayside.io.traces.layouts import TRACE_LAYOUTS
from wayside.world.settings import GENERATORS


def print_catalogue(console: Console) -> None:
    """Print each study's algorithms with their default parameters, the generators and the trace layouts."""
    sections = {
        f"{name}.algorithms": {
            algorithm_name: _describe_algorithm(study.registry, algorithm_name)
            for algorithm_name in study.registry.list_names()
        }
        for name, study in STUDIES.items()
    }
    sections["mobility.generator"] = {name: Text(model.__doc__ or "") for name, model in GENERATORS.items()}
    sections["mobility.layout"] = {name: Text(layout.summary) for name, layout in TRACE_LAYOUTS.items()}
    for key, entries in sections.items():
        table = Table(title=key, title_justify="left", title_style="bold", box=None, show_header=False)
        table.add_column(min_width=15)
        for name, description in entries.items():
            table.add_row(Text(name, "cyan"), description)
        console.print(table, "")


def _describe_algorithm(registry: AlgorithmRegistry, name: str) -> Text:
    parameters = ", ".join(
        f"{key} = {json.dumps(value, default=str)}"
        for key, value in registry.find_class(name)().get_parameter_values().items()
    )
    return Text.assemble(registry.get_summary(name), (f"\n{parameters}".rstrip(), "dim"))
