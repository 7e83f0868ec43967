"""The registry of studies: each `Study` subclass that a module `wayside.<name>.study` defines."""

from importlib import import_module
from pathlib import Path

from wayside.study import Study


def discover_studies() -> dict[str, type[Study]]:
    """Import each package's `study` module, and return the studies by name, ordered by `sort_order`."""
    modules = [
        import_module(f"wayside.{file.parent.name}.study")
        for file in Path(__file__).parents[2].glob("*/study.py")
    ]
    module_names = {module.__name__ for module in modules}
    studies = [study for study in Study.__subclasses__() if study.__module__ in module_names]
    return {study.name: study for study in sorted(studies, key=lambda study: study.sort_order)}


STUDIES = discover_studies()
