import numpy as np
import pytest
from worlds import SMALL_CITY

import wayside
from wayside.caching import Policy
from wayside.learning import Selector

gymnasium = pytest.importorskip("gymnasium")
gym = pytest.importorskip("wayside.gym")


@pytest.mark.parametrize("name", ["wayside/CachePlacement-v0", "wayside/VehicleSelection-v0"])
def test_environment_passes_gymnasium_checker(name):
    from gymnasium.utils.env_checker import check_env

    check_env(gymnasium.make(name).unwrapped)
    env = gymnasium.make(name)
    env.reset(seed=0)
    assert env.step(env.action_space.sample())[0].any()


def run_episode(env, select_action):
    observation, total_reward, is_done = env.reset(seed=1)[0], 0.0, False
    while not is_done:
        observation, reward, terminated, truncated, info = env.step(select_action(observation))
        assert observation in env.observation_space
        total_reward, is_done = total_reward + reward, terminated or truncated
    return total_reward, info


def test_placement_episode_matches_run_of_equivalent_policy():
    class RecentRequestsPolicy(Policy):
        def plan(self, recent):
            counts = np.zeros((self.sites, self.items))
            np.add.at(counts, (recent.site[recent.site >= 0], recent.item[recent.site >= 0]), 1)
            return [self.best(row) for row in counts]

    scenario = SMALL_CITY | {
        "seeds": 2,
        "caching": {"algorithms": [RecentRequestsPolicy], "capacity": 5, "requests": {"items": 50}},
    }
    hits, info = run_episode(gym.CachePlacementEnv(scenario), lambda observation: observation[0])
    assert hits == info["metrics"]["hits"] == wayside.run(scenario, jobs=1)["caching"]["hits"][1] > 0


def test_selection_episode_matches_run_of_equivalent_selector():
    class FirstCandidatesSelector(Selector):
        def select(self, candidates, count):
            return candidates.vehicle[:count]

    scenario = SMALL_CITY | {
        "seeds": 2,
        "learning": {"algorithms": [FirstCandidatesSelector], "rounds": 5, "per_round": 2},
    }
    _, info = run_episode(gym.VehicleSelectionEnv(scenario), lambda observation: np.zeros(len(observation)))
    row = wayside.run(scenario, jobs=1)["learning"].row(1, named=True)
    assert (info["accuracy"], info["round"], info["time_s"]) == (
        row["accuracy"],
        row["rounds"],
        row["time_s"],
    )


def test_stateful_agent_acts_during_warmup_and_matches_run():
    def score_items(request_counts, is_cached):
        return np.where(is_cached, 1.0, 0.5 * (request_counts > 0))

    class KeepCachedPolicy(Policy):
        def plan(self, recent):
            request_counts = np.zeros((self.sites + 1, self.items))
            np.add.at(request_counts, (recent.site, recent.item), 1)
            return [self.best(row) for row in score_items(request_counts[:-1], self.holds)]

    caching = {
        "algorithms": [KeepCachedPolicy],
        "capacity": 20,
        "requests": {"items": 50},
        "macro_cache": {"capacity": 9},
    }
    scenario = SMALL_CITY | {"seeds": 2, "caching": caching}
    hits, info = run_episode(
        gym.CachePlacementEnv(scenario), lambda observation: score_items(*observation[::2])
    )
    expected = wayside.run(scenario, jobs=1)["caching"].drop("algorithm", "seed", "cpu_s").row(1, named=True)
    assert (hits, info["metrics"]) == (expected["hits"], expected)


def test_selection_with_dropout_preserves_caller_rng_and_matches_run(monkeypatch):
    import torch

    def build_model(inputs, classes):
        return torch.nn.Sequential(torch.nn.Dropout(0.3), torch.nn.Linear(inputs, classes))

    monkeypatch.setattr(torch.cuda, "manual_seed_all", pytest.fail)
    scenario = SMALL_CITY | {
        "seeds": 2,
        "learning": {"algorithms": ["all"], "model": build_model, "rounds": 4, "per_round": 30},
    }
    state, env = torch.get_rng_state(), gym.VehicleSelectionEnv(scenario)
    run_episode(env, lambda observation: np.zeros(len(observation)))
    assert torch.equal(torch.get_rng_state(), state)
    expected = wayside.run(scenario, jobs=1).files["learning-1-all-seed1-model.safetensors"]
    assert env._trainer.serialize_weights(env._engine.server.weights) == expected
