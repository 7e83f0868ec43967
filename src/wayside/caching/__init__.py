"""Roadside caching. Subclass `Policy` or `Predictor` to add a cache policy."""

from wayside.caching.interface import Policy
from wayside.caching.predictors.predictor import Predictor
from wayside.caching.workload import Requests

__all__ = ["Policy", "Predictor", "Requests"]
