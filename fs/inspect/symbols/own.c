#include "fs/inspect/symbols/own.h"

#include <fnmatch.h>
#include <string.h>

#include "lib/base/map.h"
#include "lib/base/memory.h"
#include "lib/client/sites.h"

#define NVCC_STUB "__device_stub_"

/* clang-format off */
static const char *const sources[] = {
	"/usr/include/*", "*/include/c++/*", "*/CL/@(opencl|cl2|cl).hpp", "*/mpicxx.h", "*/ompi/mpi/cxx/*",
	"*/nvtx3/*", "*/cuda_runtime.h", "*.cudafe1.stub.c", "*/include/hip/*", "?(*/)gputrace.h",
};
static const char *const functions[] = {
	"?(P)MPI::*", "PMPI_*", "boost::mpi::*", "cl::*", "nvtx3::*", "nvtx@(Mark|Range|Domain)*_impl_init*",
	"gputrace_@(mark|range_push|counter|agent_*)", "std::*", "__gnu_cxx::*",
	/* Stubs of nvcc, clang and cncc, and the insides of a static CUDA runtime or CNRT. */
	"*__device_stub_*", "__cuda*", "libcudart_static_*", "cudart::*", "@(thrust|cub)::*",
	"__wrap_cnrt*",
};
/* A program may name its functions so too. With debug information it can be told by its lines. */
static const char *const functions_without_lines[] = {
	"@(cuda|hip|cnrt|?(p)nccl)[A-Z]*", "nvtx@(Mark|Range|Domain)*",
};
static const char *const static_nccl[] = {
	"?(p)nccl[A-Z]*", "@(task|collTask|p2pTask)Append", "@(doLaunches|groupLaunch)",
};
/* clang-format on */

static bool matches_any(const char *text, const char *const *patterns, size_t count)
{
	while (count--)
		if (!fnmatch(patterns[count], text, FNM_EXTMATCH))
			return true;
	return false;
}
#define MATCHES(text, patterns) matches_any(text, patterns, COUNT_OF(patterns))

/* A profiling tool's MPI_Send, which passes the call on to PMPI_Send. */
static bool is_mpi_wrapper(struct binary *binary, const char *function)
{
	SCOPED char *profiled = must_format("P%s", function);

	return !strncmp(function, "MPI_", strlen("MPI_")) && binary_symbol(binary, profiled);
}

/* Without its scope and its template's arguments. The caller frees it. */
static char *bare_name(const char *function)
{
	const char *end = strchrnul(function, '<'), *start = end;

	while (start > function && start[-1] != ':')
		start--;
	return must_format("%.*s", (int)(end - start), start);
}

/*
 * nvcc gives each kernel a host function of the same name, which calls a stub. If the stub was
 * inlined, what is left to go by is the name under which the kernel is registered.
 */
static bool is_kernel(struct binary *binary, const struct frame *frame, const struct frame *inner)
{
	SCOPED char *name = bare_name(frame->function);
	SCOPED char *counted = must_format("%zu%s", strlen(name), name);
	const char *stub = inner ? strstr(inner->function, NVCC_STUB) : NULL;
	const bool is_mangled = !strncmp(frame->symbol, "_Z", 2);

	if (stub) {
		SCOPED char *wrapped = bare_name(stub + strlen(NVCC_STUB));

		if (!strcmp(wrapped, name) || strstr(stub, counted))
			return true;
	}
	if (!is_mangled) {
		SCOPED char *stubs = must_format(NVCC_STUB "_Z%s", counted);

		return binary_has_symbol_with(binary, stubs);
	}

	size_t size;
	const char *constants = binary_section(binary, ".rodata", &size);
	const char *registered = frame->symbol + 2 + (frame->symbol[2] == 'L');

	return constants && memmem(constants, size, registered, strlen(registered) + 1);
}

static bool judge(struct binary *binary, const struct frame *frame, const struct frame *inner)
{
	const char *function = frame->function;

	return !is_runtimes_file(binary_path(binary)) && !MATCHES(frame->file, sources) &&
	       !MATCHES(function, functions) &&
	       (frame->line || !MATCHES(function, functions_without_lines)) &&
	       !(MATCHES(function, static_nccl) && binary_symbol(binary, "pncclGetVersion")) &&
	       !is_mpi_wrapper(binary, function) &&
	       !(*function && binary_section(binary, ".nv_fatbin", &(size_t){0}) &&
		 is_kernel(binary, frame, inner));
}

bool frame_is_own(struct binary *binary, const struct frame *frame, const struct frame *inner)
{
	static struct map verdicts;
	const void *const key[] = {binary, frame->symbol, frame->file,
				   inner ? inner->symbol : NULL};
	bool *is_own = map_find(&verdicts, key, sizeof(key));

	if (!is_own) {
		is_own = map_add(&verdicts, key, sizeof(key), sizeof(*is_own));
		*is_own = judge(binary, frame, inner);
	}
	return *is_own;
}

const struct frame *first_own_frame(struct binary *binary, struct frames frames,
				    const struct frame *inner)
{
	for (size_t i = 0; i < frames.count; inner = &frames.list[i++])
		if (frame_is_own(binary, &frames.list[i], inner))
			return &frames.list[i];
	return NULL;
}
