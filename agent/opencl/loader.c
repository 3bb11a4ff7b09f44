/*
 * The two ways into the wrappers: as a layer of the loader, and through doors where the library has
 * no layers. Only the way that comes first is ever used, so no call is counted twice.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/core/runtime.h"
#include "agent/core/unseen.h"
#include "agent/hook/hook.h"
#include "agent/opencl/device/api.h"

#define SLOTS (sizeof(cl_icd_dispatch) / sizeof(void *))

const cl_icd_dispatch *_Atomic opencl_below;

#define MOST_LOADERS 8

/* Whether `opencl_below` is the table that came with clInitLayer. */
static _Atomic bool layered;
/* An address in each loader that has taken the agent as a layer. */
static const void *_Atomic layered_loaders[MOST_LOADERS];
static _Atomic unsigned layered_count;

static const cl_icd_dispatch no_functions;

/* The agent keeps pointers into the loader, which hwloc for one unloads after a look. */
static void pin_library(const void *address)
{
	Dl_info library;

	if (dladdr(address, &library) && !dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD))
		dlerror();
}

/* Threads race without a lock, because lookups take the dynamic loader's. The loser is freed. */
static bool set_below(const cl_icd_dispatch *table)
{
	const cl_icd_dispatch *none = NULL;
	cl_icd_dispatch *copy = malloc(sizeof(*copy));

	if (!copy)
		return false;
	*copy = *table;
	if (atomic_compare_exchange_strong(&opencl_below, &none, copy))
		return true;
	free(copy);
	return false;
}

/* The wrappers of the functions that `below` has. */
static void wrap(cl_icd_dispatch *table, const cl_icd_dispatch *below)
{
	*table = no_functions;
#define OPENCL_FUNCTION(shape, type, name, ...) \
	table->name = below->name ? opencl_wrappers.name : NULL;
#include "agent/opencl/functions.def"
}

#define FIND(name) (below.name = (__typeof__(below.name))hook_library_find(library, #name))

static enum hook_verdict judge(const struct hook_library *library)
{
	cl_icd_dispatch below = no_functions;
	cl_uint platforms;

	/* A loader starts its layers at its first call, so make sure that it has had one. */
	if (FIND(clGetPlatformIDs))
		below.clGetPlatformIDs(0, NULL, &platforms);
	for (size_t i = 0; i < MOST_LOADERS; i++)
		if (hook_library_holds(library, layered_loaders[i]))
			return HOOK_SEEN_ELSEWHERE;
	FIND(clGetDeviceIDs);
	FIND(clGetDeviceInfo);
#define OPENCL_FUNCTION(shape, type, name, ...) FIND(name);
#include "agent/opencl/functions.def"
	if (below.clGetPlatformIDs && !layered)
		set_below(&below);
	if (opencl_real() && !layered && opencl_real()->clGetPlatformIDs == below.clGetPlatformIDs)
		return HOOK_FOLLOWED;
	agent_unseen(
		API_OPENCL,
		"%s is a second library or only a part of one, so calls that it does not pass on are missed",
		hook_library_path(library));
	return HOOK_UNSEEN;
}

static const struct hook_table opencl_hooks;

#define OPENCL_FUNCTION(shape, type, name, ...) HOOK_FUNCTION(&opencl_hooks, name, NULL);
#include "agent/opencl/functions.def"

static void *choose_wrapper(struct hook_door *door)
{
#define OPENCL_FUNCTION(shape, type, name, ...) \
	if (door->hook == &row_##name)          \
		return (void *)opencl_wrappers.name;
#include "agent/opencl/functions.def"
	return NULL;
}

static const struct hook_table opencl_hooks = {
	.api = API_OPENCL,
	.marker = "clGetPlatformIDs",
	.judge = judge,
	.choose = choose_wrapper,
};

AGENT_EXPORT cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size,
				   void *param_value, size_t *param_value_size_ret)
{
	static const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
	static const char name[] = "gputrace";
	const bool wants_version = param_name == CL_LAYER_API_VERSION;
	const size_t size = wants_version ? sizeof(version) : sizeof(name);

	if ((!wants_version && param_name != CL_LAYER_NAME) ||
	    (param_value && param_value_size < size))
		return CL_INVALID_VALUE;
	if (param_value)
		memcpy(param_value, wants_version ? (const void *)&version : name, size);
	if (param_value_size_ret)
		*param_value_size_ret = size;
	return CL_SUCCESS;
}

/* The table to give a loader; what is NULL in it passes the agent by. */
static const cl_icd_dispatch *join_layers(const cl_icd_dispatch *target, const void *loader)
{
	static cl_icd_dispatch for_first, for_others;

	if (!agent_enabled())
		return &no_functions;
	if (!layered && !set_below(target))
		return &no_functions;
	layered_loaders[layered_count++ % MOST_LOADERS] = loader;
	if (layered)
		return &for_others;
	pin_library(loader);
	wrap(&for_first, target);
	/*
	 * Python wheels bring a second loader. Any loader can forward a call on an object, but
	 * these depend on its own list of platforms.
	 */
	for_others = for_first;
	for_others.clCreateContext = NULL;
	for_others.clCreateContextFromType = NULL;
	for_others.clGetExtensionFunctionAddress = NULL;
	layered = true;
	return &for_first;
}

AGENT_EXPORT cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
				cl_uint *num_entries_ret,
				const cl_icd_dispatch **layer_dispatch_ret)
{
	const cl_uint shared = num_entries < SLOTS ? num_entries : (cl_uint)SLOTS;
	cl_icd_dispatch target = no_functions;
	const int saved = errno;

	if (!target_dispatch || !num_entries_ret || !layer_dispatch_ret)
		return CL_INVALID_VALUE;
	memcpy(&target, target_dispatch, shared * sizeof(void *));
	*layer_dispatch_ret = join_layers(&target, __builtin_return_address(0));
	*num_entries_ret = shared;
	errno = saved;
	return CL_SUCCESS;
}
