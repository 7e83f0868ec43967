"""The cost model: the predicted time and energy of a client's job, assuming constant link rates."""

import heapq
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wayside.core.arrays import FloatArray, IntArray
from wayside.ml.settings import DeviceSettings


@dataclass(frozen=True)
class ClientCosts:
    """The inputs of the cost model. Arrays have shape (clients,).

    `cpu` is in Hz, `uplink` and `downlink` are in bytes/s, `cycles` counts the CPU cycles of local training,
    and `wire_time` is the time (s) from a site to the server.
    """

    cpu: FloatArray
    uplink: FloatArray
    downlink: FloatArray
    cycles: FloatArray
    bytes_up: FloatArray
    bytes_down: float
    wire_time: float
    devices: DeviceSettings

    def __len__(self) -> int:
        return len(self.cpu)

    @property
    def airtime(self) -> FloatArray:
        """The time (s) of each client's download and upload."""
        return self.bytes_down / self.downlink + self.bytes_up / self.uplink

    @property
    def time(self) -> FloatArray:
        """The duration (s) of each client's job at its full CPU frequency."""
        return self.airtime + self.wire_time + self.cycles / self.cpu

    @property
    def energy(self) -> FloatArray:
        """The energy (J) of each client's job at its full CPU frequency."""
        return self.energy_at(self.cpu)

    def with_passes(self, passes: int) -> Self:
        """Return a copy with `cycles` multiplied by `passes`."""
        return replace(self, cycles=self.cycles * passes)

    def energy_at(self, cpu: FloatArray) -> FloatArray:
        """Return each client's computation and radio energy (J) at the frequency `cpu` (Hz)."""
        return self.devices.capacitance * cpu**2 * self.cycles + self.devices.radio_power * self.airtime

    def cpu_for(self, time: float | FloatArray) -> FloatArray:
        """Return the lowest frequency (Hz) that finishes within `time` (s), clipped to each CPU's range."""
        required_cpu = self.cycles / np.maximum(time - self.airtime - self.wire_time, 1e-12)
        return np.minimum(np.maximum(required_cpu, self.devices.min_cpu), self.cpu)

    def get_cost_normalizers(self, count: int) -> tuple[float, float]:
        """Return the expected duration (s) and energy (J) of a round of `count` random clients.

        A value of 0 is replaced by 1, so that both can be used as divisors.
        """
        # The probability that the slowest of the draw has rank r is C(r − 1, count − 1) / C(n, count).
        ranks = np.arange(len(self), count, -1)
        probabilities = np.cumprod(np.append(count / len(self), (ranks - count) / (ranks - 1)))
        expected_max_time = float(probabilities @ np.sort(self.time)[::-1][: len(probabilities)])
        return expected_max_time or 1.0, float(count * self.energy.mean()) or 1.0


def select_min_cost_clients(time: FloatArray, energy: FloatArray, count: int) -> IntArray:
    """Return the `count` rows that minimize `max(time) + sum(energy)`, trying each time as the deadline."""
    order, negated_energy_heap, total_energy = np.argsort(time, kind="stable"), list[float](), 0.0
    costs = np.full(len(order), np.inf)
    for rank, row in enumerate(order):
        heapq.heappush(negated_energy_heap, -energy[row])
        total_energy += energy[row] + (heapq.heappop(negated_energy_heap) if rank >= count else 0.0)
        if rank >= count - 1:
            costs[rank] = time[row] + total_energy
    rows_within_deadline = order[: int(np.argmin(costs)) + 1]
    return rows_within_deadline[np.argsort(energy[rows_within_deadline], kind="stable")[:count]]
