import gymnasium as gym
import numpy as np
import pytest
from conftest import task_of
from gymnasium.vector.utils import concatenate, create_empty_array
from toy_envs import SPACES

from rlx.demos.record import record
from rlx.envs import spaces
from rlx.envs.simulator import Simulator
from rlx.rl.rollouts import RandomPolicy, play


@pytest.mark.parametrize(
    "env", ["halfcheetah", "hopper", "walker2d", "swimmer", "ant", "acrobot", "cartpole", "pendulum"]
)
def test_simulator_matches_gymnasium_through_resets(env):
    task, rng = task_of(f"env={env}"), np.random.default_rng(0)
    simulator, reference = Simulator(task, 2, seed=5), gym.make(task.name)
    expected, endings = reference.reset(seed=6)[0], 0
    for _ in range(1100):
        np.testing.assert_array_equal(simulator.obs[1], expected.astype(np.float32))
        actions = RandomPolicy(task.action_space).act(simulator.obs, rng, True)
        outcome = simulator.step(actions)
        expected, reward, terminated, truncated, _ = reference.step(actions[1])
        np.testing.assert_array_equal(outcome.next_obs[1], expected.astype(np.float32))
        assert outcome.reward[1] == pytest.approx(reward, abs=1e-6)
        assert (outcome.terminated[1], outcome.truncated[1]) == (terminated, truncated and not terminated)
        if terminated or truncated:
            expected, endings = reference.reset(seed=int(simulator.seeds[1]))[0], endings + 1
    assert endings


@pytest.mark.parametrize(
    "words", [["env=hopper"], ["env=cartpole"], ["env=gridworld", "env.slip=0.4", "env.terminals=[7]"]]
)
def test_restored_simulator_goes_on_identically(words):
    task, rng = task_of(*words), np.random.default_rng(1)
    first, second, policy = Simulator(task, 5, 0), Simulator(task, 5, 99), RandomPolicy(task.action_space)
    first.stagger()
    for _ in range(77):
        first.step(policy.act(first.obs, rng, True))
    second.restore(first.state())
    for _ in range(60):
        np.testing.assert_array_equal(first.obs, second.obs)
        actions = policy.act(first.obs, rng, True)
        np.testing.assert_equal(first.step(actions), second.step(actions))


def test_recorded_transitions_stay_within_their_episodes():
    task = task_of("env=cartpole")
    episodes = record([RandomPolicy(task.action_space)], task, 40, seed=0, sample=True).episodes
    steps = episodes.transitions(np.arange(episodes.steps))
    # CartPole's position moves by exactly 0.02 times its velocity, which no jump to a fresh start would.
    np.testing.assert_allclose(steps.next_obs[:, 0], steps.obs[:, 0] + 0.02 * steps.obs[:, 1], atol=1e-6)
    np.testing.assert_array_equal(steps.terminated, np.abs(steps.next_obs[:, 2]) > np.radians(12))


def test_scores_do_not_favour_short_episodes():
    task = task_of("env=gym", "env.id=toy_envs:Corridor-v0")
    scores = play(RandomPolicy(task.action_space), task, 3000, seed=0)
    assert len(scores.lengths) == 3000 and scores.terminated.all()
    assert scores.lengths.mean() == pytest.approx(2, abs=0.08)
    np.testing.assert_array_equal(scores.returns, scores.lengths)


@pytest.mark.parametrize("name", ["box", "multi", "dict"])
def test_batch_flattening_matches_gymnasium(name):
    space = SPACES[name]()
    samples = [space.sample() for _ in range(6)]
    batch = concatenate(space, samples, create_empty_array(space, 6))
    expected = [gym.spaces.flatten(space, sample) for sample in samples]
    np.testing.assert_allclose(spaces.convert_observations(space, batch), expected, rtol=1e-6)


def test_tabular_environment_follows_its_table():
    mdp = task_of("env=gridworld", "env.slip=0.2").mdp
    centre, up, count = 14, 0, 20_000
    reached = mdp.next_states(np.full(count, centre), np.full(count, up), np.random.default_rng(0).random(count))
    expected = np.zeros(36)
    expected[[8, 13, 15]] = 0.8, 0.1, 0.1
    np.testing.assert_allclose(np.bincount(reached, minlength=36) / count, expected, atol=0.01)
