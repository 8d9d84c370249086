"""RLlib's PPO on our prisoner's dilemma. It needs the `pettingzoo` and `rllib` extras.

python examples/rllib_ipd.py [ITERATIONS]

It prints the reward per round after each iteration. Learners without foresight fall from -1.5 towards -2.
"""

import os
import sys
import tempfile
from pathlib import Path

ROUNDS = 8


def train(iterations: int) -> None:
    import ray
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
    from ray.tune.registry import register_env

    from foresight.bridges.pettingzoo import parallel_env

    ray.init(address="local", num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        register_env("ipd", lambda _: ParallelPettingZooEnv(parallel_env("IPD", discrete=True, rounds=ROUNDS)))
        algorithm = (
            PPOConfig()
            .environment("ipd")
            .env_runners(num_env_runners=0)
            .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
            .training(train_batch_size_per_learner=256, minibatch_size=128, num_epochs=4, lr=3e-3, gamma=0.5)
            .rl_module(model_config={"fcnet_hiddens": [16]})
            .debugging(seed=0)
            .build_algo()
        )
        for _ in range(iterations):
            print(f"reward {algorithm.train()['env_runners']['episode_return_mean'] / (2 * ROUNDS):.2f}", flush=True)
    finally:
        ray.shutdown()


if __name__ == "__main__":
    # Left alone, Ray listens on the machine's network address and asks cloud metadata services where it is.
    # These settings, and a home folder with an empty cluster file, keep it on loopback.
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(HOME=home, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
        train(int(sys.argv[1]) if sys.argv[1:] else 10)
