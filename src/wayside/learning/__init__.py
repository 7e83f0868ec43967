"""The public interface of federated learning. Subclass `Selector` or `Aggregator` to add a scheme."""

from wayside.ml.federated.interface import Aggregator, Candidates, Plan, Report, Scheme, Selector, Updates

__all__ = ["Aggregator", "Candidates", "Plan", "Report", "Scheme", "Selector", "Updates"]
