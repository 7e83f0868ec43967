"""Time structure search on 100,000 encounters of the built-in city, compared with pyAgrum's K2."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyagrum
from measure import measure_min_cpu_time, report_target

import wayside
from wayside.routing import LearningRouter
from wayside.routing.routers.bayes import attributes
from wayside.routing.routers.bayes.recorder import collect_readings
from wayside.routing.routers.bayes.scores import FamilyScores
from wayside.routing.routers.bayes.search import GENERATION_COUNT, POPULATION_SIZE, find_networks

ROW_COUNT = 100_000


def collect_encounters():
    collected_readings = []

    class Collector(LearningRouter):
        def train(self, history):
            collected_readings.append(collect_readings(history, 900.0))

    mobility = {"generator": "city", "vehicles": 380, "end": "12.1 h"}
    routing = {"algorithms": [Collector], "ttl": "1 h", "buffer": "17 MB"}
    wayside.run({"warmup": "12 h", "mobility": mobility, "routing": routing})
    readings = np.random.default_rng(0).permutation(collected_readings[0])[:ROW_COUNT]
    routes = np.union1d(readings[:, attributes.ROUTE].astype(np.int64), [0])
    bins = attributes.compute_bins(readings, routes, 900.0, 20, "extent")
    return attributes.discretize_readings(readings, bins, routes), attributes.compute_cardinalities(bins)


def time_k2_pass(path):
    """Return the CPU seconds of one K2 pass, excluding file reading.

    A learner caches scores, so each is new.
    """
    learner = pyagrum.BNLearner(str(path))
    learner.setNumberOfThreads(1)
    learner.useScoreK2()
    learner.useNoPrior()
    learner.useK2(list(range(len(attributes.ATTRIBUTE_NAMES))))
    learner.setMaxIndegree(3)
    return measure_min_cpu_time(learner.learnDAG, 1)[0]


def main():
    rows, cardinalities = collect_encounters()
    print(f"{len(rows):,} rows, attributes of {cardinalities.tolist()} values")
    with tempfile.TemporaryDirectory() as directory:
        pl.DataFrame(rows, attributes.ATTRIBUTE_NAMES, orient="row").write_csv(Path(directory) / "rows.csv")
        pyagrum_seconds = min(time_k2_pass(Path(directory) / "rows.csv") for _ in range(5))
    table_seconds, scores = measure_min_cpu_time(
        lambda: FamilyScores.from_rows(rows, cardinalities, rows[:, attributes.TIME_OF_DAY], 3), 3
    )
    print(
        f"One K2 pass of pyAgrum: {pyagrum_seconds:.3f} s. "
        f"Our table of all families and periods: {table_seconds:.2f} s"
    )
    for search in ("exact", "equal", "binary", "annealing"):
        seconds, result = measure_min_cpu_time(lambda search=search: find_networks(scores, 3, search, 0), 3)
        print(f"{search}: {seconds:.3f} s, cuts {result.cuts}, score {result.score:,.0f}")
        if search == "exact":
            report_target(
                "exact, table included", (table_seconds + seconds) / pyagrum_seconds, " passes", at_most=100
            )
        else:
            seconds_per_evaluation = (table_seconds + seconds) / (
                result.evaluated_network_count * POPULATION_SIZE * GENERATION_COUNT
            )
            report_target(
                "a fitness evaluation, table included",
                pyagrum_seconds / seconds_per_evaluation,
                "x",
                at_least=50,
            )


if __name__ == "__main__":
    main()
