# Sourced by the sbatch scripts. Slurm sends USR1 some minutes before the time limit.

# finish_or_requeue PID STOP...: waits for the process. On USR1 it runs STOP, upon which Foresight saves, and then it
# puts the job back in the queue, where the same command resumes.
finish_or_requeue() {
  local pid=$1 status=0 out_of_time=""
  shift
  trap 'out_of_time=yes' USR1
  wait "$pid" || status=$?
  [[ -n $out_of_time ]] || exit "$status"
  echo "The time limit is near: saving." >&2
  "$@" || echo "The command had already ended." >&2
  wait "$pid" && exit 0
  scontrol requeue "$SLURM_JOB_ID"
}
