#include "agent/timing/kernel_names.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "agent/core/base/map.h"
#include "agent/core/base/names.h"
#include "agent/core/runtime.h"

struct kernel {
	const void *handle;
	const char *text;
};

struct module {
	LIST_ENTRY(module) link;
	const void *handle;
	struct kernel *kernels;
	size_t count, capacity;
	size_t indexed; /* this many of the kernels are in `texts` */
};

/* Guards the modules, all writes to the maps, and each use of a text that `texts` gives. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, module) modules;
static struct agent_map module_by_handle;
static bool index_is_behind;
static bool registered;
static struct agent_map texts; /* of registered handles, filled at the first lookup */
static struct agent_map ids;   /* of the handles that were looked up */

static void drop(struct module *module)
{
	for (size_t i = 0; i < module->indexed; i++) {
		agent_map_set(&ids, (uintptr_t)module->kernels[i].handle, 0);
		agent_map_set(&texts, (uintptr_t)module->kernels[i].handle, 0);
	}
	agent_map_set(&module_by_handle, (uintptr_t)module->handle, 0);
	LIST_REMOVE(module, link);
	free(module->kernels);
	free(module);
}

static const char *kernel_name(const void *handle)
{
	const uint32_t id = kernel_names_find(handle);

	return id == NAME_NONE ? NULL : agent_name_text(id);
}

static void forked(void)
{
	pthread_mutex_init(&lock, NULL);
}

/* A detach takes the hooks away, and with them the news of unloaded modules. */
static void released(void)
{
	if (!agent_was_attached())
		return;
	pthread_mutex_lock(&lock);
	for (struct module *module = LIST_FIRST(&modules), *next; module; module = next) {
		next = LIST_NEXT(module, link);
		drop(module);
	}
	pthread_mutex_unlock(&lock);
}

static const struct agent_runtime lifecycle = {
	.forked = forked,
	.released = released,
	.kernel_name = kernel_name,
};

static struct module *find_module(const void *handle)
{
	struct module *newest = LIST_FIRST(&modules);

	if (!newest || newest->handle == handle)
		return newest;
	return (struct module *)agent_map_get(&module_by_handle, (uintptr_t)handle);
}

static struct module *new_module(const void *handle)
{
	struct module *module = calloc(1, sizeof(*module));

	if (!module || !agent_map_set(&module_by_handle, (uintptr_t)handle, (uintptr_t)module)) {
		free(module);
		return NULL;
	}
	module->handle = handle;
	LIST_INSERT_HEAD(&modules, module, link);
	return module;
}

static void append(struct module *module, struct kernel kernel)
{
	if (module->count == module->capacity) {
		const size_t capacity = module->capacity ? 2 * module->capacity : 4;
		struct kernel *kernels = reallocarray(module->kernels, capacity, sizeof(*kernels));

		if (!kernels)
			return;
		module->kernels = kernels;
		module->capacity = capacity;
	}
	module->kernels[module->count++] = kernel;
}

void kernel_names_add(const void *module, const void *handle, const char *text)
{
	const int saved_errno = errno;

	if (!handle || !text || !agent_enabled())
		return;
	pthread_mutex_lock(&lock);
	struct module *owner = find_module(module);
	const bool first = !registered;

	if (!owner)
		owner = new_module(module);
	if (owner)
		append(owner, (struct kernel){handle, text});
	index_is_behind = true;
	registered = true;
	pthread_mutex_unlock(&lock);
	if (first)
		agent_add_runtime(&lifecycle);
	errno = saved_errno;
}

uint32_t kernel_names_add_copy(const void *module, const void *handle, const char *text)
{
	const uint32_t id = agent_name(text);

	/* Some programs ask for the same function before each launch. */
	if (id == NAME_NONE || kernel_names_find(handle) == id)
		return id;
	kernel_names_add(module, handle, agent_name_text(id));
	pthread_mutex_lock(&lock);
	agent_map_set(&ids, (uintptr_t)handle, 0);
	pthread_mutex_unlock(&lock);
	return id;
}

static void drop_if_known(const void *handle)
{
	struct module *module = find_module(handle);

	if (module)
		drop(module);
}

void kernel_names_forget(const void *module)
{
	const int saved_errno = errno;

	pthread_mutex_lock(&lock);
	drop_if_known(module);
	drop_if_known(UNKNOWN_MODULE);
	pthread_mutex_unlock(&lock);
	errno = saved_errno;
}

static void catch_up(void)
{
	for (struct module *module = LIST_FIRST(&modules); module;
	     module = LIST_NEXT(module, link)) {
		for (; module->indexed < module->count; module->indexed++) {
			const struct kernel *kernel = &module->kernels[module->indexed];

			agent_map_set(&texts, (uintptr_t)kernel->handle, (uintptr_t)kernel->text);
		}
	}
	index_is_behind = false;
}

uint32_t kernel_names_find(const void *handle)
{
	uint32_t id = handle ? (uint32_t)agent_map_get(&ids, (uintptr_t)handle) : NAME_NONE;

	if (caa_likely(id != NAME_NONE) || !handle)
		return id;
	const int saved_errno = errno;

	pthread_mutex_lock(&lock);
	if (index_is_behind)
		catch_up();
	id = agent_name((const char *)agent_map_get(&texts, (uintptr_t)handle));
	if (id != NAME_NONE)
		agent_map_set(&ids, (uintptr_t)handle, id);
	pthread_mutex_unlock(&lock);
	errno = saved_errno;
	return id;
}
