"""Contact intervals between nodes, and the link events derived from them."""

from dataclasses import dataclass

import numpy as np

from wayside.core.arrays import Array, BoolArray, FloatArray, IdArray, IntArray
from wayside.world.contacts.search import CONTACT_DTYPE, detect_contacts
from wayside.world.contacts.spatial_index import TimeSlice
from wayside.world.mobility.tracks import Tracks

LINK_EVENT_DTYPE = np.dtype(
    [("time", np.float64), ("until", np.float64), ("a", np.int32), ("b", np.int32), ("contact", np.int64)]
)
LINK_DOWN = -1.0
"""The `until` value of a link-down event."""

_SPEED_SAMPLES = 4096


@dataclass(frozen=True)
class Contacts:
    """Contacts of nodes `a` and `b` from `start` to `end` (s), normally sorted by `start`.

    Between vehicles `a < b`. In a contact with a site, `a` is the vehicle and `b` the site.
    """

    a: IdArray
    b: IdArray
    start: FloatArray
    end: FloatArray

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: IntArray | BoolArray) -> "Contacts":
        return Contacts(self.a[rows], self.b[rows], self.start[rows], self.end[rows])

    def offset_site_indices(self, first_site: int) -> "Contacts":
        """Return these site contacts with `first_site` added to each site index `b`."""
        return Contacts(self.a, self.b + np.int32(first_site), self.start, self.end)

    @classmethod
    def from_parts(cls, parts: list["Contacts"]) -> "Contacts":
        """Concatenate `parts` without sorting."""
        return cls(
            *(
                np.concatenate(columns)
                for columns in zip(*(vars(part).values() for part in parts), strict=True)
            )
        )

    @classmethod
    def from_records(cls, batches: list[Array]) -> "Contacts":
        """Concatenate record arrays of `CONTACT_DTYPE` without sorting."""
        batches = batches or [np.zeros(0, CONTACT_DTYPE)]
        return cls(
            **{name: np.concatenate([batch[name] for batch in batches]) for name in CONTACT_DTYPE.names or ()}
        )


def build_link_events(contacts: Contacts) -> Array:
    """Return the link-up and link-down events of `contacts` as `LINK_EVENT_DTYPE`, sorted by time.

    At equal times, existing links go down first, then new links go up, then zero-length links go down.
    """
    start, end = contacts.start, contacts.end
    positive_length, zero_length = np.flatnonzero(end > start), np.flatnonzero(end <= start)
    time = np.concatenate([end[positive_length], start, end[zero_length]])
    order = np.argsort(time, kind="stable")
    contact = np.concatenate([positive_length, np.arange(len(start)), zero_length])[order]
    is_link_up = (order >= len(positive_length)) & (order < len(positive_length) + len(start))
    events = np.empty(len(order), LINK_EVENT_DTYPE)
    events["time"], events["until"] = time[order], np.where(is_link_up, end[contact], LINK_DOWN)
    events["a"], events["b"], events["contact"] = contacts.a[contact], contacts.b[contact], contact
    return events


def find_contacts(vehicles: Tracks, radio_range: float, sites: Tracks | None = None) -> Contacts:
    """Return all contacts within `radio_range` (m) among `vehicles`, or with `sites` if given.

    Entry and exit times are solved exactly, not sampled.
    """
    if not len(vehicles.points):
        return Contacts.from_records([])
    mean_speed = float(
        np.mean(vehicles.compute_speeds(vehicles.find_segments(*vehicles.sample_presence(_SPEED_SAMPLES))))
    )
    # A time slice of about two ranges of travel balances bounding box size against slice count.
    slice_duration = float(np.clip(2 * max(radio_range, 100.0) / max(mean_speed, 1e-9), 5.0, 300.0))
    batches = detect_contacts(
        vehicles,
        sites,
        TimeSlice(
            radio_range, slice_duration, cell_size=2.5 * max(radio_range, 100.0, mean_speed * slice_duration)
        ),
    )
    return Contacts.from_records([_sort_batch(batch) for batch in batches])


def _sort_batch(batch: Array) -> Array:
    batch = batch[np.argsort(batch["start"])]
    # Ties are rare, so sorting only them by three keys is much faster than sorting all rows.
    is_tied = batch["start"][1:] == batch["start"][:-1]
    rows = (
        np.flatnonzero(np.append(is_tied, False) | np.append(False, is_tied))
        if len(batch)
        else np.zeros(0, int)
    )
    ties = batch[rows]
    batch[rows] = ties[np.lexsort((ties["b"], ties["a"], ties["start"]))]
    return batch
