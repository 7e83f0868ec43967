"""NDCG@10 of DIEN-DeepFM on MovieLens-100K: each user's last request, ranked among their unrequested items.

`TUNED_PARAMETERS` were selected on the second-to-last request; pass `2` to score that request.
"""

import sys

import numpy as np
import torch
from measure import report_target
from movielens import compute_ndcg, create_trainer, load_holdout_split

from wayside.caching.predictors.dien_deepfm import DienDeepFm

TUNED_PARAMETERS = {
    "embedding": 64,
    "steps": 12,
    "negatives": 7,
    "contrasts": 400,
    "auxiliary": 3,
    "dropout": 0.3,
}
TUNED_PARAMETERS |= {"weight_decay": 0.05, "learning_rate": 0.005, "batch_size": 128}
STEP_COUNT = 4000

if __name__ == "__main__":
    torch.set_num_threads(1)
    history, features, target_items = load_holdout_split(int(sys.argv[1]) if sys.argv[1:] else 1)
    settings, rng = DienDeepFm(**TUNED_PARAMETERS), np.random.default_rng(1)
    trainer = create_trainer(settings, history, features)
    # Each user is scored once, so the requests of the most active users are down-weighted.
    weights = np.bincount(history.log[:, 0])[history.log[:, 0]] ** -0.5
    batches = rng.choice(history.request_count, (STEP_COUNT, settings.batch_size), p=weights / weights.sum())
    for step in range(STEP_COUNT):
        trainer.optimizer.param_groups[0]["lr"] = settings.learning_rate * min(1, 2 * (1 - step / STEP_COUNT))
        trainer.train_batch(batches[step])
    report_target("NDCG@10", 100 * compute_ndcg(trainer, history, target_items), "%", at_least=11)
