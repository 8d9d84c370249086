#!/usr/bin/env bash
# From the checkout: sbatch [--gpus-per-node=8 ...] scripts/slurm/one_node.sbatch train Qwen3-8B WordTaboo [FLAGS]
#SBATCH --job-name=foresight
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
source scripts/environment.sh
source scripts/slurm/requeue.sh

run_foresight "$@" &  # which starts a process for each GPU
finish_or_requeue $! kill -TERM $!
