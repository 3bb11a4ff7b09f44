/* What is known of launchers: above all, the variables by which they tell a process its rank. */
#pragma once

#include <stddef.h>

#include "lib/abi/clock.h"
#include "lib/abi/count_of.h"

/* One command to kill reaches all its processes within this. */
#define KILLED_TOGETHER_NS (500 * NS_PER_MS)

struct launcher {
	const char *only_if;	 /* a variable that must be set, or NULL */
	const char *rank, *size; /* `size` may be NULL */
	const char *job[6];	 /* together they tell one job from another, on every node */
	const char *local_size;	 /* how many of its ranks this node has; may be NULL */
};

/* The first whose rank is set wins, so a launcher stands before those that it may run inside. */
/* clang-format off */
static const struct launcher launchers[] = {
	{"TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE",
	 {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"}, "LOCAL_WORLD_SIZE"},
	{NULL, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
	 {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"},
	 "OMPI_COMM_WORLD_LOCAL_SIZE"},
	{NULL, "PMI_RANK", "PMI_SIZE",
	 {"PMI_JOBID", "PMI_SIZE", "SLURM_JOB_ID", "FLUX_JOB_ID", "PALS_APID"}, "MPI_LOCALNRANKS"},
	{NULL, "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", {"MPIRUN_ID", "SLURM_JOB_ID"},
	 "MV2_COMM_WORLD_LOCAL_SIZE"},
	{NULL, "PMI_ID", "PMI_SIZE", {"PMI_JOBID", "SLURM_JOB_ID"}, NULL},
	{NULL, "PALS_RANKID", "PMI_SIZE", {"PALS_APID"}, "PALS_LOCAL_SIZE"},
	{NULL, "FLUX_TASK_RANK", "FLUX_JOB_SIZE", {"FLUX_JOB_ID"}, NULL},
	/* srun --mpi=pmix sets PMIX_RANK too, but only Slurm's variables give the size. */
	{"SLURM_PMIX_MAPPING_SERV", "PMIX_RANK", "SLURM_NTASKS", {"PMIX_NAMESPACE"}, NULL},
	{NULL, "PMIX_RANK", NULL, {"PMIX_NAMESPACE"}, NULL},
	{NULL, "SLURM_PROCID", "SLURM_NTASKS", {"SLURM_JOB_ID", "SLURM_STEP_ID"}, NULL},
	{NULL, "RANK", "WORLD_SIZE", {"MASTER_ADDR", "MASTER_PORT"}, "LOCAL_WORLD_SIZE"},
};
/* clang-format on */
#define LAUNCHER_COUNT COUNT_OF(launchers)

/* Where `local_size` is not set: each gives the number of nodes that the job runs on. */
static const char *const node_count_variables[] = {"SLURM_STEP_NUM_NODES", "FLUX_JOB_NNODES", NULL};

/* Each counts the restarts of a job by its launcher. */
static const char *const attempt_variables[] = {"TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT",
						NULL};
