"""Resolution of each paper's data set: from the user's path, or by download from its publisher."""

from pathlib import Path

from wayside.core.directories import get_cache_directory
from wayside.core.errors import InputError
from wayside.io.datasets.downloads import download_if_missing
from wayside.io.datasets.images import locate_images
from wayside.io.datasets.requests import find_ratings_file_name
from wayside.io.inspection import inspect
from wayside.io.traces.layouts import detect_layout
from wayside.papers.paper import PaperDataset

GROUPLENS_URL = "https://files.grouplens.org/datasets/movielens/"
MOVIELENS_EDITIONS = {  # The archive, its published MD5, and its ratings file.
    "1M": ("ml-1m.zip", "c4d9eecfca2ab87c1945afe126590906", "ratings.dat"),
    "100K": ("ml-100k.zip", "0e33842e24a9c977be4e0107933c0723", "u.data"),
}
_TRAINING_FRACTION = 10 / 14


def resolve_movielens(edition: str, path: Path | None) -> PaperDataset:
    """Return the MovieLens data set at `path`, or download `edition` if `path` is None."""
    archive, md5, expected_ratings_name = MOVIELENS_EDITIONS[edition]
    if path is None:
        file = get_cache_directory() / "datasets" / archive
        path = download_if_missing(
            GROUPLENS_URL + archive,
            md5,
            file,
            f"save {GROUPLENS_URL}{archive} as {file}, or give it as `--data`",
        )
    if not (actual_ratings_name := find_ratings_file_name(path)):
        raise InputError(
            "the path is not a MovieLens data set", f"Provide {archive}, or its extracted directory", path
        )
    actual_edition = next(
        (name for name, entry in MOVIELENS_EDITIONS.items() if entry[2] == actual_ratings_name),
        "in another edition",
    )
    substitution_note = (
        ""
        if actual_ratings_name == expected_ratings_name
        else f"MovieLens {actual_edition} stands in for MovieLens {edition}."
    )
    return PaperDataset({"caching.requests.path": path.absolute()}, substitution_note)


def resolve_mnist(path: Path | None) -> PaperDataset:
    """Return the MNIST data set at `path`, or download it if `path` is None."""
    return PaperDataset(
        {"learning.task.path": locate_images("mnist", path, download=path is None).absolute()}
    )


def resolve_routing_trace(path: Path | None) -> PaperDataset:
    """Return the mobility and warm-up settings for the trace at `path`, which is required."""
    if path is None:
        message = (
            "the paper's trace, coppe-ufrj/RioBuses, requires a CRAWDAD account and cannot be downloaded"
        )
        raise InputError(
            message, "Pass 14 days of it as `--data`, or an archive of Microsoft's T-Drive sample"
        )
    layout = detect_layout(path)
    mobility = {"path": path.absolute()} | ({"layout": layout} if layout else {})
    if layout == "tdrive":
        changes = {"mobility": mobility | {"end": "2008-02-06 00:00:00"}, "warmup": "58 h"}
        return PaperDataset(
            changes,
            "T-Drive's taxis stand in for 14 days of Rio's buses: 58 hours to learn from, "
            "and the day before the Spring Festival to be scored on.",
        )
    duration = inspect(path, layout=layout)["duration_s"]
    is_original_trace = layout == "rio" and duration > 13 * 86400
    substitution_note = f"{duration / 3600:,.0f} hours of {path.name} stand in for 14 days of Rio's buses."
    return PaperDataset(
        {"mobility": mobility, "warmup": f"{_TRAINING_FRACTION * duration:.0f} s"},
        "" if is_original_trace else substitution_note,
    )
