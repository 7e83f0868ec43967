"""Rendezvous, with its defaults, against Spray and Wait with acknowledgements on four fleets."""

import numpy as np
import polars as pl
from measure import get_shared_path, report_target

import wayside

LIGHT_WORKLOAD = {"ttl": "2 h", "messages": {"every": "15 s", "size": "10 kB"}}


def build_scenarios():
    austin = {"path": get_shared_path("data/gps/austin-buses") / "2016-11-2*"}
    city = {"generator": "city", "vehicles": 150, "end": "14 h"}
    fast_radio = {"rate": "100 Mbit/s"}
    return {
        "Rio": get_shared_path("cases/rio-routing.toml"),
        "Beijing": get_shared_path("cases/beijing-bayes.toml"),
        "Austin": {
            "seeds": 3,
            "warmup": "48 h",
            "mobility": austin,
            "radio": fast_radio,
            "routing": LIGHT_WORKLOAD,
        },
        "City": {
            "seeds": 3,
            "warmup": "6 h",
            "mobility": city,
            "radio": fast_radio | {"range": "100 m"},
            "routing": LIGHT_WORKLOAD | {"ttl": "45 min"},
        },
    }


def average_by(table, *keys):
    return table.group_by(keys, maintain_order=True).agg(
        pl.col("delivery_ratio", "relays_per_message").mean()
    )


def main():
    algorithms = [
        "bound",
        {"name": "spray-and-wait", "copies": 32},
        "rendezvous",
        "prophet",
        "naive-bayes",
        "bayes",
    ]
    for name, scenario in build_scenarios().items():
        changes = {
            "routing.algorithms": algorithms,
            "routing.spray_curve": [2**power for power in range(1, 9)],
        }
        results = wayside.run(scenario, changes=changes)
        table = average_by(results["routing"], "algorithm")
        print(
            name,
            "; ".join(
                f"{label} {ratio:.1%} on {relay_count:.1f}" for label, ratio, relay_count in table.rows()
            ),
        )
        (_, *spray), (_, delivery, relays) = table.rows()[1:3]
        curve = average_by(results.tables["routing_reference"], "algorithm", "point").tail(8)
        curve_delivery, curve_relays = curve["delivery_ratio"], curve["relays_per_message"]
        margin_points = 100 * (delivery - np.interp(relays, curve_relays, curve_delivery))
        report_target("above the curve at the same relays", margin_points, " points", at_least=1)
        print(
            f"       the curve needs {np.interp(delivery, curve_delivery, curve_relays) / relays:.1f} "
            "times the relays"
        )
        if name == "Rio":
            report_target("delivery beyond 32 copies'", 100 * (delivery - spray[0]), " points", at_least=0)
            report_target("share of their relays", 100 * relays / spray[1], "%", at_most=50)


if __name__ == "__main__":
    main()
