import gymnasium as gym
import numpy as np
import pytest
from conftest import task_of
from gymnasium.vector.utils import concatenate, create_empty_array
from PIL import Image
from toy_envs import SPACES

from rlx.data.record import record
from rlx.envs import spaces
from rlx.envs.rollouts import RandomPolicy, roll_out
from rlx.envs.simulator import Simulator
from rlx.envs.transfer import ant_spec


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
    "overrides", [["env=hopper"], ["env=cartpole"], ["env=gridworld", "env.slip=0.4", "env.terminals=[7]"]]
)
def test_restored_simulator_goes_on_identically(overrides):
    task, rng = task_of(*overrides), np.random.default_rng(1)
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
    scores = roll_out(RandomPolicy(task.action_space), task, 3000, seed=0)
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


@pytest.mark.parametrize(("env", "gap_x"), [("pointmaze_left", 0.5), ("pointmaze_right", 0.1)])
def test_each_maze_is_open_on_one_side(env, gap_x):
    task, columns = task_of(f"env={env}"), np.array([gap_x, 0.3, 0.6 - gap_x])
    simulator = Simulator(task, 3, seed=0)
    for step in range(99):
        obs = simulator.obs
        actions = np.column_stack([4 * (columns - obs[:, 0]), np.full(3, 0.5 * (step > 30))]).astype(np.float32)
        outcome = simulator.step(actions)
        distance = np.hypot(obs[:, 0] - 0.3, obs[:, 1] - 0.5)
        np.testing.assert_allclose(outcome.reward, -distance - 0.001 * (actions**2).sum(axis=1), atol=1e-6)
    # A ball of radius 0.03 rests against a wall of radius 0.02.
    np.testing.assert_allclose(simulator.obs[:, 1], [0.55, 0.25, 0.25], atol=0.005)


@pytest.mark.parametrize("env", ["transfer_ant", "disabled_ant"])
def test_the_transfer_ants_match_gymnasium_on_the_same_model(env, tmp_path):
    spec = ant_spec(disabled=env == "disabled_ant")
    model = spec.compile()
    assert sorted(model.actuator_gear[:, 0]) == [1 if env == "disabled_ant" else 30] * 4 + [30] * 4
    halves = [model.geom(name).size[1] for name in ("left_ankle_geom", "third_ankle_geom", "back_leg_geom")]
    np.testing.assert_allclose(halves, np.array([0.4, *([0.2, 0.1] if env == "disabled_ant" else [0.4, 0.2])]) / 2**0.5)
    (tmp_path / "ant.xml").write_text(spec.to_xml())
    options = {"ctrl_cost_weight": 0.01, "healthy_reward": 0, "terminate_when_unhealthy": False}
    reference, task = gym.make("Ant-v5", xml_file=str(tmp_path / "ant.xml"), **options), task_of(f"env={env}")
    simulator, rng = Simulator(task, 1, seed=3), np.random.default_rng(0)
    reference.reset(seed=3)
    for _ in range(15):
        actions = RandomPolicy(task.action_space).act(simulator.obs, rng, True)
        outcome, (expected, reward, *_) = simulator.step(actions), reference.step(actions[0])
        np.testing.assert_allclose(outcome.next_obs[0], expected, atol=1e-2)
        assert outcome.reward[0] == pytest.approx(reward, abs=1e-3)


@pytest.mark.parametrize("env", ["halfcheetah", "swimmer", "transfer_ant", "pendulum", "gridworld"])
def test_the_written_true_reward_follows_the_simulators(env):
    task = task_of(f"env={env}")
    recorded = record([RandomPolicy(task.action_space)], task, 1, seed=0, sample=True)
    steps = recorded.episodes.transitions(np.arange(recorded.episodes.steps))
    assert np.corrcoef(task.true_reward(steps.obs, steps.actions, steps.next_obs), recorded.rewards)[0, 1] > 0.8


def test_practice_serves_the_ball_and_counts_each_life():
    simulator, lost = Simulator(task_of("env=breakout").for_training(by_life=True, replayable=True), 1, 0), 0
    for _ in range(1000):
        outcome = simulator.step(np.array([0]))
        lost += simulator.lost_life[0]
        if outcome.terminated[0]:
            break
    assert (lost, outcome.terminated[0]) == (4, True)


@pytest.mark.parametrize("game", ["breakout", "spaceinvaders"])
@pytest.mark.slow
def test_practice_is_restored_across_games_that_were_not_seeded(game):
    task = task_of(f"env={game}").for_training(by_life=True, replayable=True)
    original, restored = Simulator(task, 2, 0), Simulator(task, 2, 0)
    original.limits[0] = 90
    actions = np.random.default_rng(0).integers(task.action_space.n, size=(1400, 2))
    for step in actions[:950]:
        original.step(step)
    assert (original.seed_ages > original.ages).any()
    restored.restore(original.state())
    for step in actions[950:]:
        np.testing.assert_array_equal(restored.step(step).next_obs, original.step(step).next_obs)
    np.testing.assert_array_equal([restored.ages, restored.seeds], [original.ages, original.seeds])


def test_the_colour_screen_shows_the_game_that_is_played():
    task = task_of("env=breakout")
    engine, screen = task.make_engine(1), task.make_screen()
    engine.reset(np.array([0]), np.array([7]))
    screen.reset(7)
    for action in np.random.default_rng(0).integers(4, size=90):
        grey = engine.step(np.array([action])).next_obs[0, -1]
        screen.step(action)
    shrunk = np.asarray(Image.fromarray(screen.image()).convert("L").resize((84, 84), Image.Resampling.BOX))
    assert np.corrcoef(shrunk[45:].ravel(), grey[45:].ravel())[0, 1] > 0.95
