"""A disk cache for arrays that are expensive to compute, keyed by a hash of all their inputs."""

import hashlib
import os
import uuid
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
from filelock import FileLock

from wayside.core.arrays import Array
from wayside.core.directories import get_cache_directory

MAX_CACHE_BYTES = 2 * 10**9


def compute_fingerprint(parts: Iterable[object]) -> str:
    """Return the SHA-256 hex digest of `parts`: arrays by dtype, shape and contents, the rest by `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            digest.update(f"{part!r};".encode())
    return digest.hexdigest()


@cache
def _get_library_versions() -> list[str]:
    return [version(name) for name in ("numpy", "numba", "scipy", "scikit-learn")]


def load_or_compute_arrays(
    namespace: str, key_parts: Iterable[object], compute: Callable[[], Mapping[str, Array]]
) -> dict[str, Array]:
    """Return the arrays cached under `namespace` for `key_parts`, calling `compute` on a miss.

    A file lock makes concurrent processes compute them only once. Cache I/O errors are ignored, and only
    cause recomputation.
    """
    path = (
        get_cache_directory()
        / namespace
        / f"{compute_fingerprint([*_get_library_versions(), *key_parts])}.npz"
    )
    with ExitStack() as stack:
        with suppress(OSError):
            # Owner-only access: arrays derived from a trace are as sensitive as the trace.
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
            os.utime(path)
            return dict(np.load(file, allow_pickle=False))
        arrays = dict(compute())
        with suppress(OSError):
            _store_arrays(arrays, path)
        return arrays


def _store_arrays(arrays: dict[str, Array], path: Path) -> None:
    """Write `arrays` atomically, then evict least recently used files beyond `MAX_CACHE_BYTES`."""
    temporary_path = path.with_name(f"{uuid.uuid4().hex}.npz")
    np.savez(temporary_path, allow_pickle=False, **arrays)
    temporary_path.replace(path)
    total_bytes = 0
    for file in sorted(path.parent.glob("*.npz"), key=lambda file: -file.stat().st_mtime):
        total_bytes += file.stat().st_size
        if total_bytes > MAX_CACHE_BYTES:
            file.unlink()
            file.with_suffix(".lock").unlink(missing_ok=True)
