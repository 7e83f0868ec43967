"""Conversion of a contact trace to movement, and export of a world's contacts as a trace."""

from typing import BinaryIO

import numpy as np
import polars as pl

from wayside.core.errors import InputError
from wayside.io.read_statistics import OUTSIDE_WINDOW
from wayside.io.traces.contacts import ContactLog
from wayside.world.contacts.intervals import LINK_DOWN, Contacts, build_link_events
from wayside.world.mobility.generator_settings import MAX_VEHICLES
from wayside.world.mobility.movement import Movement, resolve_time_window
from wayside.world.mobility.reference_frames import WorldClock
from wayside.world.mobility.tracks import Tracks
from wayside.world.settings import TraceSettings
from wayside.world.world import World


def build_contact_trace_movement(
    log: ContactLog, settings: TraceSettings, event_times: list[float]
) -> Movement:
    """Return a `Movement` with the contacts of `log`, whose nodes are always present at the origin.

    For a trace timed in seconds, the default time window also spans `event_times` (s).
    """
    if len(log.node_names) > MAX_VEHICLES:
        raise InputError(
            f"the contact trace has {len(log.node_names):,} nodes",
            f"Use at most {MAX_VEHICLES:,}",
            settings.path,
        )
    event_times = event_times if log.calendar.kind == "seconds" else []
    last_time = max(log.end_time + settings.sighting, *event_times, log.start_time)
    start, end = resolve_time_window(settings, log.calendar, min([log.start_time, *event_times]), last_time)
    is_zero_length = pl.col("end") == pl.col("start")
    rows = log.rows.with_columns(pl.col("end") + is_zero_length * settings.sighting)
    is_in_window = (pl.col("start") <= end) & ((pl.col("end") > start) | (pl.col("start") >= start))
    outside_count = _count_file_rows(log, rows.filter(~is_in_window))
    rows = rows.filter(is_in_window).with_columns(pl.col("start", "end").clip(start, end) - start)
    read_statistics = log.read_statistics.copy_with_dropped({OUTSIDE_WINDOW: outside_count})
    read_statistics.check_row_loss(settings.path)
    tracks = Tracks.from_static_positions(np.zeros((len(log.node_names), 2)), end - start)
    return Movement(
        tracks,
        log.node_names,
        end - start,
        WorldClock(start, log.calendar),
        read_statistics=read_statistics,
        contacts=_merge_overlapping_contacts(rows),
        has_explicit_bounds=(settings.start is not None, settings.end is not None),
    )


def _count_file_rows(log: ContactLog, contacts: pl.DataFrame) -> int:
    """Return the number of file rows that `contacts` came from.

    A contact list has one row per contact. An event file has two, or one if the link never goes down.
    """
    if log.read_statistics.rows_kept <= log.rows.height:
        return contacts.height
    unclosed_count = min(
        2 * log.rows.height - log.read_statistics.rows_kept, int((contacts["end"] >= log.end_time).sum())
    )
    return 2 * contacts.height - unclosed_count


def describe_zero_length_contacts(movement: Movement) -> list[str]:
    """Return a list with one note if at least 5% of the contacts have zero duration, else empty."""
    contacts = movement.contacts
    if not contacts or (share := np.mean(contacts.end == contacts.start)) < 0.05:
        return []
    return [
        f"{share:.0%} of the contacts have no length and carry nothing. `mobility.sighting` gives them one."
    ]


def _merge_overlapping_contacts(rows: pl.DataFrame) -> Contacts:
    """Merge each pair's overlapping contacts, which two radios or extended sightings can produce."""
    rows = rows.sort("a", "b", "start")
    previous_end, previous_start = (
        time.shift().over("a", "b") for time in (pl.col("end").cum_max(), pl.col("start"))
    )
    starts_new_run = ((pl.col("start") >= previous_end) & (pl.col("start") > previous_start)).fill_null(True)
    runs = rows.group_by(starts_new_run.cum_sum().alias("run")).agg(
        pl.col("a", "b", "start").min(), pl.col("end").max()
    )
    return Contacts(
        **{column.name: column.to_numpy(writable=True) for column in runs.drop("run").sort("start", "a", "b")}
    )


def write_contact_events(world: World, file: BinaryIO) -> int:
    """Write The ONE's `CONN` events, with sites numbered after vehicles. Returns the number of contacts."""
    parts = [
        world.vehicle_contacts,
        *([world.site_contacts.offset_site_indices(world.vehicle_count)] if len(world.sites) else []),
    ]
    link_events = build_link_events(Contacts.from_parts(parts))
    state = pl.when(pl.col("until") == LINK_DOWN).then(pl.lit("down")).otherwise(pl.lit("up"))
    table = pl.DataFrame({name: link_events[name] for name in ("time", "until", "a", "b")})
    table.select("time", pl.lit("CONN"), "a", "b", state.alias("state")).write_csv(
        file, include_header=False, separator=" ", float_precision=4, float_scientific=False
    )
    for index, name in enumerate(world.movement.vehicle_names + world.sites.names):
        file.write(f"# {index} is {' '.join(name.split())}\n".encode())
    return len(link_events) // 2
