#!/bin/bash
# One job on the GPUs of several nodes, with one rank on each. It keeps no checkpoints, so it must
# finish within its time limit.
#
#   sbatch nodes.sbatch JOB.yaml [LAPIPE_OPTION...]

#SBATCH --job-name=lapipe
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --gres=gpu:4
#SBATCH --mem=128G
#SBATCH --time=4:00:00

# The first --mpi is Slurm's; `srun --mpi=list` shows what your cluster has.
srun --mpi=pmix --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" lapipe run --mpi "$@"
