"""The ONE's settings files: Java properties, in which a value may be an array with an item for each run."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from wayside.core.errors import InputError
from wayside.io.sources import HEAD_BYTES, iterate_files, read_file_head
from wayside.io.tables.dialect import normalize_text

SUFFIX_MULTIPLIERS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "kiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_DEFAULTS_FILE_NAME = "default_settings.txt"
_KNOWN_KEY_PATTERN = (
    rb"(?m)^\s*(Scenario|Group\d*|Events\d*|MovementModel|MapBasedMovement|Report|\w+Router)\.\w+\s*[=:]"
)


def is_the_one_settings_file(path: Path) -> bool:
    """Return whether `path` is a file whose head sets one of The ONE's keys."""
    return path.is_file() and bool(
        re.search(_KNOWN_KEY_PATTERN, read_file_head(path).data.replace(b"\r", b"\n"))
    )


def _read_properties(path: Path) -> dict[str, str]:
    text = b"".join(normalize_text(member) for member in iterate_files(path, 16 * HEAD_BYTES)).decode(
        "utf-8", "replace"
    )
    text = re.sub(r"\\\n[ \t]*", "", re.sub(r"(?m)^[ \t]*[#!].*", "", text))
    entries = re.findall(r"(?m)^[ \t]*([^\s=:]+)[ \t]*[=:]?(.*)", text)
    return {key: re.sub(r"\\(.)", r"\1", value).strip() for key, value in entries}


@dataclass(frozen=True)
class TheOneSettings:
    """The settings of run `run_index`. `used_keys` collects the keys that have been read."""

    file: Path
    base_directory: Path
    """The ONE's working directory, against which the paths in the settings are resolved."""
    values: dict[str, list[str]]
    run_index: int = 0
    used_keys: set[str] = field(default_factory=set)

    @classmethod
    def from_file(cls, path: Path) -> "TheOneSettings":
        """Read `path`, with defaults from default_settings.txt in its directory or the parent directory."""
        search_directories = [path.absolute().parent, path.absolute().parent.parent]
        base_directory = next(
            (directory for directory in search_directories if (directory / _DEFAULTS_FILE_NAME).is_file()),
            search_directories[0],
        )
        properties = (
            _read_properties(base_directory / _DEFAULTS_FILE_NAME)
            if (base_directory / _DEFAULTS_FILE_NAME).is_file()
            else {}
        ) | _read_properties(path)
        values = {
            key: [item.strip() for item in value[1:-1].split(";")]
            if re.fullmatch(r"\[.*\]", value)
            else [value]
            for key, value in properties.items()
            if value
        }
        return cls(path, base_directory, values)

    @property
    def run_count(self) -> int:
        """The number of runs before the arrays repeat: the least common multiple of their lengths."""
        return math.lcm(*map(len, self.values.values()))

    def make_key_error(self, key: str, message: str) -> InputError:
        """Return an InputError located at the setting `key`."""
        return InputError(
            message,
            "Correct the setting, or put The ONE's default_settings.txt in this file's directory",
            self.file,
            key,
        )

    def get_text(self, key: str, default: str | None = None) -> str:
        """Return this run's value of `key`, and mark the key as used.

        `Group3.speed` falls back on `Group.speed`. A missing key with no `default` raises an InputError.
        """
        keys = [
            candidate for candidate in (key, re.sub(r"^Group\d+", "Group", key)) if candidate in self.values
        ]
        self.used_keys.update(keys)
        if keys:
            return self.values[keys[0]][self.run_index % len(self.values[keys[0]])]
        if default is None:
            raise self.make_key_error(key, "this setting is missing")
        return default

    def get_numbers(self, key: str, default: str | None = None, count: int | None = None) -> list[float]:
        """Return the comma-separated numbers of `key`, with suffixes such as k and MiB applied.

        If `count` is given, that many are required, except that a single number is repeated `count` times.
        """
        text, numbers = self.get_text(key, default), []
        for item in text.split(",") if text else ():
            match = re.fullmatch(
                r"\s*([-+]?(?:\d{1,20}\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)\s*([a-zA-Z]*)\s*", item
            )
            if not match or match[2] not in SUFFIX_MULTIPLIERS:
                raise self.make_key_error(key, f'"{text[:60]}" is not a number')
            numbers.append(float(match[1]) * SUFFIX_MULTIPLIERS[match[2]])
        if count and len(numbers) not in (1, count):
            raise self.make_key_error(key, f'"{text[:60]}" has {len(numbers)} numbers, expected {count}')
        return numbers * count if count and len(numbers) == 1 else numbers

    def get_number(self, key: str, default: str | None = None) -> float:
        """Return the value of `key` as a single number."""
        return self.get_numbers(key, default, 1)[0]

    def get_index_range(self, key: str, default: str | None = None) -> range:
        """Return the range from 1 to the value of `key`, inclusive."""
        if not 0 <= (count := self.get_number(key, default)) <= 1000:
            raise self.make_key_error(key, f"{count:g} is out of range: expected a count from 0 to 1,000")
        return range(1, int(count) + 1)

    def is_enabled(self, key: str, default: str) -> bool:
        """Return whether the value of `key` is "true" or "1", ignoring case."""
        return self.get_text(key, default).lower() in ("true", "1")

    def get_path(self, key: str) -> Path:
        """Return the file that `key` names, resolved against `base_directory`. It must exist."""
        if not (path := self.base_directory / self.get_text(key)).is_file():
            raise InputError(
                f"there is no file {path}",
                "Keep the settings file in The ONE's directory, or correct the path",
                self.file,
                key,
            )
        return path
