"""The movement, sites and radio settings of one seed, and the contacts derived from them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from wayside.core.arrays import Array, FloatArray, IdArray
from wayside.core.errors import InputError
from wayside.io.read_statistics import ReadStatistics
from wayside.world.contacts.cache import load_or_find_contacts
from wayside.world.contacts.coverage import Coverage
from wayside.world.contacts.intervals import Contacts
from wayside.world.mobility.movement import Movement
from wayside.world.mobility.tracks import Tracks
from wayside.world.radio.channel import Channel
from wayside.world.radio.settings import RadioSettings
from wayside.world.sites.layout import Sites


@dataclass(frozen=True, eq=False)
class World:
    """Movement, sites and radio from time 0 to `duration`. Metrics start at `warmup`."""

    movement: Movement
    sites: Sites
    radio: RadioSettings
    warmup: float
    read_statistics: dict[Path, ReadStatistics] = field(default_factory=dict)
    """Counts of kept and dropped rows for the trace and the site file, by path."""
    notes: list[str] = field(default_factory=list)

    @property
    def tracks(self) -> Tracks:
        """The tracks of all vehicles."""
        return self.movement.tracks

    @property
    def duration(self) -> float:
        """The simulated time in seconds, including the warm-up."""
        return self.movement.duration

    @property
    def vehicle_count(self) -> int:
        """The number of vehicles."""
        return len(self.movement.vehicle_names)

    @property
    def has_positions(self) -> bool:
        """Whether the tracks hold actual positions; False for a contact trace or a log without mobility."""
        return self.movement.contacts is None

    @cached_property
    def vehicle_contacts(self) -> Contacts:
        """Vehicle-to-vehicle contacts: those of a contact trace, or else computed from the tracks."""
        recorded_contacts = self.movement.contacts
        return (
            load_or_find_contacts(self.tracks, self.radio.range)
            if recorded_contacts is None
            else recorded_contacts
        )

    @cached_property
    def site_contacts(self) -> Contacts:
        """Contacts between vehicles (`a`) and sites (`b`) within `radio.site_range`."""
        return load_or_find_contacts(
            self.tracks,
            self.radio.site_range,
            Tracks.from_static_positions(self.sites.positions, self.duration),
        )

    @cached_property
    def coverage(self) -> Coverage:
        """The intervals in which each vehicle is served by a site."""
        return Coverage.from_contacts(self.site_contacts, self.vehicle_count)

    def create_channel(self, seed: int) -> Channel:
        """Return the radio channel whose random fields are determined by `seed`."""
        return Channel(self.radio, self.tracks, self.sites.positions, seed)

    def find_serving_sites(self, vehicles: Array, times: FloatArray) -> IdArray:
        """Return the nearest site in range of each vehicle at the corresponding time (s), or -1."""
        trajectories = self.tracks.find_trajectories(vehicles, times)
        is_present, serving_sites = trajectories >= 0, np.full(len(times), -1, np.int32)
        serving_sites[is_present] = self.sites.find_nearest_sites(
            self.tracks.interpolate_positions(trajectories[is_present], times[is_present]),
            self.radio.site_range,
        )
        return serving_sites

    def require_sites(self, feature_name: str) -> None:
        """Raise an `InputError` that names `feature_name` if the world has no sites."""
        if not len(self.sites):
            raise InputError(
                f"{feature_name} needs roadside units", "Add a [sites] table with a `count` or a `path`"
            )
