# Does looking ahead beat tuned PPO? The main comparison, named before the final seeds were run, is `belief` less `ppo`
# in `rsa_reward`. All others are secondary.
studies: [foresight-rsa, foresight-taboo]
