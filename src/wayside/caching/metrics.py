"""Hit ratios, delay, backhaul and QoE, computed from the tier that served each request."""

import numpy as np
import polars as pl

from wayside.caching.downloads import Downloads
from wayside.caching.service import LOCAL_TIER, MACRO_TIER, NEIGHBOUR_TIER, CachingService
from wayside.caching.settings import CachingSettings
from wayside.core.arrays import Array, BoolArray, FloatArray
from wayside.core.jit.kernels import jit_kernel
from wayside.core.jit.packed_state import pack_state
from wayside.study import Outcome, divide_or_none, escape_spreadsheet_formulas, merge_extra_metrics

_BIN_COUNT = 24
_TIER_INDICATOR = np.eye(3)


class RequestCounters:
    """Totals over the requests after the warm-up, with counts by tier for each time bin and each user."""

    def __init__(self, service: CachingService, downloads: Downloads) -> None:
        world, requests = service.inputs.world, service.inputs.demand.requests
        self.tier, self.site, self.user = service.caches.tier, requests.site, requests.user
        self.size, self.airtime, self.transferred_bytes = (
            downloads.size,
            downloads.airtime,
            downloads.transferred_bytes,
        )
        self.bin_edges = np.linspace(world.warmup, world.duration, _BIN_COUNT + 1)
        self.bin_offsets = np.append(np.searchsorted(requests.time, self.bin_edges[:-1]), len(requests))
        self.counts_by_bin = np.zeros((_BIN_COUNT, 3), np.int64)
        self.counts_by_user = np.zeros((len(service.inputs.demand.features.users), 3), np.int64)
        self.totals = np.zeros(6)


@jit_kernel
def _accumulate_counters(counters: RequestCounters) -> None:
    requested_bytes = local_bytes = neighbour_bytes = airtime = 0.0
    interrupted_count = covered_count = 0
    for bin_index in range(len(counters.counts_by_bin)):
        local_hits = neighbour_hits = 0
        for row in range(
            np.uint64(counters.bin_offsets[bin_index]), np.uint64(counters.bin_offsets[bin_index + 1])
        ):
            # Weights from a table, since a branch on the tier would be mispredicted half the time.
            tier, size, transferred_bytes = (
                np.uint8(counters.tier[row]),
                counters.size[row],
                counters.transferred_bytes[row],
            )
            local_hits, neighbour_hits = (
                local_hits + (tier == LOCAL_TIER),
                neighbour_hits + (tier == NEIGHBOUR_TIER),
            )
            requested_bytes, covered_count = requested_bytes + size, covered_count + (counters.site[row] >= 0)
            local_bytes += transferred_bytes * _TIER_INDICATOR[tier, LOCAL_TIER]
            neighbour_bytes += transferred_bytes * _TIER_INDICATOR[tier, NEIGHBOUR_TIER]
            airtime += counters.airtime[row] * (1 - _TIER_INDICATOR[tier, MACRO_TIER])
            interrupted_count += (tier != MACRO_TIER) & (transferred_bytes < size)
        counters.counts_by_bin[bin_index, LOCAL_TIER], counters.counts_by_bin[bin_index, NEIGHBOUR_TIER] = (
            local_hits,
            neighbour_hits,
        )
        counters.counts_by_bin[bin_index, MACRO_TIER] = (
            counters.bin_offsets[bin_index + 1]
            - counters.bin_offsets[bin_index]
            - local_hits
            - neighbour_hits
        )
    for row in range(counters.bin_offsets[0], len(counters.tier) if len(counters.counts_by_user) > 1 else 0):
        counters.counts_by_user[counters.user[row], counters.tier[row]] += 1
    for index, total in enumerate(
        (
            requested_bytes,
            local_bytes,
            neighbour_bytes,
            airtime,
            float(interrupted_count),
            float(covered_count),
        )
    ):
        counters.totals[index] = total


