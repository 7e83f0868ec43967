"""Routers that copy a message to a neighbour whose inferred delivery level is higher."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from wayside.core.arrays import Array, FloatArray, IntArray
from wayside.core.errors import InputError
from wayside.core.settings import Count, DataPath, cast_default
from wayside.routing.history import History
from wayside.routing.routers.bayes import attributes as at
from wayside.routing.routers.bayes.model import BayesianNetworks, compute_log_posterior
from wayside.routing.routers.bayes.recorder import AttributeTracker, collect_readings
from wayside.routing.routers.bayes.scores import FamilyScores
from wayside.routing.routers.bayes.search import SearchMethod, find_networks
from wayside.study import Outcome
from wayside.units import Duration
from wayside.world.mobility.line_assignments import NO_LINE
from wayside.world.mobility.reference_frames import Projection


class NaiveBayes(AttributeTracker):
    """Copy to a neighbour whose delivery level is higher, by naive Bayes on nine attributes.

    The level is a node's discretized reward, inferred as the mode of its posterior at each contact (Wu, Guo,
    Cai and Liu, 2021). Until it is trained, the router behaves as Epidemic.
    """

    levels: Annotated[Count, Field(ge=2, le=50)] = 20
    slot: Annotated[Duration, Field(ge=300)] = cast_default("15 min")
    bins: at.BinningMethod = "extent"
    model: DataPath | None = None

    def needs_history(self) -> bool:
        """Return True unless a saved `model` is set."""
        return self.model is None

    def setup(self) -> None:
        """Allocate the inference arrays, and load `model` if it is set."""
        super().setup()
        self.inferred_level, self.is_trained = self.per_node(np.int64), False
        self.bin_table, self.routes, self.cuts = (
            np.zeros((0, 3)),
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
        )
        self.log_factors, self.factor_strides = np.zeros(0), np.zeros((0, 0, 0), np.int64)
        self.attribute_values, self.log_posterior = np.zeros(at.AREA_Y, np.int32), np.zeros(0)
        self._networks = self._load_networks(self.model) if self.model else None

    def _load_networks(self, path: Path) -> BayesianNetworks:
        networks, defaults = BayesianNetworks.from_file(path), type(self)().get_parameter_values()
        if bool(networks.score.size) != isinstance(self, Bayes):
            raise InputError(
                f"`model` is for `{'bayes' if networks.score.size else 'naive-bayes'}`, which learned it",
                "Use that algorithm with this file",
                path,
            )
        for name in defaults:
            if self.get_parameter_values()[name] != defaults[name]:
                raise InputError(
                    f"`{name}` is for training, and a saved `model` is not trained",
                    f"Remove `{name}` or `model`",
                )
        return networks

    def train(self, history: History) -> None:
        """Train the networks unless they were loaded, and infer the level of each node that had a contact."""
        if self._networks is None:
            key_parts = [type(self).__qualname__, self.get_parameter_values()]
            self._networks = BayesianNetworks(
                **history.load_or_train_model(key_parts, lambda: self._train_networks(history).to_arrays())
            )
        networks = _reproject_networks(self._networks, history.projection)
        self.bin_table, self.routes, self.cuts = (
            networks.bins,
            networks.routes.astype(np.int64),
            networks.cuts.astype(np.int64),
        )
        self.log_factors, self.factor_strides = networks.compute_log_factors()
        self.log_posterior, self.is_trained = np.zeros(networks.cardinalities[at.LEVEL]), True
        for node in np.flatnonzero(self.meeting_counts).tolist():
            self.infer_level(node)

    def _train_networks(self, history: History) -> BayesianNetworks:
        slot_duration = self.slot
        readings = history.load_or_train_model(
            ["readings", slot_duration], lambda: {"readings": collect_readings(history, slot_duration)}
        )["readings"]
        routes = np.union1d(readings[:, at.ROUTE].astype(np.int64), [NO_LINE])
        bins = at.compute_bins(readings, routes, self.slot, self.levels, self.bins)
        rows = at.discretize_readings(readings, bins, routes)
        centre = [history.projection.lon, history.projection.lat] if history.projection else []
        structure = self._learn_structure(rows, at.compute_cardinalities(bins), history)
        counted_rows = np.column_stack(np.unique(rows, return_counts=True, axis=0)).astype(np.int32)
        return BayesianNetworks(bins, routes, np.array(centre), *structure, counted_rows)

    def _learn_structure(
        self, rows: Array, cardinalities: IntArray, history: History
    ) -> tuple[IntArray, IntArray, FloatArray]:
        """Return the period boundaries, each period's parent masks, and the score (empty if no search)."""
        parents = np.array([[1 << at.LEVEL] * at.LEVEL + [0]])
        return np.array([0, cardinalities[at.TIME_OF_DAY]]), parents, np.zeros(0)

    def on_meet(self, node: int, peer: int) -> None:
        """Update both nodes' readings and, once trained, infer and exchange their levels."""
        self.process_encounter(node, peer)
        if self.is_trained:
            self.infer_level(node)
            self.infer_level(peer)
            self.spend(2)

    def infer_level(self, node: int) -> None:
        """Set `inferred_level[node]` to the most probable level given the node's latest reading."""
        at.discretize_reading(self.latest_readings[node], self.bin_table, self.routes, self.attribute_values)
        compute_log_posterior(
            self.attribute_values, self.cuts, self.log_factors, self.factor_strides, self.log_posterior
        )
        self.inferred_level[node] = np.argmax(self.log_posterior)

    def should_send(self, node: int, peer: int, message: int) -> bool:
        """Return whether `peer` has a higher inferred level; always True before training."""
        return bool(not self.is_trained or self.inferred_level[peer] > self.inferred_level[node])

    def learned(self) -> Outcome:
        """Return the networks as files and, if their structure was searched, the score and edge table."""
        if (networks := self._networks) is None:
            return Outcome({})
        files = {
            f"period{period + 1}.bif": networks.format_bif(period).encode()
            for period in range(len(networks.parents))
        }
        files["networks.safetensors"] = networks.to_bytes()
        metrics = {"network_score": float(networks.score[0])} if networks.score.size else {}
        return Outcome(metrics, {"networks": networks.build_edge_table()} if metrics else {}, files=files)


