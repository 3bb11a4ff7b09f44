#include "agent/cuda/cupti/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/core/base/names.h"
#include "agent/core/unseen.h"
#include "agent/cuda/loaded.h"
#include "agent/hook/hook.h"
#include "lib/abi/count_of.h"

#define CUPTI_12_0 18 /* as 12.0 and 12.1 report, whatever their headers' comments say */
#define CUPTI_13_0_FIRST 130000

enum outcome {
	NOT_FOUND,
	UNUSABLE, /* another copy may do: this one may be newer than the driver */
	TAKEN,
	SUBSCRIBED,
};

struct search {
	CUptiResult (*subscribe)(void);
	enum outcome best;
};

struct cupti cupti;
static char chosen[PATH_MAX];

static const char *result_text(CUptiResult result)
{
	const char *text = NULL;

	cupti.GetResultString(result, &text);
	return text ? text : "an unknown error";
}

bool cupti_check(CUptiResult result, const char *what)
{
	if (result != CUPTI_SUCCESS)
		agent_log("cuda: CUPTI refused to %s: %s", what, result_text(result));
	return result == CUPTI_SUCCESS;
}

static bool resolve(void *library)
{
	bool complete = true;

#define RESOLVE(name) complete &= (cupti.name = hook_dlsym(library, "cupti" #name)) != NULL;
	CUPTI_FUNCTIONS(RESOLVE)
#undef RESOLVE
	return complete && cupti.GetVersion(&cupti.version) == CUPTI_SUCCESS &&
	       cupti.version >= CUPTI_12_0;
}

/* A copy that fails stays loaded, since it may have left threads and exit handlers behind. */
static enum outcome subscribe_to(const char *path, CUptiResult (*subscribe)(void))
{
	void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);

	if (!library)
		return NOT_FOUND;
	if (!resolve(library)) {
		agent_log("cuda: %s is not CUPTI 12 or later", path);
		return UNUSABLE;
	}
	const CUptiResult result = subscribe();

	if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
		agent_unseen(API_CUDA, "another profiler or a debugger holds CUPTI");
		return TAKEN;
	}
	if (result != CUPTI_SUCCESS) {
		agent_log("cuda: %s does not work with this driver and device: %s", path,
			  result_text(result));
		return UNUSABLE;
	}
	agent_log("cuda: using %s", path);
	if (cupti.version == CUPTI_13_0_FIRST)
		agent_log(
			"cuda: this CUPTI can deadlock at `stop` or crash as it hands over records; "
			"NVIDIA fixed both in 13.0 Update 1");
	if (path != chosen)
		snprintf(chosen, sizeof(chosen), "%s", path);
	return SUBSCRIBED;
}

static void try_file(struct search *search, const char *path)
{
	if (search->best >= TAKEN)
		return;
	const enum outcome outcome = subscribe_to(path, search->subscribe);

	if (outcome > search->best)
		search->best = outcome;
}

static void try_folder(struct search *search, const char *root, const char *folder)
{
	static const char *const files[] = {"libcupti.so.13", "libcupti.so.12"};
	char path[PATH_MAX];

	for (size_t i = 0; i < COUNT_OF(files); i++)
		if (snprintf(path, sizeof(path), "%s%s%s", root, folder, files[i]) < PATH_MAX)
			try_file(search, path);
}

/* The copy in the toolkit of the program's own runtime. */
static void try_beside_runtime(struct search *search)
{
	char path[PATH_MAX];

	if (!cuda_find_loaded("*/libcudart*", path))
		return;
	*strrchr(path, '/') = '\0';
	try_folder(search, path, "/");
}

/* A later `import torch` is given whichever copy has the soname, and fails on an older one. */
static void try_python_wheels(struct search *search)
{
	char path[PATH_MAX];

	if (!cuda_find_loaded("*-packages/*", path))
		return;
	strstr(path, "-packages/")[strlen("-packages")] = '\0';
	try_folder(search, path, "/nvidia/cu13/lib/");
	try_folder(search, path, "/nvidia/cuda_cupti/lib/");
}

static void try_installed(struct search *search)
{
	const char *const toolkits[] = {secure_getenv("CUDA_HOME"), secure_getenv("CUDA_PATH"),
					"/usr/local/cuda"};

	try_python_wheels(search);
	try_beside_runtime(search);
	try_folder(search, "", "");
	for (size_t i = 0; i < COUNT_OF(toolkits); i++) {
		if (!toolkits[i] || !*toolkits[i])
			continue;
		try_folder(search, toolkits[i], "/lib64/");
		try_folder(search, toolkits[i], "/extras/CUPTI/lib64/");
	}
}

bool cupti_find(CUptiResult (*subscribe)(void))
{
	const char *named = secure_getenv("GPUTRACE_CUPTI");
	struct search search = {.subscribe = subscribe};
	char path[PATH_MAX];

	/* Two copies would compete for the driver, so a loaded one is the only choice. */
	if (*chosen) {
		try_file(&search, chosen);
	} else if (cuda_find_loaded("*/libcupti*", path)) {
		try_file(&search, path);
	} else if (named && *named) {
		try_file(&search, named);
		if (search.best == NOT_FOUND)
			agent_log("cuda: cannot load GPUTRACE_CUPTI: %s", dlerror());
	} else {
		try_installed(&search);
	}
	dlerror(); /* or the program would find our failures there */
	if (search.best < TAKEN)
		agent_unseen(
			API_CUDA,
			"it is not traced, for lack of a usable CUPTI; set GPUTRACE_CUPTI to the "
			"path of a libcupti.so.12 or .13 that is no newer than the driver");
	return search.best == SUBSCRIBED;
}
