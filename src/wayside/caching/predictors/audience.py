"""Forecasts how many requests each user will make at each site in the next slot."""

from dataclasses import dataclass

import numpy as np

from wayside.caching.predictors.history import RequestHistory
from wayside.caching.workload import Requests
from wayside.core.arrays import FloatArray, IntArray, extend_rows

_ACTIVE_GROUP_COUNT, _IDLE_GROUP_COUNT = 12, 8
_DECAY_PER_SLOT = 0.995


@dataclass(frozen=True)
class ExpectedRequests:
    """The expected request counts of the next slot.

    `requests` has shape (sites, len(users)) and covers the `users` with the most expected requests. The
    totals of the other known users and of new users have shape (sites,).
    """

    users: IntArray
    requests: FloatArray
    other_user_requests: FloatArray
    new_user_requests: FloatArray


class AudienceForecaster:
    """Forecasts request counts from the request rates of groups of users.

    Users are grouped by the log2 of their request count in the last slot or, if that is zero, of their idle
    slots. A group's rate is its time-decayed request count per slot spent in coverage.
    """

    def __init__(self, history: RequestHistory, vehicle_count: int) -> None:
        self._history, self._vehicle_count = history, vehicle_count
        self._idle_slots, self._last_slot_requests = np.zeros((2, 0))
        self._group_requests, self._group_presence = np.zeros(
            (2, _ACTIVE_GROUP_COUNT + _IDLE_GROUP_COUNT + 2)
        )
        self._previous_slot: tuple[IntArray, FloatArray] | None = None

    def forecast_requests(
        self, recent: Requests, site_shares: FloatArray, max_users: int
    ) -> ExpectedRequests:
        """Return the next slot's expected requests, with at most `max_users` users listed individually.

        `site_shares` has shape (sites, vehicles). Call once per slot, after adding `recent` to the history.
        """
        user_count, presence = self._history.users, site_shares.sum(axis=0)
        self._update_group_rates(recent)
        self._idle_slots, self._last_slot_requests = (
            extend_rows(self._idle_slots, user_count),
            extend_rows(self._last_slot_requests, user_count),
        )
        self._last_slot_requests[:user_count] = np.bincount(recent.user, minlength=user_count)
        self._idle_slots[:user_count] = np.where(
            self._last_slot_requests[:user_count] > 0, 0, self._idle_slots[:user_count] + 1
        )
        idle_groups = _ACTIVE_GROUP_COUNT + np.log2(self._idle_slots[:user_count].clip(1)).clip(
            0, _IDLE_GROUP_COUNT - 1
        )
        active_groups = np.log2(self._last_slot_requests[:user_count].clip(1)).clip(
            0, _ACTIVE_GROUP_COUNT - 1
        )
        vehicle = self._history.vehicle_by_user[:user_count]
        # One entry per vehicle represents its new users, grouped by whether it has any known user.
        new_user_groups = (
            _ACTIVE_GROUP_COUNT
            + _IDLE_GROUP_COUNT
            + (np.bincount(vehicle, minlength=self._vehicle_count) > 0)
        )
        groups = np.append(
            np.where(self._idle_slots[:user_count] > 0, idle_groups, active_groups), new_user_groups
        ).astype(np.int64)
        self._previous_slot = groups, np.append(presence[vehicle], presence)
        mean_rate = (self._group_requests.sum() + 1) / (self._group_presence.sum() + 1)
        rates = ((self._group_requests + mean_rate) / (self._group_presence + 1))[groups]
        user_totals = rates[:user_count] * presence[vehicle]
        users = np.argsort(-user_totals, kind="stable")[: min(max_users, np.count_nonzero(user_totals))]
        requests = site_shares[:, vehicle[users]] * rates[users]
        known_user_requests = site_shares @ np.bincount(vehicle, rates[:user_count], self._vehicle_count)
        return ExpectedRequests(
            users,
            requests,
            (known_user_requests - requests.sum(axis=1)).clip(0),
            site_shares @ rates[user_count:],
        )

    def _update_group_rates(self, recent: Requests) -> None:
        if self._previous_slot:
            (groups, presence), is_covered = self._previous_slot, recent.site >= 0
            user_count = len(groups) - self._vehicle_count
            requester = np.where(recent.user < user_count, recent.user, user_count + recent.vehicle)[
                is_covered
            ]
            self._group_requests = _DECAY_PER_SLOT * self._group_requests + np.bincount(
                groups[requester], presence[requester] > 0, len(self._group_requests)
            )
            self._group_presence = _DECAY_PER_SLOT * self._group_presence + np.bincount(
                groups, presence, len(self._group_requests)
            )
