#include "agent/cuda/entry.h"

#include <errno.h>
#include <fnmatch.h>
#include <link.h>
#include <stdio.h>

#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/cuda/cuda.h"

struct search {
	const char *pattern;
	char *path;
};

static _Atomic bool was_injected;

static int match_library(struct dl_phdr_info *library, size_t size, void *argument)
{
	const struct search *search = argument;

	(void)size;
	if (fnmatch(search->pattern, library->dlpi_name, 0) != 0)
		return 0;
	snprintf(search->path, PATH_MAX, "%s", library->dlpi_name);
	return 1;
}

bool cuda_find_loaded(const char *pattern, char path[static PATH_MAX])
{
	return dl_iterate_phdr(match_library, &(struct search){pattern, path});
}

static bool start(void)
{
	const int saved = errno;

	agent_thread();
	agent_saw_api(API_CUDA);

	const bool is_traced = cuda_start();

	errno = saved;
	return is_traced;
}

int InitializeInjection(void)
{
	was_injected = true;
	if (agent_enabled())
		start();
	return 1;
}

enum cuda_attach cuda_attach_late(void)
{
	char path[PATH_MAX];

	if (!cuda_find_loaded("*/libcuda.so*", path))
		return CUDA_ABSENT;
	if (!was_injected)
		agent_log("cuda: NVTX and NCCL cannot be attached to; they need `gputrace launch`");
	return start() ? CUDA_TRACED : CUDA_UNTRACED;
}
