"""Runs a cache policy on one world and seed."""

from copy import deepcopy
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np

from wayside.caching.downloads import Downloads
from wayside.caching.interface import Policy, is_proactive
from wayside.caching.metrics import compute_caching_outcome
from wayside.caching.policies.registry import POLICIES
from wayside.caching.service import MACRO_TIER, CachingInputs, CachingService
from wayside.caching.settings import CachingSettings, MacroCacheSettings
from wayside.core.arrays import BoolArray
from wayside.core.errors import InputError
from wayside.core.jit.hooks import run_with_interpreter_fallback, seed_compiled_generators
from wayside.core.randomness import SeededGlobalGenerators
from wayside.core.registry import Algorithm
from wayside.study import Outcome, Trial
from wayside.world.sites.layout import Sites


@dataclass(frozen=True)
class CachingTrial(Trial):
    """The requests and downloads of one world and seed, on which each policy is run."""

    inputs: CachingInputs
    downloads: Downloads
    settings: CachingSettings

    def check_setup(self, algorithm: Algorithm) -> int:
        """Set up the policy without serving requests, and return the bytes that its tables allocate."""
        assert isinstance(algorithm, Policy)
        if self.settings.macro_cache:
            _create_macro_policy(self.settings.macro_cache)
        CachingService(self.inputs, algorithm, use_interpreter=True)
        return algorithm._memory_budget.used_bytes

    def import_dependencies(self) -> None:
        """Import `scipy.spatial` before the run is timed."""
        import_module("scipy.spatial")

    def run_algorithm(self, algorithm: Algorithm) -> Outcome:
        """Run a copy of the policy, repeating the run in the interpreter if a compiled hook raises."""
        assert isinstance(algorithm, Policy)
        return run_with_interpreter_fallback(
            lambda use_interpreter: self._run_policy(deepcopy(algorithm), use_interpreter)
        )

    def _run_policy(self, policy: Policy, use_interpreter: bool) -> Outcome:
        seed_compiled_generators(self.inputs.seed)
        with SeededGlobalGenerators(self.inputs.seed):
            service = CachingService(self.inputs, policy, use_interpreter)
            service.plan_log = [] if self.settings.export_plans else None
            service.run_simulation()
            return self.compute_outcome(service, use_interpreter)

    def compute_outcome(self, service: CachingService, use_interpreter: bool = False) -> Outcome:
        """Return the outcome of a `service` that has served every request, with the macro cache applied."""
        macro_cache = self.settings.macro_cache
        from_origin = (
            self._simulate_macro_cache(service.caches.tier == MACRO_TIER, macro_cache, use_interpreter)
            if macro_cache
            else None
        )
        return compute_caching_outcome(service, self.downloads, self.settings, from_origin)

    def _simulate_macro_cache(
        self, missed: BoolArray, settings: MacroCacheSettings, use_interpreter: bool
    ) -> BoolArray:
        """Replay the `missed` requests on the macro cell's cache, as one site. Return its miss mask."""
        inputs, demand = self.inputs, self.inputs.demand
        requests = replace(demand.requests, site=np.where(missed, 0, -1).astype(np.int32))
        world = replace(inputs.world, sites=Sites.from_positions(np.zeros((1, 2)), 0))
        macro_inputs = replace(
            inputs, demand=replace(demand, requests=requests), world=world, capacity=settings.capacity
        )
        service = CachingService(macro_inputs, _create_macro_policy(settings), use_interpreter)
        service.run_simulation()
        return np.asarray(missed & (service.caches.tier == MACRO_TIER))


def _create_macro_policy(settings: MacroCacheSettings) -> Policy:
    policy = POLICIES.create_algorithm(settings.policy)
    assert isinstance(policy, Policy)
    if policy.sees_future or is_proactive(policy):
        raise InputError(
            f"`macro_cache.policy` {type(policy).__name__} defines `plan` or sees the future",
            'Use a reactive policy such as "lru" or "s3-fifo"',
        )
    return policy
