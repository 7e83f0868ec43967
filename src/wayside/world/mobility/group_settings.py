"""The settings of the generator "groups"."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from wayside.core.settings import Count, DataPath, Proportion, Settings, ValueRange, cast_default
from wayside.units import LENGTH, Elapsed, Length, Speed
from wayside.world.mobility.generator_settings import MAX_VEHICLES, GeneratorSettings, VehicleCount

Coordinate = Annotated[
    float, BeforeValidator(LENGTH.parse), PlainSerializer(LENGTH.format_value), Field(ge=-1e8, le=1e8)
]


class PointsOfInterestSettings(Settings):
    """A file of points, and the share of trips that go to one of them."""

    path: DataPath
    share: Proportion


class NodeGroupSettings(Settings):
    """The size and movement model of one group of nodes."""

    count: VehicleCount
    movement: Literal["shortest-path", "map-walk", "route", "random-waypoint", "stationary"] = "shortest-path"
    speed: ValueRange[Annotated[Speed, Field(le=1000)]] = cast_default("1 m/s")
    pause: ValueRange[Elapsed] = cast_default("0 s")
    maps: list[Count] = cast_default([])
    interests: list[PointsOfInterestSettings] = cast_default([])
    route: DataPath | None = None
    back_and_forth: bool = False
    first_stop: Count | None = None
    place: tuple[Coordinate, Coordinate] = cast_default(["0 m", "0 m"])

    @model_validator(mode="after")
    def _check_route_and_interests(self) -> Self:
        if (self.movement == "route") != (self.route is not None):
            raise ValueError('`route` and movement = "route" require each other. Set both or neither')
        if sum(interest.share for interest in self.interests) > 1 + 1e-9:
            raise ValueError("the `share` values of `interests` add up to more than 1. Reduce them")
        return self

    @property
    def uses_map(self) -> bool:
        """Whether the movement model needs a road graph."""
        return self.movement not in ("random-waypoint", "stationary")


class GroupsSettings(GeneratorSettings):
    """Groups that move as in The ONE: on WKT maps, along routes, or between random waypoints."""

    generator: Literal["groups"] = "groups"
    groups: Annotated[dict[str, NodeGroupSettings], Field(min_length=1)]
    maps: list[DataPath] = cast_default([])
    area: tuple[Annotated[Length, Field(ge=10)], Annotated[Length, Field(ge=10)]] = cast_default(
        ["1 km", "1 km"]
    )
    settling: Annotated[Elapsed, Field(le=1e6)] = cast_default("0 s")

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        for name, group in self.groups.items():
            if group.uses_map and max(group.maps, default=1) > len(self.maps):
                raise ValueError(
                    f'the group "{name}" needs map {max(group.maps, default=1)}. Add it to `maps`'
                )
        if self.vehicle_count > MAX_VEHICLES:
            raise ValueError(f"the groups have {self.vehicle_count:,} nodes. Use at most {MAX_VEHICLES:,}")
        return self

    @property
    def vehicle_count(self) -> int:
        """The total number of nodes in all groups."""
        return sum(group.count for group in self.groups.values())
