"""Names the phases of a reinforcement-learning loop, and finds that its environment is the slow one.

Run it alone, or as `stepscope record -- python rollouts.py` to get the same spans in a report and a timeline.
"""

import math
import random
import time

import stepscope
from stepscope.monitor import Alert, PerformanceAlert, PerformanceCategory, PerformanceMonitor

EPISODES, STEPS = 8, 4

heard: list[Alert] = []
monitor = PerformanceMonitor({"slow_operation_ms": 10}, on_alert=heard.append)
values, chance = [0.0, 0.0], random.Random(0)


@monitor.measure("simulate", PerformanceCategory.ENVIRONMENT)
def simulate(action: int) -> float:
    time.sleep(0.012)  # a simulator in another process
    return chance.gauss(action, 0.1)


@monitor.measure("act", PerformanceCategory.POLICY)
def act() -> int:
    return chance.choices((0, 1), [math.exp(value) for value in values])[0]


for _ in range(EPISODES):
    with monitor.measure("rollout"):
        rollout = [(action := act(), simulate(action)) for _ in range(STEPS)]
    with monitor.measure("learn", PerformanceCategory.TRAINING):
        for action, reward in rollout:
            values[action] += 0.2 * (reward - values[action])
    stepscope.step(samples=STEPS)

monitor.print_summary()

# A rollout's own time is what is left once the spans inside it are taken out.
metrics = monitor.metrics
inside = metrics["simulate"].total_time + metrics["act"].total_time
assert math.isclose(metrics["rollout"].self_time, metrics["rollout"].total_time - inside, abs_tol=1e-6)

# All 32 simulations were slow. That is one episode, so there is one alert.
slow = [alert.metric_name for alert in heard if alert.alert_type is PerformanceAlert.SLOW_OPERATION]
assert metrics["simulate"].call_count == EPISODES * STEPS and slow.count("simulate") == 1
assert "`simulate`" in monitor.get_optimization_recommendations()[0]
