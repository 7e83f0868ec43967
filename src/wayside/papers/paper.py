"""The definition of one paper's reproduction: its data set, experiments and claims."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from wayside.papers.claims import Claim

ScenarioChanges: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class PaperDataset:
    """Scenario changes that select a data set, and a note if it is a substitute for the paper's."""

    changes: ScenarioChanges
    substitution_note: str = ""


@dataclass(frozen=True)
class PaperExperiment:
    """One experiment, defined as changes to the paper's base scenario."""

    name: str
    title: str
    changes: ScenarioChanges


@dataclass(frozen=True)
class Paper:
    """A paper to reproduce. `quick_changes` reduces its scenario for a quick run."""

    name: str
    citation: str
    study: str
    resolve_dataset: Callable[[Path | None], PaperDataset]
    experiments: list[PaperExperiment]
    quick_changes: ScenarioChanges
    claims: list[Claim]
    """The paper's claims, followed by comparisons of Wayside's algorithm with the paper's method."""

    @property
    def scenario_path(self) -> Path:
        """The path of the base scenario, `<name>.toml` in this package."""
        return Path(__file__).with_name(f"{self.name}.toml")
