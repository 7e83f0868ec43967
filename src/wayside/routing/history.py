"""The warm-up history, and the base class of routers that train on it."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from inspect import getclosurevars, isfunction

import numpy as np

from wayside.core.arrays import Array
from wayside.core.disk_cache import load_or_compute_arrays
from wayside.core.errors import InputError
from wayside.core.jit.hooks import is_built_in
from wayside.core.jit.source_digest import compute_source_digest
from wayside.routing.inputs import RoutingInputs
from wayside.routing.interface import Router
from wayside.routing.topology import LinkSchedule, Topology
from wayside.routing.workload import MessageWorkload
from wayside.study import Outcome
from wayside.world.contacts.intervals import Contacts
from wayside.world.mobility.reference_frames import Projection


@dataclass(frozen=True)
class History:
    """The contacts and messages of the warm-up. Contacts still open at its end are truncated there."""

    contacts: Contacts
    situations: Array
    """The states of nodes `a` and `b` at each contact's start, shape (contacts, 2)."""
    messages: MessageWorkload
    duration: float
    ttl: float
    seed: int
    projection: Projection | None
    _warmup_inputs: RoutingInputs
    _simulate: Callable[[RoutingInputs, Router], object]

    @classmethod
    def from_warmup(
        cls, inputs: RoutingInputs, simulate: Callable[[RoutingInputs, Router], object]
    ) -> "History":
        """Extract the warm-up from `inputs`. `simulate` is the function that `rehearse` calls."""
        link_schedule, end = inputs.topology.link_schedule, inputs.warmup
        contact_indices = np.flatnonzero(link_schedule.contacts.start < end)
        contacts = replace(
            link_schedule.contacts[contact_indices],
            end=np.minimum(link_schedule.contacts.end[contact_indices], end),
        )
        situations = inputs.situations[contact_indices]
        messages = inputs.traffic.copy_prefix(inputs.first_scored_message)
        warmup_inputs = replace(
            inputs,
            # A copy, since other runs share `inputs` and `train` may mutate its argument.
            topology=deepcopy(
                replace(
                    inputs.topology,
                    link_schedule=LinkSchedule.from_contacts(
                        contacts, link_schedule.rates[contact_indices], len(inputs.topology)
                    ),
                )
            ),
            traffic=messages,
            duration=end,
            warmup=0.0,
            initial_slots=None,
        )
        projection = inputs.movement.projection if inputs.movement else None
        return cls(
            contacts, situations, messages, end, inputs.ttl, inputs.seed, projection, warmup_inputs, simulate
        )

    @property
    def topology(self) -> Topology:
        """The nodes, with only the links of the warm-up."""
        return self._warmup_inputs.topology

    def rehearse(self, router: Router, messages: MessageWorkload | None = None) -> None:
        """Simulate `router` over the warm-up with `messages`, by default the warm-up's own."""
        self._simulate(
            replace(self._warmup_inputs, traffic=self.messages if messages is None else messages), router
        )

    def load_or_train_model(
        self, key_parts: Iterable[object], train: Callable[[], Mapping[str, Array]]
    ) -> dict[str, Array]:
        """Return the result of `train()`, cached on disk by this history and `key_parts`.

        If `train` involves user code, nothing is cached: the key could not cover what that code reads.
        """
        if not _is_built_in_function(train):
            return dict(train())
        warmup_inputs = self._warmup_inputs
        channel_values = list(vars(warmup_inputs.channel).values())
        node_arrays = [
            value for value in vars(warmup_inputs.topology).values() if isinstance(value, np.ndarray)
        ]
        engine_settings = (
            warmup_inputs.duration,
            warmup_inputs.ttl,
            warmup_inputs.setup_time,
            warmup_inputs.send_order,
            warmup_inputs.drop,
            warmup_inputs.acknowledge,
        )
        arrays = (*vars(self.contacts).values(), self.situations, *vars(self.messages).values(), *node_arrays)
        cache_key = [
            compute_source_digest(),
            warmup_inputs.seed,
            *channel_values,
            *engine_settings,
            warmup_inputs.topology.link_schedule.rates,
            *arrays,
        ]
        return load_or_compute_arrays("models", [*cache_key, *key_parts], train)


def _is_built_in_function(function: Callable[..., object]) -> bool:
    """Return whether `function` is Wayside's own, and closes over no instance of a user's router."""
    if not (isfunction(function) and function.__module__.startswith("wayside.")):
        return False
    captured = getclosurevars(function).nonlocals.values()
    return all(is_built_in(type(value)) for value in captured if isinstance(value, Router))


class LearningRouter(Router):
    """A router that receives node states at each contact, and is trained when the warm-up ends."""

    situation: Array
    """Each node's x, y, speed, heading, driven, time_of_day and line, as of its latest contact."""

    def needs_history(self) -> bool:
        """Return whether the router requires a warm-up with contacts and messages."""
        return True

    def train(self, history: History) -> None:
        """Train on the warm-up `history`. This method is never compiled."""

    def learned(self) -> Outcome:
        """Return the metrics, tables and files to add to the run's outcome."""
        return Outcome({})

    def _validate_inputs(self, inputs: RoutingInputs) -> None:
        has_history = inputs.first_scored_message and np.any(
            inputs.topology.link_schedule.contacts.start < inputs.warmup
        )
        if self.needs_history() and not has_history:
            message = (
                "this router learns from the warm-up, but "
                f"`warmup` = {inputs.warmup:g} s contains no contacts or no messages"
            )
            raise InputError(message, 'Set a longer `warmup`, such as warmup = "3 h"')

    def _request_situations(self, inputs: RoutingInputs, situation: Array) -> Array:
        self.situation = situation
        return inputs.situations

    def _end_warmup(self, inputs: RoutingInputs, simulate: Callable[[RoutingInputs, Router], object]) -> None:
        if inputs.warmup or not self.needs_history():
            self.train(History.from_warmup(inputs, simulate))

    def _get_own_outcome(self) -> Outcome:
        return super()._get_own_outcome().merge_extras(self.learned())
