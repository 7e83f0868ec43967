"""Read the files at a path (a file, directory, glob or archive) without unpacking them to disk."""

import glob
import gzip
import hashlib
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO, TypeAlias

import polars as pl

from wayside.core.errors import InputError
from wayside.io.tables import excel
from wayside.units import describe_size

MAX_BYTES = 4 * 10**9
MAX_STREAMED_BYTES = 50 * 10**9
MAX_ROWS = 100_000_000
MAX_COMPRESSION_RATIO, _RATIO_EXEMPT_BYTES = 200, 10**8
HEAD_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 24
_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_PARQUET_SUFFIXES = (".parquet", ".pq")
_NON_DATA_NAME_PATTERN = re.compile(r"(?i)(\.|_|~\$|readme).*|licen[sc]es?(-\w+)?(\.(txt|md|rst|html|pdf))?")

ByteStream: TypeAlias = IO[bytes] | BufferedIOBase


@dataclass(frozen=True)
class UnpackedFile:
    """The unpacked bytes of one file."""

    name: str
    data: bytes

    @property
    def is_parquet(self) -> bool:
        """Whether the name has a Parquet extension."""
        return self.name.lower().endswith(_PARQUET_SUFFIXES)


def find_files(path: Path) -> list[Path]:
    """Return the sorted files at `path`: the file itself, a directory's data files, or a glob's matches.

    Raise an `InputError` if there is none.
    """
    if path.is_file():
        return [path]
    if path.is_dir():
        candidates = [file for file in path.rglob("*") if _is_data_file(file.relative_to(path).as_posix())]
    else:
        # An existing parent directory is matched literally, even if its name has glob characters.
        root = next(parent for parent in path.absolute().parents if parent.is_dir())
        pattern = str(path.absolute().relative_to(root))
        candidates = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    if files := sorted(file for file in candidates if file.is_file()):
        return files
    raise InputError(
        "no file matches this path",
        "Check the path; in a scenario it is relative to the scenario's directory",
        path,
    )


def list_file_names(path: Path) -> set[str]:
    """Return the normalized names of the files at `path`, and of the members of its zip archives.

    Tar archives are not opened, because listing one requires unpacking it.
    """
    names = set()
    for file in find_files(path):
        with wrap_read_errors(file):
            is_zip = file.suffix.lower() == ".zip"
            names |= (
                {normalize_file_name(name) for name, _, _ in _open_member_streams(file)}
                if is_zip
                else {normalize_file_name(file.name)}
            )
    return names


def normalize_file_name(name: str) -> str:
    """Return `name` in lower case, without its directory, its archive or a `.gz` suffix."""
    return name.replace("\\", "/").replace(":", "/").rpartition("/")[2].lower().removesuffix(".gz")


def read_file_head(path: Path) -> UnpackedFile:
    """Return the first `HEAD_BYTES` of the first non-blank file. For Parquet, return a CSV header line."""
    first_file = next(
        (file for file in iterate_files(path, HEAD_BYTES) if file.data.strip()), UnpackedFile(str(path), b"")
    )
    if not first_file.is_parquet:
        return UnpackedFile(first_file.name, first_file.data[:HEAD_BYTES])
    with wrap_read_errors(first_file.name):
        return UnpackedFile(
            first_file.name,
            pl.DataFrame(schema=list(pl.read_parquet_schema(first_file.data))).write_csv().encode(),
        )


def iterate_files(path: Path, first_bytes: int | None = None, file_name: str = "") -> Iterator[UnpackedFile]:
    """Yield each data file at `path` in order, unpacked. A workbook yields one file per data sheet.

    `first_bytes` limits the bytes read of each text file, and `file_name` selects files by normalized name.
    """
    for name, chunks in stream_files(path, MAX_BYTES, file_name, first_bytes):
        with wrap_read_errors(name):
            data = b"".join(chunks)
            if name.lower().endswith(excel.WORKBOOK_SUFFIXES):
                _UnpackLimiter(path, MAX_BYTES, len(data)).check_size(excel.compute_unpacked_size(data))
                yield from (
                    UnpackedFile(f"{name}:{sheet}", text) for sheet, text in excel.read_sheets(data).items()
                )
            else:
                yield UnpackedFile(name, data)