def compute_caching_outcome(
    service: CachingService, downloads: Downloads, settings: CachingSettings, from_origin: BoolArray | None
) -> Outcome:
    """Return the metrics, tables and files of a `service` that has served every request.

    `from_origin` marks the requests that missed the macro cell's cache, and is None without such a cache.
    """
    radio, requests, tier = service.inputs.world.radio, service.inputs.demand.requests, service.caches.tier
    if not radio.rate:
        downloads = downloads.apply_bandwidth_sharing(
            requests.time, requests.site, np.flatnonzero(tier != MACRO_TIER)
        )
    counters = RequestCounters(service, downloads)
    _accumulate_counters(pack_state(counters))
    requested_bytes, local_bytes, neighbour_bytes, airtime, interrupted_count, covered_count = (
        counters.totals.tolist()
    )
    (hits, neighbour_hits, macro_count), scored_rows = (
        counters.counts_by_bin.sum(axis=0).tolist(),
        slice(counters.bin_offsets[0], None),
    )
    request_count, origin_bytes, origin_count = hits + neighbour_hits + macro_count, 0.0, 0
    total_delay = (
        airtime
        + neighbour_bytes / radio.wire_rate
        + (requested_bytes - local_bytes - neighbour_bytes) / radio.macro_cell_rate
    )
    if settings.macro_cache and from_origin is not None:
        origin_bytes = float(downloads.size[scored_rows] @ from_origin[scored_rows])
        origin_count = int(from_origin[scored_rows].sum())
        total_delay += origin_bytes / settings.macro_cache.origin_rate
    metrics = {
        "requests": request_count,
        "hits": hits,
        "hit_ratio": divide_or_none(hits, request_count),
        "neighbour_hit_ratio": divide_or_none(neighbour_hits, request_count),
        "edge_hit_ratio": divide_or_none(hits + neighbour_hits, request_count),
        "delay_mean_s": divide_or_none(total_delay, request_count),
        "backhaul_ratio": divide_or_none(
            requested_bytes - local_bytes + service.prefetched_bytes, requested_bytes
        ),
        "macro_hit_ratio": divide_or_none(macro_count - origin_count, request_count),
        "origin_ratio": divide_or_none(origin_count, request_count),
        "byte_hit_ratio": divide_or_none(local_bytes, requested_bytes),
        "covered_ratio": divide_or_none(covered_count, request_count),
        "interrupted": int(interrupted_count),
        "prefetched_bytes": float(service.prefetched_bytes),
        "qoe": _compute_qoe(
            counters.counts_by_user
            if len(counters.counts_by_user) > 1
            else np.array([[hits, neighbour_hits, macro_count]]),
            settings.qoe_threshold,
        ),
        "traffic_load": divide_or_none(macro_count, request_count),
    }
    tables = {
        "series": _build_series_table(
            counters.bin_edges, np.diff(counters.bin_offsets), counters.counts_by_bin[:, LOCAL_TIER]
        )
    }
    files = {}
    if service.plan_log:
        tables["plans"] = _build_plans_table(service)
        files["plans.csv"] = escape_spreadsheet_formulas(tables["plans"]).write_csv().encode()
    return Outcome(merge_extra_metrics(metrics, service.policy.metrics()), tables, service.hooks.notes, files)


def _compute_qoe(counts_by_user: Array, threshold: float) -> float:
    """Return the share of users with more edge hits than `threshold`: a fraction if below 1, else a count."""
    request_counts, edge_hits = (
        counts_by_user.sum(axis=1),
        counts_by_user[:, LOCAL_TIER] + counts_by_user[:, NEIGHBOUR_TIER],
    )
    return float(
        np.mean(
            (edge_hits > (threshold * request_counts if threshold < 1 else threshold))[request_counts > 0]
        )
    )


def _build_series_table(bin_edges: FloatArray, request_counts: Array, hits: Array) -> pl.DataFrame:
    return pl.DataFrame(
        {"time_s": bin_edges[1:], "requests": request_counts, "hit_ratio": hits / request_counts.clip(1)}
    ).filter(request_counts > 0)


def _build_plans_table(service: CachingService) -> pl.DataFrame:
    """Return one row per planned item. `item` is null for an index that was a placeholder when planned."""
    times, sites, items = zip(*service.plan_log or (), strict=True)
    names = pl.Series([*service.inputs.demand.features.items, None], dtype=pl.String)
    return pl.DataFrame(
        {
            "time_s": np.repeat(times, [len(site_items) for site_items in items]),
            "site": pl.Series(service.inputs.world.sites.names).gather(np.concatenate(sites)),
            "item": names.gather(np.concatenate(items)),
        }
    )
