"""Removing absolute paths and vehicle names from what pages, figures and LaTeX tables show."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from wayside.core.plugin_loader import parse_plugin_path

_MIN_BASE_DEPTH = 3
_MIN_WORD_LENGTH = 4


class Redactor:
    """Shortens the absolute paths in `settings` or `input_paths`, and masks `vehicle_names`.

    Paths start at the directory that they share, unless that would show the name of a home directory.
    """

    def __init__(
        self, settings: object, input_paths: Collection[str] = (), vehicle_names: Collection[str] = ()
    ) -> None:
        setting_strings = {str(parse_plugin_path(text) or text) for text in walk_strings(settings)}
        paths = {text for text in (*setting_strings, *input_paths) if PurePath(text).is_absolute()}
        self._short_paths = _shorten_paths(paths, [path for path in input_paths if path in paths])
        self._masks = {name: f"<vehicle {index}>" for index, name in enumerate(vehicle_names, 1)}
        longest_first = sorted(self._short_paths, key=len, reverse=True)
        self._pattern = (
            re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, longest_first))})") if paths else None
        )

    def __call__(self, value: Any) -> Any:
        """Return a redacted copy of a string, or of the strings in nested lists and tables."""
        if isinstance(value, Mapping):
            return {self(key): self(element) for key, element in value.items()}
        if isinstance(value, list | tuple):
            return [self(element) for element in value]
        if not isinstance(value, str):
            return value
        text = self._pattern.sub(lambda match: self._short_paths[match[0]], value) if self._pattern else value
        text = PurePath(text).name if PurePath(text).is_absolute() else text
        for name, mask in self._masks.items():
            text = _compile_name_pattern(name).sub(mask, text)
        return text


def find_names_in_settings(settings: object, names: Collection[str]) -> list[str]:
    """Return those of `names` that appear in a string of `settings`."""
    strings = set(walk_strings(settings)) if names else set()
    text = "\n".join(strings)
    candidates = (name for name in names if name in text)
    return [name for name in candidates if any(map(_compile_name_pattern(name).search, strings))]


def _compile_name_pattern(name: str) -> re.Pattern[str]:
    """A short or numeric name matches only a whole value, also in JSON, so that "200 m" is left alone."""
    if len(name) < _MIN_WORD_LENGTH or name.isdecimal():
        return re.compile(rf'(?<![^"]){re.escape(name)}(?![^"])')
    return re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])")


def walk_strings(value: object) -> Iterator[str]:
    """Yield every string and path in nested lists and tables, keys included."""
    if isinstance(value, str | PurePath):
        yield str(value)
    elif isinstance(value, Mapping | list | tuple):
        for element in value.items() if isinstance(value, Mapping) else value:
            yield from walk_strings(element)


def _shorten_paths(paths: set[str], files: list[str]) -> dict[str, str]:
    try:
        common_directory = PurePath(
            os.path.commonpath([*(PurePath(file).parent for file in files), *paths - set(files)])
        )
    except ValueError:  # There are no paths, or they are on several drives.
        common_directory = PurePath()
    if len(common_directory.parts) >= _MIN_BASE_DEPTH and not Path.home().parent.is_relative_to(
        common_directory
    ):
        return {path: PurePath(path).relative_to(common_directory).as_posix() for path in paths}
    name_counts = Counter(PurePath(path).name for path in paths)
    return {
        path: "/".join(PurePath(path).parts[1:][-1 if name_counts[PurePath(path).name] == 1 else -2 :])
        for path in paths
    }
