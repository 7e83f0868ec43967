"""The HTML templates, in which all text is escaped."""

from functools import cache
from pathlib import PurePath

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from wayside.units import describe_duration

_MAX_ROWS = 2000


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("wayside.report.html", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"duration": describe_duration, "file_name": lambda path: PurePath(path).name}
    environment.globals["most_rows"] = _MAX_ROWS
    return environment


def load_html_template(name: str) -> Template:
    """Return the template `<name>.html.jinja`, with auto-escaping enabled."""
    return _get_environment().get_template(f"{name}.html.jinja")
