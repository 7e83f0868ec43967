import os
from pathlib import Path

import pytest
from hypothesis import settings

# Before Wayside is imported: the tests keep their compiled code out of the user's own cache.
os.environ.setdefault("WAYSIDE_CACHE", str(Path(__file__).parent.parent / ".pytest_cache" / "wayside"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_directory():
    if not os.environ.get("WAYSIDE_SHARED"):
        pytest.skip("WAYSIDE_SHARED does not name the directory of public data sets")
    return Path(os.environ["WAYSIDE_SHARED"]).resolve()


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write_file


@pytest.fixture
def run_command(capsys):
    """Run the command line, and return its status, output and errors."""
    from wayside.cli import main

    def run_command(*arguments):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run_command
