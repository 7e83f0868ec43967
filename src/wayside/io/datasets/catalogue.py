"""Read MovieLens user profiles and film metadata from the files next to the ratings file."""

import csv
from dataclasses import dataclass, field
from pathlib import Path

from wayside.core.errors import InputError
from wayside.io.datasets.requests import MOVIELENS_COLUMNS
from wayside.io.sources import iterate_files

_CATALOGUE_FILE_NAMES = ("u.user", "users.dat", "u.genre", "u.item", "movies.dat", "movies.csv")
_AGE_BAND_STARTS = (18, 25, 35, 45, 50, 56)  # The lower bounds of MovieLens 1M's age bands, in years.


@dataclass(frozen=True)
class Catalogue:
    """User profiles and item metadata, keyed by their identifiers in the ratings file."""

    user_profiles: dict[str, tuple[str, str, str]] = field(default_factory=dict)
    """Each user's gender, age band and occupation."""
    items: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    """Each item's title and genres."""


def read_catalogue(path: Path) -> Catalogue:
    """Read the catalogue. `path` is the ratings file, its directory or its zip archive."""
    is_ratings_file = path.is_file() and path.suffix.lower() != ".zip"
    return _parse_catalogue(
        {name: path.parent / name if is_ratings_file else path for name in _CATALOGUE_FILE_NAMES}, path
    )


def find_catalogue_files(path: Path) -> list[Path]:
    """Return the existing catalogue files next to the ratings file `path`, which are implicit inputs."""
    return [
        file
        for name in _CATALOGUE_FILE_NAMES
        if path.name in MOVIELENS_COLUMNS and (file := path.with_name(name)).is_file()
    ]


def _parse_catalogue(files: dict[str, Path], path: Path) -> Catalogue:
    try:
        profiles = {
            row[0]: (row[2], _get_age_band(row[1]), row[3]) for row in _read_rows(files, "u.user", "|")
        }
        profiles |= {
            row[0]: (row[1], _get_age_band(row[2]), row[3]) for row in _read_rows(files, "users.dat", "::")
        }
        genres = [row[0] for row in _read_rows(files, "u.genre", "|")] or [
            f"genre{index}" for index in range(19)
        ]
        items = {
            row[0]: (row[1], [genre for genre, flag in zip(genres, row[5:], strict=True) if flag == "1"])
            for row in _read_rows(files, "u.item", "|")
        }
        films = _read_rows(files, "movies.dat", "::") + _read_rows(files, "movies.csv", ",")[1:]
        return Catalogue(profiles, items | {row[0]: (row[1], row[2].split("|")) for row in films})
    except (IndexError, ValueError, OSError) as error:
        message = f"the user or film files are not in the MovieLens format ({error})"
        raise InputError(message, "Restore the published files, or remove them", path) from None


def _read_rows(files: dict[str, Path], name: str, separator: str) -> list[list[str]]:
    text = (
        b"".join(file.data for file in iterate_files(files[name], file_name=name))
        if files[name].exists()
        else b""
    )
    lines = [
        line.rstrip("\r")
        for line in text.decode("utf-8-sig" if separator == "," else "latin-1").split("\n")
        if line.strip()
    ]
    return list(csv.reader(lines)) if separator == "," else [line.split(separator) for line in lines]


def _get_age_band(age: str) -> str:
    return str(sum(int(age) >= start for start in _AGE_BAND_STARTS))
