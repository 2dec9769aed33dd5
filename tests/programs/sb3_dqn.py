"""stable-baselines3's DQN on one CartPole. Choosing actions one at a time costs more than learning."""

import gymnasium
import stopwatch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback


class Timer(BaseCallback):
    def _on_rollout_start(self):
        stopwatch.start()

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        stopwatch.stop()


def untimed(step):
    def call(*args):
        stopwatch.stop()
        result = step(*args)
        stopwatch.start()
        return result

    return call


def lap(*_):
    stopwatch.step(samples=(len(stopwatch.laps) + 1) * model.batch_size, environment_steps=model.num_timesteps)


environment = gymnasium.make("CartPole-v1")  # cause
model = DQN("MlpPolicy", environment, batch_size=128, train_freq=32, exploration_fraction=0.01, device="cpu")  # cause
model.env.step_wait = untimed(model.env.step_wait)
model.policy.optimizer.register_step_post_hook(lap)
model.learn(4800, callback=Timer())