class Bayes(NaiveBayes):
    """Copy to a neighbour whose delivery level is higher, by a Bayesian network per period of the day.

    The periods and structures are searched for a high Cooper-Herskovits score, with at most `parents` parents
    per attribute (Wu, Guo, Cai and Liu, 2021).
    """

    periods: Annotated[Count, Field(le=24)] = 3
    search: SearchMethod = "exact"
    parents: Annotated[Count, Field(le=4)] = 3

    def _learn_structure(
        self, rows: Array, cardinalities: IntArray, history: History
    ) -> tuple[IntArray, IntArray, FloatArray]:
        scores = FamilyScores.from_rows_cached(rows, cardinalities, rows[:, at.TIME_OF_DAY], self.parents)
        result = find_networks(scores, self.periods, self.search, history.seed)
        return np.array(result.cuts), result.parents, np.array([result.score])


def _reproject_networks(networks: BayesianNetworks, projection: Projection | None) -> BayesianNetworks:
    """Convert the area grid's origin to `projection`, so that areas keep their geographic location."""
    if projection is None or len(networks.centre) != 2 or projection == Projection(*networks.centre):
        return networks
    corner = Projection(*networks.centre).to_degrees(networks.bins[None, [at.AREA, at.AREA_Y], at.BIN_LOW])
    bins = networks.bins.copy()
    bins[[at.AREA, at.AREA_Y], at.BIN_LOW] = projection.to_meters(*corner.T)[0]
    return replace(networks, bins=bins)
