"""Read and validate labelled samples stored as NumPy arrays."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wayside.core.arrays import Array
from wayside.core.errors import InputError, suggest_closest_name
from wayside.io.sources import MAX_BYTES
from wayside.units import describe_size

_ARRAY_NAMES = ("x", "y", "owner", "x_test", "y_test")


def read_npz_arrays(path: Path) -> dict[str, Array]:
    """Return the arrays of an `.npz` file by name. Pickled objects and more than `MAX_BYTES` are rejected."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(
                    f"the file unpacks to more than {describe_size(MAX_BYTES)}", "Use fewer samples", path
                )
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except (OSError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        hint = "Save numeric or string arrays with numpy.savez(path, x=..., y=...)"
        raise InputError(f"the file cannot be read ({error})", hint, path) from None


def validate_sample_arrays(raw_arrays: Mapping[str, Any], file: Path | str) -> dict[str, Array]:
    """Validate and return the arrays `x` and `y`, and optionally `owner`, `x_test` and `y_test`.

    Names are converted to lower case and lose a `_train` suffix, so Keras's `x_train` is `x`. Labels of shape
    (samples, 1) become (samples,).
    """
    arrays = {name.lower().removesuffix("_train"): np.asarray(array) for name, array in raw_arrays.items()}
    for name in arrays.keys() - set(_ARRAY_NAMES):
        raise InputError(f'unknown array "{name}"', suggest_closest_name(name, _ARRAY_NAMES), file)
    for suffix in ("", "_test") if arrays.keys() & {"x_test", "y_test"} else ("",):
        if missing := [name + suffix for name in "xy" if name + suffix not in arrays]:
            raise InputError(
                f'there is no array "{missing[0]}"', f"Provide both `x{suffix}` and `y{suffix}`", file
            )
        x, y = arrays[f"x{suffix}"], arrays[f"y{suffix}"]
        y = arrays[f"y{suffix}"] = y[:, 0] if y.shape[1:] == (1,) else y
        if x.dtype.kind not in "biuf" or not x.ndim or not x.size or not np.isfinite(x).all():
            raise InputError(
                f"`x{suffix}` is not an array of finite numbers",
                "Replace or remove NaN, infinite and non-numeric values",
                file,
            )
        if y.dtype.kind not in "biufUS" or (y.dtype.kind == "f" and not np.isfinite(y).all()):
            raise InputError(
                f"`y{suffix}` has entries that identify no class", "Use integers or strings as labels", file
            )
        if (y.dtype.kind in "US") != (arrays["y"].dtype.kind in "US"):
            raise InputError(
                "one of `y` and `y_test` has string labels, and the other numbers",
                "Use one label type for both",
                file,
            )
        if y.shape != x.shape[:1] or len(y) < 2 or (y.dtype.kind == "f" and (y != y.round()).any()):
            message = (
                f"`y{suffix}` has the shape {y.shape}, for {len(x):,} samples, or has non-integer values"
            )
            raise InputError(
                message, "Provide at least 2 samples, each with one integer or string label", file
            )
        if (x.shape[1:], x.dtype == np.uint8) != (arrays["x"].shape[1:], arrays["x"].dtype == np.uint8):
            raise InputError(
                "the samples of `x` and `x_test` differ in shape or type",
                "Use the same sample shape and dtype for both",
                file,
            )
    if arrays.get("owner", arrays["y"]).shape != arrays["y"].shape:
        raise InputError("`owner` does not have one entry for each sample", "Give it the length of `y`", file)
    return arrays
