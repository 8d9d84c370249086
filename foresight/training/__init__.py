"""SFT and the policy update."""
