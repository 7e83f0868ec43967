"""Learned Bayesian networks: probability tables, inference of the delivery level, and serialization."""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import polars as pl
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from wayside.core.arrays import Array, FloatArray, IntArray, compute_offsets
from wayside.core.errors import InputError
from wayside.core.jit.kernels import jit_helper
from wayside.core.memory import MemoryBudget
from wayside.routing.routers.bayes.attributes import (
    ATTRIBUTE_NAMES,
    BIN_COUNT,
    BIN_LOW,
    BIN_WIDTH,
    LEVEL,
    READING_LENGTH,
    TIME_OF_DAY,
    compute_cardinalities,
)
from wayside.routing.routers.bayes.scores import list_mask_indices

_FORMAT = {"wayside": "bayesian networks", "format_version": "1"}


@dataclass(frozen=True)
class BayesianNetworks:
    """One network per period. The training rows serve as a sparse form of the probability tables."""

    bins: FloatArray
    routes: IntArray
    centre: FloatArray
    """The longitude and latitude of x = y = 0; empty without a projection."""
    cuts: IntArray
    parents: IntArray
    score: FloatArray
    rows: Array
    """Each distinct row, with its count in the last column."""

    @cached_property
    def cardinalities(self) -> IntArray:
        """The number of values of each attribute, shape (attributes,)."""
        return compute_cardinalities(self.bins)

    def compute_probability_table(self, period: int, child: int) -> FloatArray:
        """Return P(child | parents) with add-one smoothing: one axis per parent, then the child's."""
        family, slot = [*list_mask_indices(self.parents[period, child]), child], self.rows[:, TIME_OF_DAY]
        rows = self.rows[(self.cuts[period] <= slot) & (slot < self.cuts[period + 1])]
        counts = (
            MemoryBudget("Lower `parents`").allocate_zeros(
                tuple(self.cardinalities[family].tolist()), np.float64
            )
            + 1
        )
        np.add.at(counts, tuple(rows[:, family].T), rows[:, -1])
        return np.asarray(counts / counts.sum(axis=-1, keepdims=True))

    def compute_log_factors(self) -> tuple[FloatArray, IntArray]:
        """Return the concatenated log tables that involve the level, and their strides.

        The strides have shape (periods, attributes, attributes + 1): for each period and child, every
        attribute's stride in its table, followed by the table's offset.
        """
        factor_strides, tables = np.zeros((*self.parents.shape, len(ATTRIBUTE_NAMES) + 1), np.int64), []
        for period, child in np.ndindex(self.parents.shape):
            family = [*list_mask_indices(int(self.parents[period, child])), child]
            table = self.compute_probability_table(period, child) if LEVEL in family else np.ones(0)
            factor_strides[period, child, family] = (
                np.array(table.strides) // table.itemsize if table.size else 0
            )
            tables.append(np.log(table).ravel())
        starts = compute_offsets(np.array([len(table) for table in tables]))[:-1]
        factor_strides[:, :, -1] = starts.reshape(self.parents.shape)
        return np.concatenate(tables), factor_strides

    def build_edge_table(self) -> pl.DataFrame:
        """Return a row per period and edge, and one with a null parent for each root attribute."""
        times = self.bins[TIME_OF_DAY, BIN_LOW] + self.bins[TIME_OF_DAY, BIN_WIDTH] * self.cuts
        rows = [
            (period + 1, start, end, parent, name)
            for period, (start, end) in enumerate(pairwise(times.tolist()))
            for child, name in enumerate(ATTRIBUTE_NAMES)
            for parent in [
                ATTRIBUTE_NAMES[parent_index]
                for parent_index in list_mask_indices(self.parents[period, child])
            ]
            or [""]
        ]
        schema = {"period": int, "start_s": float, "end_s": float, "parent": str, "child": str}
        return pl.DataFrame(rows, schema, orient="row").with_columns(pl.col("parent").replace("", None))

    def format_bif(self, period: int) -> str:
        """Return the network of `period` (from 0) in Bayesian Interchange Format."""
        states = [
            [f"{name}_{value}" for value in range(size)]
            for name, size in zip(ATTRIBUTE_NAMES, self.cardinalities, strict=True)
        ]
        lines = [f"network period_{period + 1} {{\n}}"]
        for name, values in zip(ATTRIBUTE_NAMES, states, strict=True):
            lines.append(
                f"variable {name} {{\n  type discrete [ {len(values)} ] {{ {', '.join(values)} }};\n}}"
            )
        for child, name in enumerate(ATTRIBUTE_NAMES):
            parents = list_mask_indices(self.parents[period, child])
            condition = " | " + ", ".join(ATTRIBUTE_NAMES[parent] for parent in parents) if parents else ""
            lines.append(f"probability ( {name}{condition} ) {{")
            # Most rows are identical because the data is sparse, so each distinct row is formatted once.
            unique_rows, row_indices = np.unique(
                self.compute_probability_table(period, child).reshape(-1, self.cardinalities[child]),
                return_inverse=True,
                axis=0,
            )
            formatted_rows = [
                ", ".join(f"{probability:.8g}" for probability in row) for row in unique_rows.tolist()
            ]
            for cell, row in zip(
                product(*(states[parent] for parent in parents)), row_indices.ravel(), strict=True
            ):
                lines.append(
                    f"  ({', '.join(cell)}) {formatted_rows[row]};"
                    if parents
                    else f"  table {formatted_rows[row]};"
                )
            lines.append("}")
        return "\n".join(lines) + "\n"

    def to_arrays(self) -> dict[str, Array]:
        """Return the fields as contiguous arrays by name."""
        return {field.name: np.ascontiguousarray(getattr(self, field.name)) for field in fields(self)}

    def to_bytes(self) -> bytes:
        """Serialize the networks in safetensors format."""
        return save(self.to_arrays(), _FORMAT)

    @classmethod
    def from_file(cls, path: Path) -> "BayesianNetworks":
        """Load networks from the safetensors file `path`; raise `InputError` if it is invalid."""
        try:
            networks = cls(**load_file(path))
            if networks._is_valid():
                return networks
        except (OSError, SafetensorError, TypeError, ValueError, IndexError):
            pass
        raise InputError(
            "the file does not hold learned networks",
            "Set `model` to a …-networks.safetensors from a run's `files`",
            path,
        )

    def _is_valid(self) -> bool:
        """Return whether shapes and indices are in range. Compiled code uses them without bounds checks."""
        integers = (self.routes, self.cuts, self.parents, self.rows)
        return bool(
            self.bins.shape == (READING_LENGTH, 3)
            and np.isfinite(self.bins).all()
            and (self.bins[:, BIN_WIDTH] > 0).all()
            and (self.bins[:, BIN_COUNT] >= 1).all()
            and (self.bins[:, BIN_COUNT] % 1 == 0).all()
            and all(array.dtype.kind == "i" and array.min() >= 0 for array in integers)
            and self.routes.shape == (self.cardinalities[ATTRIBUTE_NAMES.index("route")],)
            and self.parents.shape == (len(self.cuts) - 1, len(ATTRIBUTE_NAMES))
            and self.parents.max() < 1 << len(ATTRIBUTE_NAMES)
            and not (self.parents >> np.arange(len(ATTRIBUTE_NAMES)) & 1).any()
            and (self.rows[:, :-1] < self.cardinalities).all()
            and (self.cuts[0], self.cuts[-1]) == (0, self.cardinalities[TIME_OF_DAY])
        )


@jit_helper
def compute_log_posterior(
    values: Array, cuts: IntArray, factors: FloatArray, factor_strides: IntArray, log_posterior: FloatArray
) -> None:
    """Write each level's unnormalized log posterior, given the other `values`, to `log_posterior`."""
    period = 0
    while values[TIME_OF_DAY] >= cuts[period + 1]:
        period += 1
    log_posterior[:] = 0.0
    for child in range(len(ATTRIBUTE_NAMES)):
        strides = factor_strides[period, child]
        if strides[LEVEL]:
            cell = strides[-1]
            for attribute in range(LEVEL):
                cell += strides[attribute] * values[attribute]
            for level in range(len(log_posterior)):
                log_posterior[level] += factors[cell + level * strides[LEVEL]]
