#!/bin/bash
# One node, for a job that may outlast its time limit: it saves a checkpoint, queues itself again and
# goes on from there.
#
#   sbatch requeue.sbatch JOB.yaml [LAPIPE_OPTION...]

#SBATCH --job-name=lapipe
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --gres=gpu:1
#SBATCH --mem=32G
#SBATCH --time=4:00:00
# The warning must leave time for the longest single operation, and for writing the checkpoint.
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

most_restarts=20

# Slurm warns what srun has started, and not this shell. scancel ends both, so it is final.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    lapipe run --checkpoint "$(basename "$1" .yaml).checkpoint" "$@"
status=$?

if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < most_restarts)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
