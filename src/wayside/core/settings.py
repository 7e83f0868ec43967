"""The base class and field types of scenario tables: strict keys, relative paths and one-line errors."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from wayside.core.errors import InputError, suggest_closest_name

T = TypeVar("T")


class Settings(BaseModel):
    """One table of a scenario. Defaults are written in scenario syntax, including their units."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_default=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, table: Any) -> Any:
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table if isinstance(table, Mapping) else ():
            if key not in known_keys:
                details = {"key": str(key), "hint": suggest_closest_name(str(key), known_keys)}
                raise PydanticCustomError("unknown_key", "unknown key. {hint}", details)
        return table

    def reject_unused_keys(self, keys: Iterable[str], reason: str) -> None:
        """Raise a `ValueError` if one of `keys`, which have no effect for `reason`, is not its default."""
        for key in (key for key in keys if key in self.model_fields_set):
            field = type(self).model_fields[key]
            if getattr(self, key) != TypeAdapter(field.rebuild_annotation()).validate_python(field.default):
                raise ValueError(f"`{key}` has no effect {reason}. Remove it")

    @classmethod
    def parse(cls, table: object, base_directory: Path = Path(), location: str = "") -> Self:
        """Validate `table`, resolving paths against `base_directory`, or raise `InputError`.

        `location` is the table's dotted key in the scenario, for error messages.
        """
        try:
            return cls.model_validate(table, context={"base_directory": base_directory})
        except ValidationError as error:
            raise _convert_validation_error(error, location) from None


def _convert_validation_error(error: ValidationError, location: str) -> InputError:
    """Convert the first of pydantic's errors to an `InputError` located by dotted key."""
    first_error = error.errors()[0]
    context = first_error.get("ctx", {})
    for part in (*first_error["loc"], *([context["key"]] if first_error["type"] == "unknown_key" else [])):
        if isinstance(part, int):
            location += f"[{part + 1}]"
        elif not part.startswith("<"):  # The tag of a union's member is not a key.
            location += f".{part}" if location else part
    if first_error["type"] == "missing":
        return InputError("this required key is missing", "Add it", location=location)
    if first_error["type"] == "model_type":
        return InputError(
            f"{first_error['input']!r} is not a table", "Write it as { key = value }", location=location
        )
    if first_error["type"] in ("value_error", "unknown_key"):
        return InputError(first_error["msg"].removeprefix("Value error, "), location=location)
    return InputError(
        f"invalid value {first_error['input']!r}",
        first_error["msg"].replace("Input", "It"),
        location=location,
    )


def get_base_directory(info: ValidationInfo) -> Path:
    """Return the absolute directory that the scenario's paths are relative to."""
    return Path((info.context or {}).get("base_directory", ".")).absolute()


def _resolve_data_path(path: Path, info: ValidationInfo) -> Path:
    return (get_base_directory(info) / path.expanduser()).resolve()


def _convert_to_pair(value: object) -> object:
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise ValueError(f"a range needs 2 values, got {len(value)}. Write one value, or [minimum, maximum]")
    return value


def _check_range_order(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(
            f"the range's minimum {pair[0]} exceeds its maximum {pair[1]}. Write the minimum first"
        )
    return pair


def cast_default(value: object) -> Any:
    """Return `value` typed as `Any`, so that a default in scenario syntax, such as "200 m", type-checks."""
    return value


DataPath = Annotated[Path, AfterValidator(_resolve_data_path)]
Count = Annotated[int, Field(ge=1, strict=True)]
Proportion = Annotated[float, Field(ge=0, le=1)]
ValueRange = Annotated[tuple[T, T], BeforeValidator(_convert_to_pair), AfterValidator(_check_range_order)]
"""One value, or `[minimum, maximum]` for a uniform draw."""
