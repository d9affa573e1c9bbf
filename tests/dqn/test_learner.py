import numpy as np
import pytest

from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.dqn.critic import DqnCritic
from gridhelm.errors import InputError
from gridhelm_training.closed_loop import model_policy, score, weights_policy
from gridhelm_training.dqn import learner
from gridhelm_training.dqn.learner import learn
from tests.backtest.histories import timeline
from tests.dqn.support import (
    TINY,
    TOY,
    TOY_DAY_AT_BEST,
    TOY_DAY_WITHOUT_BATTERY,
    job,
    settings,
    toy_timeline,
)
from tests.sites import generator, site


@pytest.mark.parametrize(
    "chosen",
    [
        settings(episodes=10, width=16, warm_up_steps=1000, collect_steps=100, batch_size=64,
                 replay_passes=6),
        settings("authors", episodes=12, width=16, warm_up_steps=2000, batch_size=64, learning_rate=3e-3,
                 reward_scale=20, discount=0.9, target_share=0.05),
    ],
    ids=["default", "authors"],
)  # fmt: skip
def test_it_learns_to_carry_cheap_energy_into_dear_hours(chosen):
    history = toy_timeline()
    learned = learn(job(history), chosen)
    policy = model_policy(Dispatcher(TOY, DqnCritic(TOY, learned.weights)))
    cost = score(policy, history, [range(24, 48)]).cost
    assert (
        TOY_DAY_AT_BEST - 1e-6 <= cost < TOY_DAY_AT_BEST + 0.1 * (TOY_DAY_WITHOUT_BATTERY - TOY_DAY_AT_BEST)
    )
    assert learned.curves["cost"][-1] < learned.curves["cost"][0]
    assert {name: len(curve) for name, curve in learned.curves.items()} == dict.fromkeys(
        ["actor_loss", "critic_loss", "reward", "cost", "unbalance_kwh"], chosen.episodes
    )


def assert_same(one, other):
    assert one.curves == other.curves
    np.testing.assert_equal(one.weights, other.weights)


@pytest.mark.parametrize("preset", ["default", "authors"])
def test_a_run_that_was_interrupted_ends_like_an_unbroken_one(preset, tmp_path, monkeypatch):
    """The replay is so small that it has wrapped round by then."""
    chosen = settings(preset, **TINY | {"episodes": 6, "collect_every": 1, "replay_size": 80})
    toy, path, train_episode = job(toy_timeline()), tmp_path / "new" / "run", learner._Run.train_episode
    unbroken, trained = learn(toy, chosen), []

    def interrupted_once(run):
        trained.append(run.episode)
        train_episode(run)
        if len(trained) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(learner, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    monkeypatch.setattr(learner._Run, "train_episode", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        learn(toy, chosen, path)
    assert_same(learn(toy, chosen, path), unbroken)
    assert trained == [0, 1, 2, 3, 3, 4, 5]


def test_at_a_constant_rate_a_finished_run_can_be_made_longer(tmp_path):
    toy, longer = job(toy_timeline()), settings("authors", **TINY | {"episodes": 4})
    learn(toy, settings("authors", **TINY), tmp_path / "run")
    assert_same(learn(toy, longer, tmp_path / "run"), learn(toy, longer))


@pytest.mark.parametrize(
    ("other", "changes", "message"),
    [
        (job(toy_timeline(), seed=1), {}, "in its seed;"),
        (job(toy_timeline(days=6)), {}, "in its history;"),
        (job(toy_timeline()), {"width": 9}, "in its settings;"),
        (job(toy_timeline()), {"episodes": 1}, "at episode 2, past the 1"),
    ],
)
def test_the_checkpoint_of_another_run_is_refused_and_kept(tmp_path, other, changes, message):
    path = tmp_path / "run"
    learn(job(toy_timeline()), settings("authors", **TINY), path)
    saved = path.read_bytes()
    with pytest.raises(InputError, match=message):
        learn(other, settings("authors", **TINY | changes), path)
    assert path.read_bytes() == saved


def test_a_file_that_is_no_checkpoint_is_not_overwritten(tmp_path):
    path = tmp_path / "history.csv"
    path.write_text("timestamp,load_kw\n")
    with pytest.raises(InputError, match="not a MIP-DQN checkpoint"):
        learn(job(toy_timeline()), settings(**TINY), path)
    assert path.read_text() == "timestamp,load_kw\n"


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_run_that_diverges_is_an_error_and_no_model():
    with pytest.raises(InputError, match="diverged in episode 1"):
        learn(job(toy_timeline()), settings("authors", **TINY, reward_scale=1e-37))


def test_the_authors_explore_as_their_code_does(monkeypatch):
    """The actor with noise warms up. After episodes 0, 10 and 20, the chance of noise falls by 0.99."""
    chances, noisy_action = [], learner._Run._noisy_action

    def recorded(run, chance, observation):
        chances.append((run.episode, round(chance, 6)))
        return noisy_action(run, chance, observation)

    monkeypatch.setattr(learner._Run, "_noisy_action", recorded)
    learn(job(toy_timeline()), settings("authors", **TINY | {"episodes": 21, "replay_passes": 1}))
    assert list(dict.fromkeys(chances)) == [(0, 1), (1, 0.99), (11, 0.9801), (21, 0.970299)]
    assert chances.count((0, 1)) >= TINY["warm_up_steps"]


def test_it_finds_a_commitment_that_is_two_switches_away():
    """The small engine carries 30 kW for 5 + 0.3 × 30 an hour. The merit order starts the large one."""
    large = generator("large", min_kw=25, max_kw=400, cost_b=0.2, cost_c=20, start_cost=1)
    island = site(large, generator("small", min_kw=10, max_kw=40, cost_b=0.3, cost_c=5, start_cost=1))
    history = timeline(island, [(30, 0, 0, 0)] * 48)
    chosen = settings(episodes=6, width=16, warm_up_steps=400, collect_steps=48, batch_size=32, discount=0.8)
    learned = learn(job(history), chosen)
    assert learned.curves["cost"][-1] < 24 * 15
    assert score(weights_policy(island, "mip-dqn", learned.weights), history, [range(24)]).cost == (
        pytest.approx(1 + 24 * 14)
    )
