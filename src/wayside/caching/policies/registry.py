"""The registry of cache policies, by name."""

from wayside.caching.interface import Policy
from wayside.core.registry import AlgorithmRegistry

_CLASS_PATHS = {
    "random": "policies.evicting:RandomEviction",
    "fifo": "policies.evicting:Fifo",
    "lru": "policies.evicting:Lru",
    "lfu": "policies.ranked:Lfu",
    "s3-fifo": "policies.s3_fifo:S3Fifo",
    "uniform": "predictors.counting:Uniform",
    "popularity": "predictors.counting:Popularity",
    "epsilon-greedy": "predictors.counting:EpsilonGreedy",
    "thompson": "predictors.counting:Thompson",
    "item-cf": "predictors.collaborative:ItemCf",
    "user-cf": "predictors.collaborative:UserCf",
    "sequence-knn": "predictors.sequence:SequenceKnn",
    "deepfm": "predictors.dien_deepfm:DeepFm",
    "dien": "predictors.dien_deepfm:Dien",
    "dien-deepfm": "predictors.dien_deepfm:DienDeepFm",
    "cafr": "predictors.cafr:Cafr",
    "lookahead": "predictors.sequence:Lookahead",
    "belady": "policies.ranked:Belady",
    "clairvoyant": "predictors.counting:Clairvoyant",
}
POLICIES = AlgorithmRegistry(
    Policy,
    "wayside.policies",
    {name: f"wayside.caching.{class_path}" for name, class_path in _CLASS_PATHS.items()},
)