def stream_files(
    path: Path, max_bytes: int, file_name: str = "", first_bytes: int | None = None
) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Yield each file's name and an iterator of its chunks, to be consumed inside `wrap_read_errors(name)`.

    `max_bytes` limits the total unpacked size. `file_name` and `first_bytes` are as in `iterate_files`.
    """
    files = find_files(path)
    limiter = _UnpackLimiter(path, max_bytes, sum(file.stat().st_size for file in files))
    for file in files:
        with wrap_read_errors(file):
            for name, size, raw_stream in _open_member_streams(file):
                if file_name and normalize_file_name(name) != file_name:
                    continue
                stream = gzip.GzipFile(fileobj=raw_stream) if name.lower().endswith(".gz") else raw_stream
                if first_bytes and not name.lower().endswith(_PARQUET_SUFFIXES + excel.WORKBOOK_SUFFIXES):
                    yield name, iter([stream.read(first_bytes)])
                else:
                    limiter.check_size(size)
                    yield (
                        name,
                        limiter.read_chunks(
                            stream, _CHUNK_BYTES if max_bytes > MAX_BYTES else max(size, _CHUNK_BYTES)
                        ),
                    )


@contextmanager
def wrap_read_errors(file: str | Path) -> Iterator[None]:
    """Convert I/O, decompression and Polars errors in the block to an `InputError` that names `file`."""
    archive_errors = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError)
    try:
        yield
    except (OSError, EOFError, *archive_errors, pl.exceptions.PolarsError) as error:
        message = f"the file cannot be read ({str(error).partition(chr(10))[0].rstrip(':')[:200]})"
        raise InputError(
            message, "Check that the file is complete and that its format matches its extension", file
        ) from None


def check_row_count(row_count: int, path: str | Path) -> None:
    """Raise an `InputError` if `row_count` exceeds `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise InputError(
            f"the input exceeds the limit of {MAX_ROWS:,} rows", "Use fewer days or fewer vehicles", path
        )


def compute_file_digests(path: Path) -> dict[str, str]:
    """Return the hexadecimal SHA-256 digest of each file at `path`, keyed by file path."""
    return {str(file): hash_file(file) for file in find_files(path)}


def hash_file(file: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the contents of `file`."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass
class _UnpackLimiter:
    """Counts unpacked bytes, and enforces `max_bytes` and `MAX_COMPRESSION_RATIO`."""

    path: Path
    max_bytes: int
    packed_bytes: int
    used_bytes: int = 0

    def check_size(self, extra_bytes: int) -> None:
        if self.used_bytes + extra_bytes > self.max_bytes:
            message = f"the unpacked size exceeds the limit of {describe_size(self.max_bytes)}"
            raise InputError(message, "Use fewer days or fewer vehicles", self.path)
        if self.used_bytes + extra_bytes > max(
            _RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * self.packed_bytes
        ):
            message = f"the input unpacks to more than the limit of {MAX_COMPRESSION_RATIO} times its size"
            raise InputError(message, "If the file is trusted, unpack it first", self.path)

    def read_chunks(self, stream: ByteStream, chunk_bytes: int) -> Iterator[bytes]:
        while chunk := stream.read(chunk_bytes):
            self.check_size(len(chunk))
            self.used_bytes += len(chunk)
            yield chunk


def _is_data_file(name: str) -> bool:
    *directories, file = PurePosixPath(name).parts or ("",)
    is_hidden = any(
        directory.startswith((".", "__MACOSX")) and directory != ".." for directory in directories
    )
    return not is_hidden and not _NON_DATA_NAME_PATTERN.fullmatch(file)


def _open_member_streams(file: Path) -> Iterator[tuple[str, int, ByteStream]]:
    """Yield the name, size in bytes and stream of each data file in an archive, or of `file` itself."""
    if file.name.lower().endswith(_TAR_SUFFIXES):
        with tarfile.open(file) as tar:
            for entry in tar:
                if entry.isfile() and _is_data_file(entry.name) and (stream := tar.extractfile(entry)):
                    yield f"{file}:{entry.name}", entry.size, stream
    elif file.suffix.lower() == ".zip":
        with zipfile.ZipFile(file) as archive:
            for zip_entry in archive.infolist():
                if not zip_entry.is_dir() and _is_data_file(zip_entry.filename):
                    with archive.open(zip_entry) as stream:
                        yield f"{file}:{zip_entry.filename}", zip_entry.file_size, stream
    else:
        with file.open("rb") as stream:
            yield str(file), file.stat().st_size, stream
