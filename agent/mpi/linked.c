/* Notes, before main runs, whether the program is linked to MPI, and how. */
#include <errno.h>
#include <string.h>

#include "agent/core/runtime.h"
#include "agent/core/unseen.h"
#include "agent/faults/faults.h"
#include "agent/hook/loading.h"
#include "agent/hook/objects.h"

static bool is_mpi_rank(void)
{
	return environment_value("PMI_RANK") || environment_value("PMIX_RANK") ||
	       environment_value("OMPI_COMM_WORLD_RANK");
}

/* By an error message of Open MPI's or of MPICH's, since the program may have no symbols. */
static int contains_mpi(struct dl_phdr_info *program, size_t size, void *found)
{
	static const char *const messages[] = {"MPI_ERR_COMM: invalid communicator", "**commnull"};

	(void)size;
	for (size_t i = 0; i < program->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &program->dlpi_phdr[i];
		const void *start = (const void *)(program->dlpi_addr + segment->p_vaddr);
		/* Constants share the code's segment only if that is the first. */
		const bool has_constants =
			segment->p_flags == PF_R ||
			(segment->p_flags == (PF_R | PF_X) && !segment->p_offset);

		for (size_t m = 0; segment->p_type == PT_LOAD && has_constants && m < 2; m++)
			if (memmem(start, segment->p_filesz, messages[m], strlen(messages[m])))
				*(bool *)found = true;
	}
	return 1; /* the program comes first */
}

static __attribute__((constructor)) void look_for_mpi(void)
{
	const int saved_errno = errno;
	bool is_static = false;

	/* Not dlsym, whose message for a miss would slow the start of every process. */
	if (any_export("MPI_Init"))
		faults_expect_mpi();
	if (is_mpi_rank() && agent_enabled() && loading_was_preloaded())
		dl_iterate_phdr(contains_mpi, &is_static);
	if (is_static)
		agent_unseen(API_MPI,
			     "it is linked into the program statically; link the shared one");
	errno = saved_errno;
}
