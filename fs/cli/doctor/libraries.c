#include "fs/cli/doctor/libraries.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "fs/cli/common/apart.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/client/client.h"

#define LOADING_TIMEOUT_NS (20 * NS_PER_S)
#define REBUILD "; then build gputrace again"

struct runtime {
	const char *name; /* as in the build's list of parts */
	const char *libraries[5];
	const char *variable;  /* names another library */
	const char *build_fix; /* NULL for one that every build has */
	/* A further check once the library is loaded, or NULL. Returns what is wrong, or NULL. */
	const char *(*examine)(void *library);
	const char *examine_fix;
};

struct finding {
	const struct runtime *runtime;
	bool is_complete, is_loaded;
	struct failure what; /* the library's path, or why it did not load */
	const char *problem; /* a string constant */
};

static void *open_any(const char *const *names, const char *variable, struct failure *what)
{
	const char *const named[] = {variable ? environment_value(variable) : NULL, NULL};

	for (const char *const *name = *named ? named : names; *name; name++) {
		void *library = dlopen(*name, RTLD_LAZY | RTLD_LOCAL);

		if (library || !*what->text)
			failure_set(what, "%s", library ? *name : dlerror());
		if (library)
			return library;
	}
	return NULL;
}

static const char *examine_opencl(void *library)
{
	int32_t (*get_platforms)(uint32_t, void *, uint32_t *) = dlsym(library, "clGetPlatformIDs");
	uint32_t count = 0;

	return get_platforms && !get_platforms(0, NULL, &count) && count ? NULL
									 : "it finds no platform";
}

static const char *examine_cuda(void *library)
{
	static const char *const names[] = {"libcupti.so.13", "libcupti.so.12", NULL};
	struct failure what = {0};

	(void)library;
	return open_any(names, "GPUTRACE_CUPTI", &what)
		       ? NULL
		       : "no libcupti is on the library path, so the program or its toolkit must bring one";
}

static const struct runtime runtimes[] = {
	{"openmpi", {"libmpi.so.40"}, .build_fix = "install libopenmpi-dev" REBUILD},
	{"mpich", {"libmpich.so.12", "libmpi.so.12"}, .build_fix = "install libmpich-dev" REBUILD},
	{"mpi-abi", .libraries = {"libmpi_abi.so.1"}},
	{"opencl",
	 {"libOpenCL.so.1"},
	 NULL,
	 "install opencl-c-headers" REBUILD,
	 examine_opencl,
	 "install your device's OpenCL driver, or pocl-opencl-icd for the CPU"},
	{"cuda",
	 {"libcuda.so.1"},
	 NULL,
	 "set CUDA_HOME to a toolkit of CUDA 12 or later" REBUILD,
	 examine_cuda,
	 "if `log` says that CUDA is not traced, set GPUTRACE_CUPTI to a libcupti.so.12 or .13"},
	{"nccl", .libraries = {"libnccl.so.2"}},
	{"hip",
	 {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"},
	 .build_fix = "install libamdhip64-dev, or set ROCM_PATH" REBUILD},
	{"hsa",
	 {"libhsa-runtime64.so.1"},
	 .build_fix = "install libhsa-runtime-dev, or set ROCM_PATH" REBUILD},
	{"cnrt", {"libcnrt.so"}, .variable = "LIBCNRT_NAME"},
};

static void load(void *state)
{
	struct finding *finding = state;
	const struct runtime *runtime = finding->runtime;

	setenv("GPUTRACE_DISABLE", "1", true);

	void *library = open_any(runtime->libraries, runtime->variable, &finding->what);

	finding->is_loaded = library;
	finding->problem = library && runtime->examine ? runtime->examine(library) : NULL;
	finding->is_complete = true;
}

/* A driver may crash, hang or exit. */
static struct finding try_loading(const struct runtime *runtime)
{
	struct finding finding = {.runtime = runtime};

	fflush(stdout);
	finish_apart(load, &finding, sizeof(finding), LOADING_TIMEOUT_NS);
	return finding;
}

enum health doctor_check_agent(void)
{
	SCOPED char *path = installed_path("lib/libgputrace-agent.so");
	const struct finding finding = try_loading(&(struct runtime){.libraries = {path}});

	if (finding.is_loaded)
		return doctor_report(HEALTH_GOOD, "agent", NULL, "%s", finding.what.text);
	return doctor_report(
		HEALTH_BROKEN, "agent",
		"install gputrace again; `make PORTABLE=1` needs no library on this node",
		"it does not load: %s", finding.what.text);
}

static void check_runtime(const struct runtime *runtime)
{
	const struct finding finding = try_loading(runtime);
	const char *name = runtime->name, *what = finding.what.text;
	SCOPED char *word = must_format(" %s ", name);
	const bool is_built = !runtime->build_fix || strstr(" " GPUTRACE_PARTS " ", word);

	if (!finding.is_complete)
		doctor_report(HEALTH_LIMITED, name, "repair the runtime's own installation",
			      "%s crashed or hung, without gputrace's agent",
			      runtime->libraries[0]);
	else if (!finding.is_loaded)
		doctor_report(HEALTH_UNUSED, name, NULL, "%s; %s",
			      is_built ? "traced if a program brings it" : "not in this build",
			      what);
	else if (!is_built)
		doctor_report(HEALTH_LIMITED, name, runtime->build_fix,
			      "%s is here, but this build cannot trace it", what);
	else if (finding.problem)
		doctor_report(HEALTH_LIMITED, name, runtime->examine_fix, "%s is here, but %s",
			      what, finding.problem);
	else
		doctor_report(HEALTH_GOOD, name, NULL, "%s is here, and this build traces it",
			      what);
}

void doctor_check_runtimes(void)
{
	for (size_t i = 0; i < COUNT_OF(runtimes); i++)
		check_runtime(&runtimes[i]);
}
