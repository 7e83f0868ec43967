"""Rendering of the scenario file that `wayside init` writes."""

import os
import textwrap
import tomllib
from pathlib import Path
from typing import Any

import tomlkit
from jinja2 import Environment, PackageLoader

from wayside.experiment.scenario.settings import Scenario
from wayside.experiment.scenario.toml_writer import format_toml, to_inline_toml
from wayside.io.inspection import inspect_source
from wayside.io.settings import create_trace_source
from wayside.io.traces.the_one_settings import is_the_one_settings_file
from wayside.templates.suggestion import format_rounded_duration, suggest_city_settings, suggest_file_settings
from wayside.templates.the_one_sweeps import convert_the_one_settings

_KEY_COMMENTS = {
    "start": "The busiest day. Without `start` and `end`, the whole trace is used.",
    "date": "The day of service. `days = 3` adds the days after it.",
    "sighting": "The length given to contacts that have none.",
    "generator": "To use your own trace, give its `path` instead of these keys.",
}


def render_initial_scenario(
    path: Path | None, base_directory: Path, **read_options: object
) -> tuple[str, list[str]]:
    """Return the validated TOML text of a scenario to be saved in `base_directory`, and warnings.

    `path` is a data file, a settings file of The ONE, or None for the built-in city. The warnings name the
    settings of The ONE that could not be converted.
    """
    if path and is_the_one_settings_file(path):
        tables, warnings = convert_the_one_settings(path)
        # TOML comments cannot contain control characters.
        warnings = ["".join(filter(str.isprintable, line)) for line in warnings]
        comments = [
            textwrap.fill(line, 110, initial_indent="# - ", subsequent_indent="#   ") for line in warnings
        ]
        heading = [
            "# Converted from The ONE's settings." + (" Not carried over:" if warnings else ""),
            *comments,
        ]
        text = "\n".join(heading) + "\n" + format_toml(_relativize_paths(tables, base_directory))
    else:
        source = create_trace_source(path, **read_options) if path else None
        values, warnings = (
            suggest_file_settings(inspect_source(source), source) if source else suggest_city_settings(),
            [],
        )
        environment = Environment(
            loader=PackageLoader("wayside", "."), trim_blocks=True, keep_trailing_newline=True
        )
        environment.filters |= {
            "toml": lambda value: to_inline_toml(value).as_string(),
            "span": lambda time: tomlkit.item(format_rounded_duration(time)).as_string(),
        }
        template = environment.get_template("templates/scenario.toml.jinja")
        text = template.render(
            {"seeds": 3, "remarks": _KEY_COMMENTS} | _relativize_paths(values, base_directory)
        )
    Scenario.parse(tomllib.loads(text), base_directory)
    return text, warnings


def _relativize_paths(value: Any, base_directory: Path) -> Any:
    """Convert the paths in `value` to strings, recursively.

    Paths in `base_directory` or its parent become relative, so that the scenario and its data can be moved
    together.
    """
    if isinstance(value, dict):
        return {key: _relativize_paths(item, base_directory) for key, item in value.items()}
    if isinstance(value, list):
        return [_relativize_paths(item, base_directory) for item in value]
    if not isinstance(value, Path):
        return value
    file, base_directory = value.resolve(), base_directory.resolve()
    is_nearby = file.is_relative_to(base_directory) or (
        len(base_directory.parts) > 2 and file.is_relative_to(base_directory.parent)
    )
    return Path(os.path.relpath(file, base_directory) if is_nearby else file).as_posix()
