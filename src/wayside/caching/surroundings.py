"""A policy's view of the world: vehicle positions up to the current time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from wayside.caching.federation import Federation
from wayside.core.arrays import Array, FloatArray, IdArray, IntArray
from wayside.ml.federated.fleet import LearningInputs
from wayside.ml.federated.interface import Aggregator, Selector
from wayside.ml.settings import RoundSettings
from wayside.ml.task import LearningTask
from wayside.world.mobility.kinematics import get_position_and_velocity
from wayside.world.world import World

if TYPE_CHECKING:
    from wayside.ml.training.trainer import Trainer


@dataclass(frozen=True)
class VehicleSnapshot:
    """The vehicles on the road at one time.

    `position` (m) and `velocity` (m/s) have shape (vehicles, 2). `site` is the nearest site in range, or -1.
    """

    vehicle: IntArray
    position: FloatArray
    velocity: FloatArray
    site: IdArray


class Surroundings:
    """Gives a policy the radio parameters and the current and past vehicle positions."""

    def __init__(self, world: World, clock: Array, seed: int) -> None:
        self._world, self._clock, self._seed = world, clock, seed
        self.vehicle_count, self.site_range = world.vehicle_count, world.radio.site_range
        radio = world.radio
        seconds_saved_per_byte = max(
            1 / radio.macro_cell_rate - 1 / radio.nominal_rate, 0.1 / radio.macro_cell_rate
        )
        self.neighbour_hit_value = max(0.0, 1 - 1 / radio.wire_rate / seconds_saved_per_byte)
        """The delay saved by a neighbour hit, as a fraction of the delay saved by a local hit."""

    def get_vehicles(self, seconds_ago: float = 0.0) -> VehicleSnapshot:
        """Return a snapshot of the vehicles on the road `seconds_ago` before the current time."""
        tracks, times = self._world.tracks, np.full(self.vehicle_count, self._clock[0] - abs(seconds_ago))
        present = np.flatnonzero(tracks.find_trajectories(np.arange(self.vehicle_count), times) >= 0)
        position, velocity = get_position_and_velocity(tracks, present, times[present])
        return VehicleSnapshot(present, position, velocity, self.find_sites(position))

    def find_sites(self, positions: FloatArray) -> IdArray:
        """Return the nearest site in range of each position in `positions` (m, shape (n, 2)), or -1."""
        return self._world.sites.find_nearest_sites(positions, self.site_range)

    def create_federation(
        self,
        task: LearningTask,
        settings: RoundSettings,
        trainer: "Trainer",
        scheme: tuple[Selector, Aggregator],
    ) -> Federation:
        """Return a federation of this world's vehicles, which trains only on time that has passed."""
        inputs = LearningInputs.from_world(self._world, task, settings, 0.0, self._seed)
        return Federation(inputs, trainer, scheme, self._clock)
