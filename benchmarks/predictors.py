"""DIEN and DeepFM on MovieLens-100K against deepctr-torch: one thread, embedding 16, history 20, batch 256.

Both have an MLP of 64 and 32 and one auxiliary negative a step. A sample is a history with one candidate,
and a request yields five. The peer's time is the lower of those for batches of 256 samples and 256 requests.
"""

import sys
import types

import numpy as np
import torch
from measure import measure_min_cpu_time, report_target
from movielens import create_trainer, load_holdout_split

from wayside.caching.predictors.dien_deepfm import DeepFm, Dien

HISTORY_LENGTH, BATCH_SIZE, BATCH_COUNT, CANDIDATE_COUNT, SCORED_USER_COUNT = 20, 256, 20, 5, 30


def build_peer_model(name, item_count):
    # On import it would query a package index for its latest version.
    sys.modules["deepctr_torch.utils"] = types.SimpleNamespace(check_version=lambda version: None)
    from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat
    from deepctr_torch.models import DIEN, DeepFM

    columns = [
        *(SparseFeat(field, 40, 16) for field in ("gender", "age", "job")),
        SparseFeat("item", item_count, 16),
    ]
    for field in ["hist_item", "neg_hist_item"] if name == "dien" else ["hist_item"]:
        columns.append(
            VarLenSparseFeat(
                SparseFeat(field, item_count, 16, embedding_name="item"),
                HISTORY_LENGTH,
                length_name="seq_length",
            )
        )
    if name == "dien":
        model = DIEN(columns, ["item"], gru_type="AUGRU", use_negsampling=True, dnn_hidden_units=(64, 32))
    else:
        model = DeepFM(columns, columns, dnn_hidden_units=(64, 32))
    model.compile("adam", "binary_crossentropy")
    return model


def build_peer_inputs(history, features, requests, candidates):
    item_windows, profiles = (
        history.get_item_windows(requests, HISTORY_LENGTH).clip(0),
        features.profiles[history.log[requests, 0]],
    )
    inputs = dict(zip(("gender", "age", "job"), profiles.T, strict=True)) | {"item": candidates}
    return inputs | {
        "hist_item": item_windows,
        "neg_hist_item": item_windows[::-1].copy(),
        "seq_length": np.full(len(item_windows), HISTORY_LENGTH),
    }


def compare_with_peer(name, predictor_class, min_speedups, history, features):
    rng, users, item_count = np.random.default_rng(0), np.arange(history.users), history.items
    requests = rng.integers(history.request_count, size=(BATCH_COUNT, BATCH_SIZE))
    trainer, peer = (
        create_trainer(predictor_class(contrasts=1), history, features),
        build_peer_model(name, item_count),
    )
    wayside_seconds, _ = measure_min_cpu_time(lambda: [trainer.train_batch(batch) for batch in requests], 3)
    samples = np.repeat(requests, CANDIDATE_COUNT)
    inputs, labels = (
        build_peer_inputs(history, features, samples, rng.integers(item_count, size=len(samples))),
        rng.integers(2, size=len(samples)),
    )
    peer_seconds = min(
        measure_min_cpu_time(
            lambda batch_size=batch_size: peer.fit(dict(inputs), labels, batch_size, verbose=0), 1
        )[0]
        for batch_size in (BATCH_SIZE, BATCH_SIZE * CANDIDATE_COUNT)
    )
    speeds = f"{len(samples) / wayside_seconds:,.0f} samples/s, peer {len(samples) / peer_seconds:,.0f}"
    report_target(f"{name} trains {speeds}", peer_seconds / wayside_seconds, "×", at_least=min_speedups[0])
    wayside_seconds, _ = measure_min_cpu_time(lambda: trainer.compute_logits(users), 2)
    pairs = (
        np.repeat(history.last_request_by_user[:SCORED_USER_COUNT], item_count),
        np.tile(np.arange(item_count), SCORED_USER_COUNT),
    )
    inputs = build_peer_inputs(history, features, *pairs)
    peer_seconds = min(
        measure_min_cpu_time(lambda batch_size=batch_size: peer.predict(dict(inputs), batch_size), 1)[0]
        for batch_size in (1024, 4096)
    )
    peer_seconds *= len(users) / SCORED_USER_COUNT
    report_target(
        f"{name} scores all pairs in {wayside_seconds:.2f} s, peer {peer_seconds:.1f} s",
        peer_seconds / wayside_seconds,
        "×",
        at_least=min_speedups[1],
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    data = load_holdout_split(1)[:2]
    compare_with_peer("dien", Dien, (5, 8), *data)
    compare_with_peer("deepfm", DeepFm, (2.5, 50), *data)
