#!/usr/bin/env bash
# From a checkout on a shared disk, with one task for each GPU:
#   sbatch [--nodes=4 ...] scripts/slurm/several_nodes.sbatch train Qwen3-14B WordTaboo [FLAGS]
#SBATCH --job-name=foresight
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem=0
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@600
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
source scripts/environment.sh
source scripts/slurm/requeue.sh

(run_foresight doctor)  # any install happens here, once, and not in every task
first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export MASTER_ADDR=${MASTER_ADDR:-$first_node} MASTER_PORT=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
export WORLD_SIZE=$SLURM_NTASKS LOCAL_WORLD_SIZE=$SLURM_NTASKS_PER_NODE OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK

# With --wait, a task that has failed does not leave the others waiting for it until the time limit.
srun --wait=120 --cpus-per-task="$SLURM_CPUS_PER_TASK" bash -c '
  export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID
  source scripts/environment.sh
  run_foresight "$@"' foresight "$@" &
# Slurm signals every process of a task. vLLM's must live until the step is saved, and it is deaf to INT alone.
finish_or_requeue $! scancel --signal=INT "$SLURM_JOB_ID"
