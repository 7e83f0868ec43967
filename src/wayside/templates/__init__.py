"""Scenario templates: the demo, and first scenarios for a user's own files."""

from pathlib import Path

DEMO_SCENARIO_PATH = Path(__file__).with_name("demo.toml")
