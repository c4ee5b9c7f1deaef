#!/bin/bash
# Runs one job on the GPUs of several nodes, with one MPI rank on each node. For a job that may
# exceed its time limit, add the signal, the checkpoint and the requeueing of requeue.sbatch.
#
#   sbatch nodes.sbatch JOB.yaml [LAPIPE_OPTION...]

#SBATCH --job-name=lapipe
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --gres=gpu:4
#SBATCH --mem=128G
#SBATCH --time=4:00:00

# The first --mpi is an option of srun; `srun --mpi=list` shows the choices on your cluster.
srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" lapipe run --mpi "$@"
