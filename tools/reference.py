"""Generate docs/reference.md from the settings models. A test checks that the page is up to date."""

import types
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator

from wayside.core.registry import AlgorithmEntry
from wayside.experiment.scenario.settings import Scenario
from wayside.experiment.scenario.studies import STUDIES
from wayside.experiment.scenario.toml_writer import to_inline_toml
from wayside.units import Dimension

PAGE_PATH = Path(__file__).parent.parent / "docs/reference.md"
HEADING = """# Scenario reference

Every key, with its kind and its default. [Scenarios](scenarios.md) has the units, and each study's page says
what its keys mean. A table with several headings takes the keys of one of them. `python tools/reference.py`
writes this page.
"""
TYPE_DESCRIPTIONS = {
    "str": "text",
    "int": "whole number",
    "float": "number",
    "bool": "true or false",
    "Path": "path",
    "datetime": "date and time",
}


def describe_type(annotation, metadata=()):
    """Return the descriptions of the values that `annotation` accepts, and the settings models in it."""
    origin, type_arguments = get_origin(annotation), get_args(annotation)
    for metadata_item in metadata:
        owner = (
            getattr(metadata_item.func, "__self__", None)
            if isinstance(metadata_item, BeforeValidator)
            else None
        )
        if isinstance(owner, Dimension):
            return [owner.name], []
    if annotation == datetime | float:
        return ["date and time", "duration"], []
    if origin is Annotated:
        return describe_type(type_arguments[0], type_arguments[1:])
    if origin is Literal:
        return [f"`{to_inline_toml(member).as_string()}`" for member in type_arguments], []
    if origin is None:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return ["table"], [annotation]
        return [] if annotation is type(None) else [
            "algorithm"
            if annotation is AlgorithmEntry
            else TYPE_DESCRIPTIONS.get(annotation.__name__, annotation.__name__.lower())
        ], []
    member_results = [
        describe_type(member)
        for member in (type_arguments if origin in (Union, types.UnionType) else type_arguments[-1:])
    ]
    descriptions, models = (
        list(dict.fromkeys(member for pair in member_results for member in pair[index])) for index in (0, 1)
    )
    if origin is tuple:
        is_range = any(
            getattr(getattr(metadata_item, "func", None), "__name__", "") == "_convert_to_pair"
            for metadata_item in metadata
        )
        return [f"{descriptions[0]} or a range of two" if is_range else f"two of {descriptions[0]}"], models
    if origin not in (Union, types.UnionType):
        descriptions = [f"{'list' if origin is list else 'table'} of {' or '.join(descriptions)}"]
    return descriptions, models


def format_default(field):
    if field.is_required():
        return "required"
    return "" if field.default in (None, {}, []) else f"`{to_inline_toml(field.default).as_string()}`"


def generate_sections(model, key_path, visited_models):
    """Yield lists of Markdown lines for `model` and for each nested model not in `visited_models`."""
    if model in visited_models:
        return
    visited_models.add(model)
    rows, nested_models = [], []
    for name, field in model.model_fields.items():
        descriptions, models = describe_type(field.annotation, field.metadata)
        rows.append(f"| `{field.alias or name}` | {', '.join(descriptions)} | {format_default(field)} |")
        nested_models += [(nested_model, f"{key_path}.{name}".strip(".")) for nested_model in models]
    yield rows
    for nested_model, key in nested_models:
        if nested_model not in visited_models:
            yield [
                "",
                f"## `{key}` ({nested_model.__name__})",
                "",
                "| Key | Kind | Default |",
                "|---|---|---|",
            ]
            yield from generate_sections(nested_model, key, visited_models)


def generate_algorithm_table(study):
    """Yield the Markdown lines that list each built-in algorithm of `study` with its default parameters."""
    registry = STUDIES[study].registry
    yield from ("", f"## Algorithms of `{study}`", "", "| Name | Parameters |", "|---|---|")
    for name in registry.built_in_paths:
        values = registry.find_class(name)().get_parameter_values().items()
        parameter_text = ", ".join(f"`{key} = {to_inline_toml(value).as_string()}`" for key, value in values)
        yield f"| `{name}` | {parameter_text} |"


def format_page():
    """Return the text of docs/reference.md."""
    lines = ["| Key | Kind | Default |", "|---|---|---|"]
    lines += [line for section in generate_sections(Scenario, "", set()) for line in section]
    return (
        "\n".join([HEADING, *lines, *(line for study in STUDIES for line in generate_algorithm_table(study))])
        + "\n"
    )


if __name__ == "__main__":
    PAGE_PATH.write_text(format_page(), "utf-8")
