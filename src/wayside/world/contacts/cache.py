"""A disk cache of contacts, keyed by a hash of the tracks, the radio range and the source code."""

from wayside.core.disk_cache import load_or_compute_arrays
from wayside.core.jit.source_digest import compute_source_digest
from wayside.world.contacts.intervals import Contacts, find_contacts
from wayside.world.mobility.tracks import Tracks


def load_or_find_contacts(vehicles: Tracks, radio_range: float, sites: Tracks | None = None) -> Contacts:
    """Return the result of `find_contacts`, from the disk cache if present."""
    track_sets = (vehicles, sites) if sites else (vehicles,)
    arrays = [array for tracks in track_sets for array in (tracks.points, tracks.offsets, tracks.vehicle)]
    key_parts = [compute_source_digest(__name__), radio_range, *arrays]
    return Contacts(
        **load_or_compute_arrays(
            "contacts", key_parts, lambda: vars(find_contacts(vehicles, radio_range, sites))
        )
    )
