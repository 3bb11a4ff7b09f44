#include "agent/opencl/kernel.h"

#include <stdlib.h>

#include "agent/core/base/map.h"
#include "agent/core/base/names.h"
#include "agent/markers/launch.h"

const size_t opencl_one_item = 1;

/* The value is opencl_generation in the upper half and the name in the lower. */
static struct agent_map name_by_kernel;

static uint32_t ask_name(cl_kernel kernel)
{
	const cl_icd_dispatch *real = opencl_real();
	uint32_t name = NAME_NONE;
	size_t size;

	if (!kernel || real->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size))
		return NAME_NONE;

	char *text = calloc(size + 1, 1);

	if (text && !real->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size, text, NULL))
		name = agent_name(text);
	free(text);
	return name;
}

uint32_t opencl_learn_kernel(cl_kernel kernel)
{
	const uint32_t name = ask_name(kernel);

	if (kernel)
		agent_map_set(&name_by_kernel, (uintptr_t)kernel,
			      name ? (uintptr_t)opencl_generation << 32 | name : 0);
	return name;
}

static uint32_t kept_name(const void *handle)
{
	const uintptr_t kept = handle ? agent_map_get(&name_by_kernel, (uintptr_t)handle) : 0;

	return kept >> 32 == opencl_generation ? (uint32_t)kept : NAME_NONE;
}

uint32_t opencl_kernel_name(cl_kernel kernel)
{
	const uint32_t name = kept_name(kernel);

	return caa_likely(name) ? name : opencl_learn_kernel(kernel);
}

const char *opencl_known_kernel_name(const void *handle)
{
	const uint32_t name = kept_name(handle);

	return name ? agent_name_text(name) : NULL;
}

cl_int opencl_create_kernels(cl_program program, cl_uint room, cl_kernel *kernels, cl_uint *count)
{
	cl_uint own_count = 0;
	cl_uint *made = count || !kernels ? count : &own_count;
	const cl_int status = opencl_real()->clCreateKernelsInProgram(program, room, kernels, made);
	const int saved = errno;

	for (cl_uint i = 0; status == CL_SUCCESS && kernels && i < *made && i < room; i++)
		opencl_learn_kernel(kernels[i]);
	errno = saved;
	return status;
}

/* The arguments may be wrong, since the runtime has not always seen them yet. */
void opencl_describe_kernel(struct agent_work *work, uint32_t name, cl_uint dimensions,
			    const size_t *global, const size_t *local)
{
	work->type = EVENT_KERNEL;
	work->name = name;
	work->function_type = 0;
	for (cl_uint i = 0; i < 3; i++) {
		const bool used = i < dimensions && dimensions <= 3;
		const size_t items = !used ? 1 : global ? global[i] : 0;
		const size_t block = !local ? 0 : used ? local[i] : 1;

		work->block[i] = block;
		work->grid[i] = block > 1 ? items / block + (items % block != 0) : items;
	}
}

static void prepare(struct opencl_call *call, cl_command_queue queue, cl_event **event,
		    cl_kernel kernel, cl_uint dimensions, const size_t *global, const size_t *local)
{
	if (caa_unlikely(agent_launch_watched()) && call->kernel) {
		struct agent_work work;

		opencl_describe_kernel(&work, call->kernel, dimensions, global, local);
		agent_before_kernel("opencl", &work, kernel, queue);
	}
	opencl_command_prepare(call, queue, event, false);
}

void opencl_launch_prepare(struct opencl_call *call, cl_command_queue queue, cl_event **event,
			   cl_kernel kernel, cl_uint dimensions, const size_t *global,
			   const size_t *local)
{
	call->kernel = opencl_kernel_name(kernel);
	prepare(call, queue, event, kernel, dimensions, global, local);
}

void opencl_native_launch_prepare(struct opencl_call *call, cl_command_queue queue,
				  cl_event **event)
{
	call->kernel = AGENT_NAME("(native kernel)");
	prepare(call, queue, event, NULL, 1, &opencl_one_item, &opencl_one_item);
}

void opencl_launch_made(struct opencl_call *call, cl_uint dimensions, const size_t *global,
			const size_t *local)
{
	struct opencl_command command = {0};

	opencl_describe_kernel(&command.work, call->kernel, dimensions, global, local);
	opencl_command_follow(call, &command);
}
