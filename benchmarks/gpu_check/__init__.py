"""The check behind scripts/check_gpu.sh: does every stage run on these GPUs, how fast, and in how much memory?"""
