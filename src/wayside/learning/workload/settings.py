"""The `task` of a `[learning]` table."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from wayside.core.errors import suggest_closest_name
from wayside.core.settings import Count, DataPath, Proportion, Settings, cast_default
from wayside.units import Duration, Speed


class CongestionSettings(Settings):
    """Speed-class forecasting: the `horizon` (s), and the `speeds` (m/s) that separate the classes."""

    name: Literal["congestion"] = "congestion"
    horizon: Duration = cast_default("3 min")
    speeds: Annotated[list[Speed], Field(min_length=1)] = cast_default(["10 km/h", "20 km/h"])
    per_vehicle: Count = 256


class SplitSettings(Settings):
    """How a dataset is partitioned: with a dominant class (`skew`), or by Dirichlet proportions."""

    per_vehicle: Count | None = None
    skew: Proportion | None = None
    dirichlet: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _check_single_split_method(self) -> Self:
        if self.skew is not None and self.dirichlet is not None:
            raise ValueError(
                f"`skew` ({self.skew}) and `dirichlet` ({self.dirichlet}) are mutually exclusive. "
                "Remove one of them"
            )
        return self


class ImageSettings(SplitSettings):
    """Image classification on MNIST or Fashion-MNIST."""

    name: Literal["mnist", "fashion-mnist"]
    path: DataPath | None = None
    download: bool = False


class ArraySettings(SplitSettings):
    """Classification of a user's arrays, from an .npz file (`path`) or from Python (`data`)."""

    name: Literal["arrays"] = "arrays"
    path: DataPath | None = None
    data: Mapping[str, Any] | None = None
    test_share: Annotated[float, Field(gt=0, lt=1)] | None = None

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if (self.path is None) == (self.data is None):
            raise ValueError("the task needs one source of arrays. Set exactly one of `path` and `data`")
        return self


_TAG_BY_TASK_NAME = {
    "congestion": "<trace>",
    "mnist": "<images>",
    "fashion-mnist": "<images>",
    "arrays": "<arrays>",
}


def _normalize_task(task: Any) -> Any:
    """Convert a task name or table to a table with a valid `name`. Parsed settings are returned as is."""
    if isinstance(task, Settings):
        return task
    table = dict(task) if isinstance(task, Mapping) else {"name": task}
    name = str(table.setdefault("name", "arrays" if table.keys() & {"path", "data"} else "congestion"))
    if name not in _TAG_BY_TASK_NAME:
        raise ValueError(f'there is no task "{name}". {suggest_closest_name(name, _TAG_BY_TASK_NAME)}')
    return table


TaskSettings: TypeAlias = Annotated[
    Annotated[CongestionSettings, Tag("<trace>")]
    | Annotated[ImageSettings, Tag("<images>")]
    | Annotated[ArraySettings, Tag("<arrays>")],
    Discriminator(lambda task: _TAG_BY_TASK_NAME[task["name"] if isinstance(task, Mapping) else task.name]),
    BeforeValidator(_normalize_task),
]
