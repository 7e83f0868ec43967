"""The `[learning]` table of a scenario."""

from typing import Annotated

from pydantic import Field

from wayside.core.registry import AlgorithmEntries, AlgorithmEntryField
from wayside.core.settings import Count, Proportion, cast_default
from wayside.learning.workload.settings import TaskSettings
from wayside.ml.settings import CompressionSettings, PrivacySettings, RoundSettings, TrainingSettings
from wayside.study import StudySettings


class LearningSettings(StudySettings, TrainingSettings, RoundSettings):
    """The keys of `[learning]`: schemes, task, stopping criteria, local training and round timing."""

    algorithms: AlgorithmEntries = cast_default(["all", "random"])
    task: TaskSettings = cast_default("congestion")
    aggregation: AlgorithmEntryField = cast_default("fedavg")
    compression: CompressionSettings | None = None
    privacy: PrivacySettings | None = None
    rounds: Annotated[Count, Field(le=1_000_000)] = 30
    target_accuracy: Proportion | None = None
    score_every: Count | None = None
