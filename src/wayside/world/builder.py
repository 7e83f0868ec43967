"""Construction of each seed's `World` from the scenario settings."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from wayside.core.arrays import FloatArray
from wayside.core.errors import InputError
from wayside.core.last_value_cache import LastValueCache
from wayside.io.maps.sites import SiteTable, read_sites
from wayside.io.traces.contacts import ContactLog
from wayside.io.traces.detection import read_trace
from wayside.units import describe_duration
from wayside.world.contacts.contact_traces import build_contact_trace_movement, describe_zero_length_contacts
from wayside.world.contacts.intervals import Contacts
from wayside.world.mobility.city.generator import START_TIME_OF_DAY, generate_city_tracks
from wayside.world.mobility.generator_settings import GeneratorSettings
from wayside.world.mobility.group_settings import GroupsSettings
from wayside.world.mobility.line_assignments import LineAssignments
from wayside.world.mobility.movement import Movement, build_movement, project_to_meters
from wayside.world.mobility.reference_frames import Projection, WorldClock
from wayside.world.mobility.simple_roads import (
    compute_corridor_site_positions,
    compute_parked_site_positions,
    generate_corridor_tracks,
    generate_parked_tracks,
)
from wayside.world.mobility.tracks import TIME, Tracks, X
from wayside.world.radio.settings import RadioSettings
from wayside.world.settings import (
    CitySettings,
    CorridorSettings,
    MobilitySettings,
    ParkedSettings,
    SiteSettings,
    TraceSettings,
)
from wayside.world.sites.layout import Sites, project_site_positions
from wayside.world.world import World


def _load_trace(settings: TraceSettings) -> Movement | ContactLog:
    trace = read_trace(settings)
    try:
        if isinstance(trace, ContactLog):
            settings.reject_unused_keys(["max_gap", "max_speed", "max_distance"], "on a contact trace")
        else:
            settings.reject_unused_keys(["sighting"], "on a trace of positions")
    except ValueError as error:
        raise InputError(str(error), location="mobility") from None
    return trace if isinstance(trace, ContactLog) else build_movement(trace, settings)


@dataclass(frozen=True)
class WorldBuilder:
    """Builds worlds: one shared by all seeds for a trace, and one per seed for a generator."""

    mobility: MobilitySettings | None
    sites: SiteSettings | None
    radio: RadioSettings
    warmup: float
    event_times: list[float] = field(default_factory=list)
    """Times (s) that a contact trace is extended to include, unless `start` and `end` are set."""
    input_cache: LastValueCache = field(default_factory=LastValueCache)

    def build_world(self, seed: int) -> World:
        """Return the world for `seed`, which only affects generated movement."""
        if self.mobility is None:
            return self._build_single_cache_world()
        if isinstance(self.mobility, TraceSettings):
            return self._trace_world
        return self._assemble_world(self._generate_movement(self.mobility, seed))

    @cached_property
    def _trace_world(self) -> World:
        assert isinstance(self.mobility, TraceSettings)
        _ = self._site_table  # Read the small site file first, so that its errors are reported early.
        settings = self.mobility
        trace = self.input_cache("trace", settings, lambda: _load_trace(settings))
        return (
            self._build_contact_trace_world(trace, settings)
            if isinstance(trace, ContactLog)
            else self._assemble_world(trace)
        )

    def _build_single_cache_world(self) -> World:
        """Build the world for a request log without mobility: one site and one vehicle at the origin."""
        duration, origin = self.event_times[-1] - self.event_times[0] + 1, np.zeros((1, 2))
        movement = Movement(
            Tracks.from_static_positions(origin, duration),
            ["0"],
            duration,
            contacts=Contacts.from_records([]),
        )
        radio = self.radio.model_copy(update={"rate": self.radio.nominal_rate})
        return replace(self._assemble_world(movement), sites=Sites.from_positions(origin, 0), radio=radio)

    def _build_contact_trace_world(self, log: ContactLog, settings: TraceSettings) -> World:
        if self.sites or self.radio.model:
            key = "sites" if self.sites else "radio.model"
            raise InputError(
                f"`{key}` needs positions, but a contact trace has no positions",
                f"Remove `{key}`, or use a GPS trace",
                location=key,
            )
        world = self._assemble_world(build_contact_trace_movement(log, settings, self.event_times))
        radio = self.radio.model_copy(update={"rate": self.radio.nominal_rate})
        return replace(world, radio=radio, notes=describe_zero_length_contacts(world.movement))

    @cached_property
    def _site_table(self) -> SiteTable | None:
        return read_sites(self.sites.path, self.sites.columns) if self.sites and self.sites.path else None

    def _generate_movement(self, settings: GeneratorSettings, seed: int) -> Movement:
        lines, clock, projection = None, WorldClock(settings.start), None
        if isinstance(settings, CitySettings):
            tracks, lines = generate_city_tracks(settings, seed)
            clock = WorldClock.from_time_of_day(settings.start, START_TIME_OF_DAY)
        elif isinstance(settings, CorridorSettings):
            tracks = generate_corridor_tracks(settings, seed)
        elif isinstance(settings, GroupsSettings):
            from wayside.world.mobility.groups import generate_group_tracks

            tracks, lines = generate_group_tracks(settings, seed)
        else:
            assert isinstance(settings, ParkedSettings)
            projection = project_to_meters(self._site_table.rows)[0] if self._site_table else None
            positions = self._get_fixed_site_positions(projection)
            positions = np.zeros((1, 2)) if positions is None else positions
            tracks = generate_parked_tracks(settings, positions, self.radio.site_range, seed)
        tracks.points[:, TIME] -= settings.start
        duration = settings.end - settings.start
        tracks = tracks.clip_to_interval(0.0, duration)
        if not len(tracks.points):
            raise InputError(
                f"no vehicle is present from `start` ({settings.start:g} s) to `end` ({settings.end:g} s)",
                "Set an earlier `start` or a later `end`",
                location="mobility",
            )
        names = [str(index) for index in range(settings.vehicle_count)]
        return Movement(
            tracks,
            names,
            duration,
            clock,
            projection,
            line_assignments=LineAssignments.from_fixed_lines(lines) if lines else None,
            has_explicit_bounds=(True, "end" in settings.model_fields_set),
        )

    def _get_fixed_site_positions(self, projection: Projection | None) -> FloatArray | None:
        """Return the site positions (m), or None if there are no sites or they depend on the traffic."""
        if self.sites is None:
            return None
        if self._site_table:
            try:
                return project_site_positions(self._site_table, projection)
            except InputError as error:
                raise error.with_location(self.sites.path or "") from None
        if isinstance(self.mobility, CorridorSettings):
            return compute_corridor_site_positions(self.mobility, self.sites.count or 0)
        if isinstance(self.mobility, ParkedSettings):
            return compute_parked_site_positions(self.sites.count or 0, self.radio.site_range)
        return None

    def _assemble_world(self, movement: Movement) -> World:
        """Combine `movement` with the radio settings and the sites, placing those if necessary."""
        if self.warmup >= movement.duration:
            message = (
                f"`warmup` ({describe_duration(self.warmup)}) leaves nothing of the simulated time "
                f"({describe_duration(movement.duration)})"
            )
            raise InputError(message, "Set `warmup` below the simulated time", location="warmup")
        read_statistics = {}
        if isinstance(self.mobility, TraceSettings) and movement.read_statistics:
            read_statistics[self.mobility.path] = movement.read_statistics
        if self.sites is None:
            return World(
                movement, Sites.from_positions(np.zeros((0, 2)), 0), self.radio, self.warmup, read_statistics
            )
        positions, notes = self._get_fixed_site_positions(movement.projection), []
        if positions is None:
            history = movement.tracks.clip_to_interval(0.0, self.warmup) if self.warmup else None
            if history is None or not len(history.points):
                history = movement.tracks
                notes.append(
                    "With no warm-up traffic to go by, the sites are placed by the whole run's traffic."
                )
            from wayside.world.sites.placement.automatic import optimize_site_positions

            positions = optimize_site_positions(history, self.sites.count or 0, self.radio.site_range)
        table = self._site_table
        sites = Sites.from_positions(
            positions, self.sites.neighbours, table.rows["site"].to_list() if table else None
        )
        if table and self.sites.path:
            read_statistics[self.sites.path] = table.read_statistics
        world = World(movement, sites, self.radio, self.warmup, read_statistics, notes)
        if table and not len(world.site_contacts):
            distance = np.linalg.norm(
                positions - np.median(movement.tracks.points[:, X:], axis=0), axis=1
            ).min()
            raise InputError(
                f"no vehicle ever comes within range of these sites; the nearest is {distance / 1e3:,.1f} km "
                "from the median track position",
                "Check that the coordinates are not swapped, and `radio.site_range`",
                self.sites.path or "",
            )
        return world
