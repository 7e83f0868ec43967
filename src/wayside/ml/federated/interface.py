"""The interface between the engine and a scheme, which chooses vehicles or merges their updates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from wayside.core.arrays import Array, BoolArray, FloatArray, IdArray, IntArray
from wayside.core.registry import Algorithm, AlgorithmEntryField
from wayside.core.settings import cast_default
from wayside.ml.federated.costs import ClientCosts
from wayside.ml.settings import CompressionSettings, PrivacySettings

SampleUpload = Literal["never", "once", "every round"]


@dataclass(frozen=True)
class Candidates(ClientCosts):
    """The idle vehicles in coverage, with their reported state and predicted costs.

    Arrays have shape (candidates,), sorted by `vehicle`. `now` is in seconds, `battery` is in joules, and
    `samples` is the number of training samples.
    """

    round: int
    now: float
    vehicle: IntArray
    site: IdArray
    """The serving site, or -1 through the macro cell."""
    samples: IntArray
    battery: FloatArray
    stay: FloatArray
    """Seconds until the vehicle leaves its site's range, if it drives on as in its last completed segment."""
    road_ahead: FloatArray
    """The distance to that exit point, as a fraction of the cell's diameter."""
    actual_costs: tuple[FloatArray, FloatArray] | None = None
    """Each vehicle's simulated time (s) and energy (J); None unless the selector has `sees_future`."""

    def filter_rows(self, mask: BoolArray) -> Self:
        """Return a copy with each array field reduced to the rows where `mask` is true."""
        arrays: dict[str, Any] = {
            name: value[mask] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)


@dataclass(frozen=True)
class Plan:
    """The selected vehicles, with optional CPU frequencies (Hz) and an earlier deadline (s from now)."""

    vehicle: ArrayLike
    cpu: ArrayLike | None = None
    deadline: float = np.inf
    passes: int = 1
    """The multiplier of the scenario's `epochs`, from 1 to 1000."""


@dataclass(frozen=True)
class Report:
    """The results of the jobs that ended in a round, with their `time` (s) and `energy` (J)."""

    round: int
    vehicle: IntArray
    arrived: BoolArray
    time: FloatArray
    energy: FloatArray
    loss: FloatArray
    """The root mean square of the losses in training; NaN if the update was lost, or is private."""


@dataclass(frozen=True)
class Updates:
    """The updates to aggregate, one per vehicle.

    `change`, shape (updates, parameters), is the trained weights minus the downloaded weights `start`.
    """

    change: Array
    start: Sequence[Array]
    vehicle: IntArray
    site: IntArray
    samples: IntArray
    staleness: IntArray
    """The number of aggregations since the vehicle downloaded the model."""
    share: FloatArray
    """The vehicle's fraction of the samples of all jobs that were running when its job started."""
    rate_share: FloatArray
    """The vehicle's uplink rate divided by the highest among the candidates, at selection."""
    road_ahead: FloatArray


class Scheme(Algorithm):
    """The base of `Selector` and `Aggregator`; subclass one of those.

    `compression` and `privacy`, if set, override the scenario's. `vehicles` is the number of vehicles,
    available from `setup` on.
    """

    compression: CompressionSettings | None = None
    privacy: PrivacySettings | None = None

    vehicles: int


class Selector(Scheme):
    """The base class of schemes that select the vehicles that train."""

    aggregation: AlgorithmEntryField | None = None

    def select(self, candidates: Candidates, count: int) -> ArrayLike | Plan:
        """Return a subset of `candidates.vehicle`, or a `Plan`.

        `count` is the number of jobs that the round still needs, and at most `len(candidates)`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define select(self, candidates, count)")

    def get_sample_upload(self) -> SampleUpload:
        """Return how often vehicles upload raw samples, for the server to train on, instead of updates."""
        return "never"

    def observe(self, report: Report) -> None:
        """Receive the results of a round after it ends. The default does nothing."""


class Aggregator(Scheme):
    """The base class of schemes that merge updates into the global model."""

    asynchronous: ClassVar[bool] = False
    """If true, a job is replaced as soon as it ends, and `aggregate` is called every `buffer` updates."""

    selection: AlgorithmEntryField = cast_default("random")
    buffer = 1
    proximal = 0.0
    """The weight μ of the term μ/2 × |w − start|² in local training."""
    late_weight = 0.0
    """The fraction of a lost update that its vehicle adds to its next."""

    def aggregate(self, weights: Array, updates: Updates) -> Array:
        """Return the model's new weights, as a flat vector with the shape of `weights`."""
        raise NotImplementedError(f"{type(self).__name__} must define aggregate(self, weights, updates)")

    def get_learning_rate(self, base_rate: float, round_number: int) -> float:
        """Return the local learning rate for a round. The default is `base_rate`, the scenario's."""
        return base_rate
