#!/bin/bash
# Readers on CPU nodes and trainers on GPU nodes, which may start in either order.
# This template has not been run on a cluster.
#SBATCH --nodes=4 --ntasks-per-node=1 --cpus-per-task=64 --partition=cpu
#SBATCH hetjob
#SBATCH --nodes=16 --ntasks-per-node=8 --gpus-per-node=8 --partition=gpu

export ROWFEED_TOKEN=$(openssl rand -hex 32)
export ROWFEED_READERS=$(scontrol show hostnames "$SLURM_JOB_NODELIST_HET_GROUP_0" | paste -sd,)
srun --het-group=0 rowfeed serve /data --host 0.0.0.0 --max-streams 128 &
srun --het-group=1 python train.py      # rf.Dataset("logs", readers="env")
kill %1
