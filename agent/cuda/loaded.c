#include "agent/cuda/loaded.h"

#include <fnmatch.h>
#include <stdio.h>

#include "agent/core/base/guest.h"

struct search {
	const char *pattern;
	char *path;
};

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
	return each_loaded_object(match_library, &(struct search){pattern, path});
}
