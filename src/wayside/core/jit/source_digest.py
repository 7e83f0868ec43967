"""Digests of Wayside's own source code, which key the disk caches of machine code and results."""

import hashlib
import re
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[2]
# Parsing every file with `ast` would slow each start-up. A match in a comment only costs a recompile.
_DOTTED_NAME = re.compile(rb"wayside\.(\w+)")
_IMPORTED_NAMES = re.compile(rb"from wayside import (\([^)]*|.*)")


@cache
def compute_source_digest(module_name: str = "wayside") -> str:
    """Hash the top-level package or module that holds `module_name`, and all that it imports at any depth.

    With "wayside" itself, the digest covers all source files.
    """
    pending = module_name.split(".")[1:2] or [path.stem for path in _ROOT.iterdir()]
    digests: dict[str, bytes] = {}
    while pending:
        if (package := pending.pop()) not in digests:
            digests[package], imported = _scan_package(package)
            pending += imported
    return hashlib.sha256(b"".join(digests[package] for package in sorted(digests))).hexdigest()[:16]


@cache
def _scan_package(package: str) -> tuple[bytes, set[str]]:
    """Return the digest of a top-level package or module, and the top-level names in its source."""
    files = sorted([*(_ROOT / package).rglob("*.py"), *_ROOT.glob(f"{package}.py")])
    source = b"".join(file.read_bytes() for file in files)
    names = [*_DOTTED_NAME.findall(source), *re.findall(rb"\w+", b" ".join(_IMPORTED_NAMES.findall(source)))]
    return hashlib.sha256(source).digest() if files else b"", {name.decode() for name in names}
