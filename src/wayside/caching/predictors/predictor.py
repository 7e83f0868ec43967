"""The base class of proactive policies: a forecast of each site's demand, followed by a placement."""

from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from wayside.caching.interface import Policy
from wayside.caching.predictors.audience import AudienceForecaster, ExpectedRequests
from wayside.caching.predictors.cooperative_placement import CooperativePlacer
from wayside.caching.predictors.history import RequestHistory, normalize_to_shares
from wayside.caching.predictors.site_forecast import SiteForecaster, compute_current_site_shares
from wayside.caching.predictors.swap_placement import SwapPlacer
from wayside.caching.workload import Requests
from wayside.core.arrays import FloatArray, IntArray
from wayside.core.errors import InputError
from wayside.core.settings import Count

PlacementName = Literal["top", "cooperative", "dqn", "coin"]
PrefetchCost = Annotated[float, Field(ge=0)]


class Predictor(Policy):
    """A policy that prefetches by forecast. Override `scores` (per user) or `demand` (per site).

    Allocate tables in `prepare`, and learn in `observe`. `history` has the requests so far, and `expected`
    the forecast request counts by site and user.
    """

    placement: PlacementName = "top"
    prefetch_cost: PrefetchCost = 0.0
    audience: Literal["present", "predicted"] = "present"
    most_users: Count = 64
    dqn_updates: Annotated[int, Field(ge=0, le=10**6)] = 40

    plans_during_warmup: ClassVar[bool] = True
    """If false, `plan` only observes until two slots before the end of the warm-up."""

    history: RequestHistory
    expected: ExpectedRequests

    def prepare(self) -> None:
        """Allocate the predictor's tables. Called once before the run."""

    def observe(self, recent: Requests) -> None:
        """Learn from the last slot's requests, which are already in `history`."""

    def scores(self, users: IntArray) -> FloatArray:
        """Return non-negative weights of each user's next request, shape (len(users), history.items)."""
        raise NotImplementedError(f"{type(self).__name__} must define scores(self, users) or demand(self)")

    def demand(self) -> FloatArray:
        """Return the expected request counts of the next slot, shape (sites, history.items)."""
        expected, history = self.expected, self.history
        demand = np.outer(expected.other_user_requests, history.popularity) + np.outer(
            expected.new_user_requests, history.new_user_popularity
        )
        if not len(expected.users):
            return demand
        scores = np.asarray(self.scores(expected.users), float)
        if (
            scores.shape != (len(expected.users), history.items)
            or not (np.isfinite(scores) & (scores >= 0)).all()
        ):
            hint = f"Return finite, non-negative weights of shape {(len(expected.users), history.items)}"
            raise InputError(f"`scores` returned invalid weights of shape {scores.shape}", hint)
        return np.asarray(
            demand
            + expected.requests @ normalize_to_shares(normalize_to_shares(scores) + 1e-3 * history.popularity)
        )

    def place_items(self, demand: FloatArray, recent: Requests) -> Sequence[IntArray]:
        """Return the item indices to cache at each site for `demand`, as selected by `placement`."""
        return self._placement_function(demand, recent)

    def _reject_unused_parameters(self) -> None:
        is_unused = {
            "prefetch_cost": self.placement in ("dqn", "coin"),
            "dqn_updates": self.placement != "dqn",
        }
        for name in filter(is_unused.get, is_unused):
            if getattr(self, name) != getattr(type(self), name):
                raise InputError(f'`{name}` has no effect with `placement = "{self.placement}"`', "Remove it")

    def setup(self) -> None:
        """Create the history, the forecasters and the placer, then call `prepare`."""
        if type(self).place_items is Predictor.place_items:
            self._reject_unused_parameters()
        self.history = RequestHistory(self.items)
        self._audience_forecaster = AudienceForecaster(self.history, self.surroundings.vehicle_count)
        self._site_forecaster = SiteForecaster(self.surroundings, self.sites, self.slot)
        # Reserve the working memory of `plan`, so that a run over the memory budget fails during setup.
        self.table((4, self.sites, self.items))
        self._placement_function: Callable[[FloatArray, Requests], Sequence[IntArray]]
        if self.placement in ("dqn", "coin"):
            self._placement_function = SwapPlacer(self, self.dqn_updates if self.placement == "dqn" else None)
        else:
            self._placement_function = self.placer = CooperativePlacer(
                self, self.prefetch_cost, self.placement == "cooperative"
            )
        self.prepare()

    def plan(self, recent: Requests) -> Sequence[IntArray] | None:
        """Learn from `recent`, forecast the next slot's demand, and return its placement or None."""
        if not hasattr(self, "history"):
            message = f"{type(self).__name__}.setup replaces the `setup` that every predictor needs"
            raise InputError(message, "Define `prepare` instead, or call `super().setup()`")
        self.history.add_requests(recent)
        self.observe(recent)
        is_predicted = self.audience == "predicted"
        site_shares = (
            self._site_forecaster.forecast_site_shares()
            if is_predicted
            else compute_current_site_shares(self.surroundings, self.sites)
        )
        self.expected = self._audience_forecaster.forecast_requests(recent, site_shares, self.most_users)
        if not (self.history.request_count or self.sees_future):
            return None
        if not self.plans_during_warmup and self.now + 2 * self.slot < self._warmup_end:
            return None
        return self.place_items(self.demand(), recent)

    def discount_repeats(self, scores: FloatArray, users: IntArray) -> FloatArray:
        """Return `scores` with each user's already requested items scaled by `history.repeat_factor`."""
        return np.asarray(
            scores * np.where(self.history.get_requested_mask(users), self.history.repeat_factor, 1.0)
        )
