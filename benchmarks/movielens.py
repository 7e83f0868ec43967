"""Load MovieLens-100K as a request history, with each user's last requests held out."""

import numpy as np
import polars as pl
from measure import get_shared_path

from wayside.caching.features import Features, FeatureView
from wayside.caching.predictors.dien_trainer import DienTrainer
from wayside.caching.predictors.history import RequestHistory
from wayside.caching.workload import Requests
from wayside.io.datasets.catalogue import read_catalogue
from wayside.io.datasets.requests import read_requests


def load_holdout_split(from_end):
    """Return the history before each user's request `from_end` (1 is the last), its features and the targets.

    The targets are the items of those requests, shape (users,).
    """
    directory = get_shared_path("data/ratings/ml-100k")
    rows = read_requests(directory).rows.with_columns(left=pl.int_range(pl.len(), 0, -1).over("user"))
    training_rows, target_rows = rows.filter(pl.col("left") > from_end), rows.filter(left=from_end)
    names = {
        role: pl.concat([training_rows[role], rows[role]]).unique(maintain_order=True)
        for role in ("user", "item")
    }

    def encode_column(table, role):
        return table[role].cast(pl.Enum(names[role])).to_physical().to_numpy().astype(np.int32)

    history, zeros = RequestHistory(len(names["item"])), np.zeros(len(training_rows), np.int32)
    history.add_requests(
        Requests(
            zeros,
            zeros,
            encode_column(training_rows, "user"),
            encode_column(training_rows, "item"),
            zeros,
            zeros,
        )
    )
    history.items = len(names["item"])  # Every film is ranked, including those not yet requested.
    features = Features(read_catalogue(directory), *(role_names.to_list() for role_names in names.values()))
    features = FeatureView(features, np.array([len(features.users), len(features.items)]))
    return (
        history,
        features,
        encode_column(target_rows, "item")[np.argsort(encode_column(target_rows, "user"))],
    )


def create_trainer(settings, history, features):
    return DienTrainer(settings, history, features, np.random.default_rng(0))


def compute_ndcg(trainer, history, target_items):
    """Return the mean NDCG@10 of `target_items`, ranked among all the items that a user has not requested."""
    users = np.arange(history.users)
    scores = np.where(history.get_requested_mask(users), -np.inf, trainer.compute_logits(users))
    rank = (scores >= scores[users, target_items][:, None]).sum(axis=1)
    return float(np.mean((rank <= 10) / np.log2(rank + 1)))
