"""stable-baselines3's PPO on four copies of an environment whose physics is slow."""

import gymnasium
import numpy as np
import stopwatch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env


class Springs(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (8,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.age = self.np_random.normal(size=8), 0
        return self.state.astype(np.float32), {}

    def step(self, action):
        stopwatch.start()
        for _ in range(80):
            self.state += 0.001 * (np.roll(self.state, 1) - self.state + action - 0.5)  # cause
        stopwatch.stop()
        self.age += 1
        return self.state.astype(np.float32), -abs(self.state[0]), False, self.age == 100, {}


def lap(*_):
    stopwatch.step(samples=(len(stopwatch.laps) + 1) * model.batch_size, environment_steps=model.num_timesteps)


model = PPO("MlpPolicy", make_vec_env(Springs, n_envs=4), n_steps=64, batch_size=64, n_epochs=4, device="cpu")
model.policy.optimizer.register_step_post_hook(lap)
model.learn(2048)
