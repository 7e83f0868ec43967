"""Routing metrics, as The ONE defines them, and result tables, computed from the engine's counters."""

import numpy as np
import polars as pl

from wayside.core.arrays import Array
from wayside.routing.inputs import COUNTER_NAMES, RoutingCounters, RoutingInputs
from wayside.study import Outcome, divide_or_none

_CURVE_POINTS = 101


def compute_routing_outcome(inputs: RoutingInputs, counters: RoutingCounters, notes: list[str]) -> Outcome:
    """Return the metrics and the `latency`, `messages` and `nodes` tables, excluding warm-up messages."""
    scored = slice(inputs.first_scored_message, None)
    latency = (counters.delivered_at - inputs.traffic.created)[scored]
    is_delivered = ~np.isnan(latency)
    latencies, hops = np.sort(latency[is_delivered]), np.sort(counters.delivered_hops[scored][is_delivered])
    totals = dict(zip(COUNTER_NAMES, counters.node_counters.sum(axis=0).tolist(), strict=True))
    created, delivered, dropped = len(latency), len(latencies), totals["evicted"] + totals["expired"]
    metrics = {
        "created": created,
        "relayed": totals["relayed"],
        "delivered": delivered,
        "delivery_ratio": delivered / max(created, 1),
        "overhead_ratio": divide_or_none(totals["relayed"] - delivered, delivered),
        "latency_mean_s": divide_or_none(latencies.sum(), delivered),
        "hops_mean": divide_or_none(hops.sum(), delivered),
        "latency_median_s": _get_upper_median(latencies),
        "hops_median": _get_upper_median(hops),
        "relays_per_message": divide_or_none(totals["relayed"], created),
        "control_bytes": int(counters.control_bytes[0]),
        "dropped": dropped,
        **{name: totals[name] for name in COUNTER_NAMES if name not in ("relayed", "received")},
        "buffer_time_mean_s": divide_or_none(counters.total_buffer_time[0], dropped + totals["removed"]),
    }
    ages = np.linspace(0, min(inputs.ttl, inputs.duration - inputs.warmup), _CURVE_POINTS)
    delivery_ratios = np.searchsorted(latencies, ages, "right") / max(created, 1)
    tables = {
        "latency": pl.DataFrame({"age_s": ages, "delivery_ratio": delivery_ratios}),
        "messages": _build_message_table(inputs, counters)[scored],
        "nodes": _build_node_table(inputs, counters),
    }
    return Outcome(metrics, tables, notes)


def _get_upper_median(sorted_values: Array) -> float | None:
    return float(sorted_values[len(sorted_values) // 2]) if len(sorted_values) else None


def _build_message_table(inputs: RoutingInputs, counters: RoutingCounters) -> pl.DataFrame:
    workload, topology = inputs.traffic, inputs.topology
    names = pl.Series(topology.names)
    is_shared_address = np.bincount(topology.node_address, minlength=len(topology)) > 1
    addresses = names.clone().scatter(np.flatnonzero(is_shared_address), "any site")
    delivered_at = pl.Series(counters.delivered_at, nan_to_null=True)
    return pl.DataFrame(
        {
            "message": workload.names or "M" + pl.Series(np.arange(1, len(workload) + 1)).cast(pl.String),
            "source": names.gather(workload.source),
            "destination": addresses.gather(workload.destination),
            "size": workload.size.astype(np.int64),
            "created_s": workload.created,
            "delivered_s": delivered_at,
            "latency_s": pl.Series(counters.delivered_at - workload.created, nan_to_null=True),
            "hops": pl.Series(counters.delivered_hops).scatter(
                np.flatnonzero(counters.delivered_hops == 0), None
            ),
            "relays": counters.relay_counts,
        }
    )


def _build_node_table(inputs: RoutingInputs, counters: RoutingCounters) -> pl.DataFrame:
    counts = dict(zip(COUNTER_NAMES, counters.node_counters.T, strict=True))
    loads = {"peak_buffer_bytes": counters.peak_buffer_bytes, "airtime_s": counters.airtime}
    counts["rank"] = 1 + np.argsort(np.argsort(-counts["relayed"], kind="stable"))
    return pl.DataFrame(
        {"node": inputs.topology.names, "is_site": inputs.topology.is_site, **counts, **loads}
    )
