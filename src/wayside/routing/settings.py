"""The `[routing]` table of a scenario."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from wayside.core.registry import AlgorithmEntries, AlgorithmEntry
from wayside.core.settings import Count, Proportion, Settings, ValueRange, cast_default
from wayside.io.settings import FILE_OR_GENERATOR, TableSource
from wayside.routing.orders import DropPolicy, QueueOrder
from wayside.study import StudySettings
from wayside.units import Duration, Elapsed, Size

CopyCount = Annotated[Count, Field(le=65535)]
_DEFAULT_MESSAGE_SIZE = "500 kB"
_SPRAY_CURVES = {"Spray and Wait, by copies": False, "The same, with acknowledgements": True}
_SHARE_OR_GROUPS = Discriminator(lambda value: "<groups>" if isinstance(value, list) else "<share>")


class MessageSettings(Settings):
    """A message generator: its interval, message size, endpoints and active period."""

    every: ValueRange[Duration] = cast_default("30 s")
    size: ValueRange[Size] = cast_default(_DEFAULT_MESSAGE_SIZE)
    pattern: Literal["vehicle-to-vehicle", "vehicle-to-site", "site-to-vehicle"] = "vehicle-to-vehicle"
    sources: str | None = None
    destinations: str | None = None
    start: Elapsed = cast_default("0 s")
    end: Duration | None = None

    @model_validator(mode="after")
    def _validate_groups(self) -> Self:
        if (self.destinations and self.pattern.endswith("site")) or (
            self.sources and self.pattern.startswith("site")
        ):
            raise ValueError(
                f'`sources` and `destinations` select vehicles, but `pattern` is "{self.pattern}". '
                "Remove the key for the site endpoint"
            )
        return self


def _require_single_pattern(generators: list[MessageSettings]) -> list[MessageSettings]:
    if len({generator.pattern for generator in generators}) != 1:
        raise ValueError(
            "all message generators must have the same `pattern`, "
            f"got {[generator.pattern for generator in generators]}"
        )
    return generators


class MessageFile(TableSource):
    """A file of messages. `size` applies if the file has no size column."""

    size: Size = cast_default(_DEFAULT_MESSAGE_SIZE)


class RoutingSettings(StudySettings):
    """The routers, workload, buffers and engine settings of a routing study."""

    algorithms: AlgorithmEntries = cast_default(["epidemic", "prophet", "spray-and-wait"])
    messages: Annotated[
        Annotated[MessageFile, Tag("<file>")]
        | Annotated[MessageSettings, Tag("<made>")]
        | Annotated[list[MessageSettings], AfterValidator(_require_single_pattern), Tag("<several>")],
        FILE_OR_GENERATOR,
    ] = cast_default({})
    ttl: Duration | None = None
    buffer: Size | None = None
    buffers: dict[str, Size] = cast_default({})
    sites: Literal["off", "relay", "wired"] | None = None
    selfish: Annotated[
        Annotated[Proportion, Tag("<share>")] | Annotated[list[str], Tag("<groups>")], _SHARE_OR_GROUPS
    ] = 0.0
    setup_time: Elapsed = cast_default("0 s")
    send_order: QueueOrder = "random"
    drop: DropPolicy = "router"
    acknowledge: bool = False
    spray_curve: list[CopyCount] = cast_default([2, 4, 8, 16, 32, 64])

    comparison_keys = StudySettings.comparison_keys | {"spray_curve"}

    def get_event_source(self) -> TableSource | None:
        """Return the message file, or None if messages are generated."""
        return self.messages if isinstance(self.messages, MessageFile) else None

    def get_reference_curves(self) -> dict[str, list[AlgorithmEntry]]:
        """Return Spray and Wait entries for each `spray_curve` count, without and with acknowledgements.

        The curves are empty unless several algorithms are compared.
        """
        counts = sorted(set(self.spray_curve)) if len(self.algorithms) > 1 else []
        return {
            curve: [
                AlgorithmEntry("spray-and-wait", str(copies), {"copies": copies, "acknowledge": acknowledge})
                for copies in counts
            ]
            for curve, acknowledge in _SPRAY_CURVES.items()
        }

    @property
    def pattern(self) -> str:
        """The generators' common traffic pattern, or "file" for a message file."""
        return self.generators[0].pattern if self.generators else "file"

    @property
    def generators(self) -> list[MessageSettings]:
        """The message generators; empty for a message file."""
        entries = self.messages if isinstance(self.messages, list) else [self.messages]
        return [generator for generator in entries if isinstance(generator, MessageSettings)]

    @property
    def site_role(self) -> str:
        """The value of `sites`, by default "wired" for site-to-vehicle messages and otherwise "off".

        A message for a vehicle is unlikely to be delivered if only its source site holds it.
        """
        return self.sites or ("wired" if self.pattern == "site-to-vehicle" else "off")
