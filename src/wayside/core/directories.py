"""The location of Wayside's disk caches, whose contents can always be recomputed."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def get_cache_directory() -> Path:
    """Return the directory for compiled code and arrays: `WAYSIDE_CACHE`, or the platform's user cache."""
    return Path(os.environ.get("WAYSIDE_CACHE") or user_cache_path("wayside"))
