"""Reinforcement learning: play that feeds training is data, and play that is only scored is evaluation."""

import pytest
from support import ask, finding, profile, run, torch_script

WORLD = """
class World:
    spent_s = 0
    def step(self, action):
        began = time.perf_counter()
        sum(range(100_000))  # cause
        World.spent_s += time.perf_counter() - began
        return X[action]
def play(world, steps):
    model.eval()
    state = X[0]
    for _ in range(steps):
        with torch.no_grad():
            state = world.step(model(state).argmax())
    model.train()
def evaluate():
    play(World(), 8)
optimizer, world, other = sgd(), World(), World()
"""


def recorded(command):
    done = run("record", "--quiet", "--", *command)
    assert done.returncode == 0, done.stderr
    return ask("diagnose"), [float(word) for word in done.stdout.split()]


def test_the_environment_gets_its_true_share():
    body = """
for update in range(23):
    if update == 3:
        World.spent_s, began = 0, time.perf_counter()
    play(world, 32)
    learn(optimizer, X[:64], Y[:64])
    learn(optimizer, X[:64], Y[:64])
seconds = time.perf_counter() - began
print(World.spent_s / seconds, 20 * 32 / seconds)
"""
    answer, (share, rate) = recorded(torch_script(WORLD + body))
    first = answer["findings"][0]
    assert first["id"] == "environment_bound" and first["where"][0]["source"].endswith("# cause")
    assert (first["score"], first["where"][0]["share"]) == pytest.approx((share, share), abs=0.06)
    assert answer["throughput"]["environment_steps_per_s"] == pytest.approx(rate, rel=0.05)
    assert (answer["phases"]["evaluation"], answer["per_step"]["samples"]) == (0, 64)


SCORING = [
    pytest.param("evaluate()", id="in a function that says so"),
    pytest.param(
        "[other.step(model(X[0]).argmax()) for _ in range(8)]", id="in another environment", marks=pytest.mark.full
    ),
]


@pytest.mark.parametrize("score", SCORING)
def test_play_that_is_scored_is_evaluation(score):
    body = f"""
def train_and_evaluate():
    for update in itertools.count(1):
        play(world, 2)
        if update % 4 == 0:
            {score}
        learn(optimizer, X[:64], Y[:64])
train_and_evaluate()
"""
    answer = profile(torch_script(WORLD + body))
    rates = answer["throughput"]
    assert finding(answer, "evaluation_in_hot_loop")["numbers"]["evaluations"] == 3
    assert rates["environment_steps_per_s"] == pytest.approx(2 * rates["steps_per_s"])


@pytest.mark.full
@pytest.mark.parametrize(
    "algorithm, samples, played, evaluates",
    [
        ("PPO('MlpPolicy', 'Acrobot-v1', n_steps=128, n_epochs=2)", 64, 32, False),
        ("PPO('MlpPolicy', 'CartPole-v1', n_steps=128, n_epochs=2)", 64, 32, True),
        ("A2C('MlpPolicy', make_vec_env('CartPole-v1', 3))", 15, 15, False),
        ("DQN('MlpPolicy', 'CartPole-v1', batch_size=128, exploration_initial_eps=0)", 128, 4, False),
        ("SAC('MlpPolicy', 'Pendulum-v1', batch_size=48)", 48, 1, False),
    ],
)
def test_stable_baselines(algorithm, samples, played, evaluates):
    pytest.importorskip("stable_baselines3")
    body = f"""
    import gymnasium
    from stable_baselines3 import A2C, DQN, PPO, SAC
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.env_util import make_vec_env
    agent = {algorithm}
    agent.learn(10**7, EvalCallback(gymnasium.make("CartPole-v1"), eval_freq=128) if {evaluates} else None)
    """
    answer = profile(torch_script(body))
    rates = answer["throughput"]
    assert (answer["per_step"]["samples"], answer["phases"]["evaluation"] > 0) == (samples, evaluates)
    assert rates["environment_steps_per_s"] == pytest.approx(played * rates["steps_per_s"])
    assert finding(answer, "hot_line") is None
    if "PPO" in algorithm and not evaluates:
        assert algorithm in finding(answer, "acting_bound")["where"][0]["source"]


@pytest.mark.full
def test_a_librarys_environment_is_named_and_can_still_be_pickled():
    pytest.importorskip("gymnasium")
    body = """
import cloudpickle, gymnasium, pickle
worlds = gymnasium.make_vec("Acrobot-v1", 16, "sync")
worlds.reset()
while True:
    for _ in range(8):
        worlds.step(model(X[:16])[:, :3].argmax(1).numpy())
    learn(optimizer, X[:64], Y[:64])
    if "copy" not in globals():
        learn(optimizer, X[:64], Y[:64])
        copy = pickle.loads(cloudpickle.dumps(world))
"""
    answer = profile(torch_script(WORLD + body), "--steps", 40)
    first = answer["findings"][0]
    assert "`AcrobotEnv.step`" in first["evidence"] and "make_vec" in first["where"][0]["source"]
    assert first["numbers"]["environments"] == 16


@pytest.mark.full
def test_text_that_is_generated_to_train_on_is_data():
    pytest.importorskip("transformers")
    body = """
    from transformers import GPT2Config, GPT2LMHeadModel
    model = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_embd=8, n_layer=1, n_head=1))
    optimizer = sgd()
    for prompts in forever(DataLoader(torch.randint(50, (64, 3)), 4)):
        text = model.eval().generate(prompts, do_sample=True, min_new_tokens=30, max_new_tokens=30)
        model.train()(text, labels=text).loss.backward()
        optimizer.step()
    """
    answer = profile(torch_script(body))
    first = answer["findings"][0]
    assert first["id"] == "generation_bound" and ".generate(" in first["where"][0]["source"]
    assert answer["phases"]["evaluation"] == 0 and finding(answer, "dataloader_bound") is None
    assert (answer["per_step"]["samples"], answer["per_step"]["tokens"]) == (4, pytest.approx(4 * 33, rel=0.1))
