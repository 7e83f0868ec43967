"""Forecasts which sites will serve each vehicle in the next slot."""

import numpy as np

from wayside.caching.surroundings import Surroundings, VehicleSnapshot
from wayside.core.arrays import FloatArray, IdArray, IntArray

_SAMPLE_FRACTIONS = (np.arange(8) + 0.5) / 8
_CELLS_PER_RANGE = 4


def compute_current_site_shares(surroundings: Surroundings, site_count: int) -> FloatArray:
    """Return an array of shape (sites, vehicles) with 1 at each vehicle's current serving site."""
    snapshot = surroundings.get_vehicles()
    return _compute_site_shares([(snapshot.vehicle, snapshot.site)], site_count, surroundings.vehicle_count)


class SiteForecaster:
    """Forecasts site shares from those observed after earlier visits to the same grid cell and heading.

    Constant-velocity extrapolation is the prior, with the weight of one observation.
    """

    def __init__(self, surroundings: Surroundings, site_count: int, slot: float) -> None:
        self._surroundings, self._shape, self._slot = (
            surroundings,
            (site_count, surroundings.vehicle_count),
            slot,
        )
        self._row_by_state: dict[tuple[int, ...], int] = {}
        self._share_sums, self._visit_counts = np.zeros((64, site_count), np.float32), np.zeros(64)
        self._previous_slot: tuple[IntArray, IntArray] | None = None

    def forecast_site_shares(self) -> FloatArray:
        """Return the share of the next slot at each site, shape (sites, vehicles). Call once per slot."""
        surroundings = self._surroundings
        if self._previous_slot:
            snapshots = [surroundings.get_vehicles(ago) for ago in self._slot * _SAMPLE_FRACTIONS]
            observed_shares = _compute_site_shares(
                [(snapshot.vehicle, snapshot.site) for snapshot in snapshots], *self._shape
            )
            np.add.at(self._share_sums, self._previous_slot[1], observed_shares[:, self._previous_slot[0]].T)
            np.add.at(self._visit_counts, self._previous_slot[1], 1)
        current = surroundings.get_vehicles()
        self._previous_slot = current.vehicle, (rows := self._assign_state_rows(current))
        extrapolated = [
            (current.vehicle, surroundings.find_sites(current.position + current.velocity * time))
            for time in self._slot * _SAMPLE_FRACTIONS
        ]
        shares = _compute_site_shares(extrapolated, *self._shape)
        shares[:, current.vehicle] = (shares[:, current.vehicle] + self._share_sums[rows].T) / (
            1 + self._visit_counts[rows]
        )
        return shares

    def _assign_state_rows(self, snapshot: VehicleSnapshot) -> IntArray:
        """Return the table row of each vehicle's (cell, heading) state, adding rows for new states."""
        cell = np.floor(snapshot.position * _CELLS_PER_RANGE / self._surroundings.site_range)
        east, north = snapshot.velocity.T
        heading = np.where(np.hypot(east, north) > 0.5, np.round(np.arctan2(north, east) * 2 / np.pi) % 4, -1)
        keys = np.column_stack([cell, heading]).astype(np.int64).tolist()
        rows = np.array(
            [self._row_by_state.setdefault(tuple(key), len(self._row_by_state)) for key in keys], np.int64
        )
        while len(self._row_by_state) > len(self._visit_counts):
            self._share_sums = np.pad(self._share_sums, ((0, len(self._visit_counts)), (0, 0)))
            self._visit_counts = np.pad(self._visit_counts, (0, len(self._visit_counts)))
        return rows


def _compute_site_shares(
    samples: list[tuple[IntArray, IdArray]], site_count: int, vehicle_count: int
) -> FloatArray:
    shares = np.zeros((site_count + 1, vehicle_count))
    for vehicle, site in samples:
        shares[site, vehicle] += 1 / len(samples)
    return shares[:-1]
