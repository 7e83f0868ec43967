"""Delay-tolerant message routing. Subclass `Router` or `LearningRouter` to add a router."""

from wayside.routing.history import History, LearningRouter
from wayside.routing.interface import Router

__all__ = ["History", "LearningRouter", "Router"]
