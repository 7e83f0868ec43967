"""Read MNIST and Fashion-MNIST from a directory of four IDX files, downloaded only on request."""

import math
import re
from pathlib import Path

import numpy as np

from wayside.core.arrays import Array
from wayside.core.directories import get_cache_directory
from wayside.core.errors import InputError
from wayside.io.datasets.downloads import download_if_missing
from wayside.io.sources import UnpackedFile, iterate_files

IDX_FILE_NAMES = {
    "x": "train-images-idx3-ubyte.gz",
    "y": "train-labels-idx1-ubyte.gz",
    "x_test": "t10k-images-idx3-ubyte.gz",
    "y_test": "t10k-labels-idx1-ubyte.gz",
}
DOWNLOAD_SOURCES = {
    "mnist": (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "f68b3c2dcbeaaa9fbdd348bbdeb94873 d53e105ee54ea40749a09fcbcd1e9432 "
        "9fb629c4189551a2d022fa330f9573f3 ec29112dd5afa0611ce80d1b7f02629c",
    ),
    "fashion-mnist": (
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d 25c81989df183df01b3e8a0aad5dffbe "
        "bef4ecab320f06d8554ea6380940ec79 bb300cfdad3c16e7a12a480ee83cd310",
    ),
}
"""Each data set's base URL, and the published MD5 checksums in the order of `IDX_FILE_NAMES`."""


def locate_images(name: str, directory: Path | None, download: bool) -> Path:
    """Return the directory of data set `name`, first downloading any missing file if `download` is true.

    `directory` defaults to `datasets/<name>` in the cache directory.
    """
    directory = directory or get_cache_directory() / "datasets" / name
    base_url, checksums = DOWNLOAD_SOURCES[name]
    manual_hint = (
        f"put {', '.join(IDX_FILE_NAMES.values())} from {base_url} in {directory}, "
        "or specify another directory that contains them"
    )
    if not (download or directory.exists()):
        raise InputError(
            f"the data set {name} is not in this directory",
            f"Set `download = true`, or {manual_hint}",
            directory,
        )
    for file, checksum in zip(IDX_FILE_NAMES.values(), checksums.split(), strict=True):
        if download:
            download_if_missing(base_url + file, checksum, directory / file, manual_hint)
    return directory


def read_images(directory: Path) -> dict[str, Array]:
    """Return the uint8 arrays `x`, `y`, `x_test` and `y_test` of the IDX files in `directory`."""
    role_by_key = {_get_file_key(file): role for role, file in IDX_FILE_NAMES.items()}
    arrays: dict[str, Array] = {}
    for idx_file in iterate_files(directory):
        if role := role_by_key.get(_get_file_key(idx_file.name)):
            array = _read_idx(idx_file)
            if not np.array_equal(arrays.setdefault(role, array), array):
                raise InputError(
                    f"the directory has two different files that match {IDX_FILE_NAMES[role]}",
                    "Specify a directory that contains only one data set",
                    directory,
                )
    if missing := [file for role, file in IDX_FILE_NAMES.items() if role not in arrays]:
        raise InputError(
            f"the directory has no {missing[0]}", "Put all four IDX files in it, gzipped or not", directory
        )
    return arrays


def _get_file_key(name: str) -> str:
    """Return the split and content named by a file name, such as "train images", or "" if it has none."""
    match = re.search(r"(train|t10k)[-_.](images|labels)[^/\\]*$", name.lower())
    return " ".join(match.groups()) if match else ""


def _read_idx(idx_file: UnpackedFile) -> Array:
    data = idx_file.data
    axis_count = data[3] if data[:3] == b"\0\0\x08" and len(data) > 3 else 0
    shape = [int.from_bytes(data[4 + 4 * axis : 8 + 4 * axis]) for axis in range(axis_count)]
    if not 0 < axis_count < 5 or len(data) != 4 + 4 * axis_count + math.prod(shape):
        raise InputError(
            "the file is not a complete IDX file of unsigned bytes", "Download it again", idx_file.name
        )
    return np.frombuffer(data, np.uint8, offset=4 + 4 * axis_count).reshape(shape)
