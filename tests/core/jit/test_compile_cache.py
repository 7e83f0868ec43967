"""The disk cache of machine code, tested on a copy of Wayside with three further packages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import wayside

CALLER = """
from wayside.core.jit.kernels import jit_kernel
{import_statement}

@jit_kernel
def compute():
    return forwarder.get_value()
"""
CALLEE = """
from wayside.core.jit.kernels import jit_helper

@jit_helper
def get_value():
    return {value}
"""
PROGRAM = "from wayside.caller import compute; print(compute(), len(compute.stats.cache_hits))"


@pytest.mark.parametrize(
    "import_statement", ["from wayside import forwarder", "import wayside.forwarder as forwarder"]
)
def test_kernel_is_recompiled_only_after_an_edit_to_a_package_that_it_reaches(
    write_file, tmp_path, import_statement
):
    shutil.copytree(
        Path(wayside.__file__).parent, tmp_path / "wayside", ignore=shutil.ignore_patterns("__pycache__")
    )
    write_file("wayside/caller/__init__.py", CALLER.format(import_statement=import_statement))
    write_file("wayside/forwarder.py", "from wayside.callee import get_value")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "WAYSIDE_CACHE": str(tmp_path / "cache")}

    def run_after_writing(path, source):
        """Return the kernel's result, and the number of times that its machine code came from the cache."""
        write_file(path, source)
        output = subprocess.check_output([sys.executable, "-B", "-c", PROGRAM], env=environment)
        return tuple(map(int, output.split()))

    assert run_after_writing("wayside/callee/__init__.py", CALLEE.format(value=1)) == (1, 0)
    assert run_after_writing("wayside/report/unrelated.py", "VALUE = 0") == (1, 1)
    assert run_after_writing("wayside/callee/__init__.py", CALLEE.format(value=2)) == (2, 0)
