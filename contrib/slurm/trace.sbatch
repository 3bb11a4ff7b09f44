#!/bin/bash
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --time=01:00:00
#
#	sbatch trace.sbatch ./app ARGUMENTS...
#
# Records a job on all its nodes. However it ends, gputrace-JOBID then has why.txt, alerts.txt and
# the archive. While it runs, `gputrace cluster --job JOBID` shows it on the login node.
gputrace run -o "gputrace-$SLURM_JOB_ID" srun "$@"
