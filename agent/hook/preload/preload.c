/*
 * libgputrace-preload.so, which `launch` puts in LD_PRELOAD. It loads the agent that lies beside
 * it.
 *
 * Every child of a job inherits that variable, and a dynamic loader ends a program if a preloaded
 * library needs what it lacks. So this one needs no library, and all its imports are weak. Under
 * musl, or a glibc that is too old for the agent, it does nothing.
 */
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/hook/preload/arrival.h"

#define AGENT_FILE_NAME "libgputrace-agent.so"

void *__libc_malloc(size_t size);
__attribute__((visibility("default"))) void __gmon_start__(void);

#pragma weak __libc_malloc
#pragma weak dladdr1
#pragma weak dlerror
#pragma weak dlopen
#pragma weak dlsym
#pragma weak environ
#pragma weak gnu_get_libc_version
#pragma weak malloc

typedef void initializer(int count, char **arguments, char **environment);

/* clang-format off */
#define ENTRY_POINTS(X) \
	X(mark) X(range_push) X(range_pop) X(counter) X(start) X(stop) X(subscribe) X(unsubscribe) \
	X(kernel_name) X(cnrt_bind)
/* clang-format on */

/* Fits each of the entry points, in the registers that it uses. */
typedef uintptr_t entry_point(uintptr_t first, uintptr_t second, double value);

/*
 * The agent stays out of the global scope: glibc crashes if that grows before constructors begin.
 * So programs find these in place of its entry points.
 */
#define STAND_IN(name)                                                                   \
	static entry_point *real_##name;                                                 \
	__attribute__((visibility("default"))) entry_point gputrace_agent_##name;        \
	uintptr_t gputrace_agent_##name(uintptr_t first, uintptr_t second, double value) \
	{                                                                                \
		return real_##name ? real_##name(first, second, value) : 0;              \
	}
ENTRY_POINTS(STAND_IN)

static bool has_glibc(void)
{
	return gnu_get_libc_version && dlopen;
}

static const struct link_map *own_object(void)
{
	void *object = NULL;
	Dl_info unused;

	dladdr1(own_object, &unused, &object, RTLD_DL_LINKMAP);
	return object;
}

/* dladdr would search all of its symbols. It is the library that begins last before its text. */
static const struct link_map *c_library(void)
{
	const uintptr_t text = (uintptr_t)gnu_get_libc_version();
	const struct link_map *object = own_object(), *best = NULL;

	while (object->l_prev)
		object = object->l_prev;
	for (; object; object = object->l_next)
		if (object->l_addr <= text && text < (uintptr_t)object->l_ld &&
		    (!best || object->l_addr > best->l_addr))
			best = object;
	return best;
}

static void load_agent(void)
{
	static bool has_tried;
	static char path[PATH_MAX + sizeof(AGENT_FILE_NAME)];
	size_t folder_end = 0;

	if (has_tried)
		return;
	has_tried = true;

	const char *own_path = own_object()->l_name;

	for (size_t i = 0; i < PATH_MAX && (path[i] = own_path[i]); i++)
		folder_end = path[i] == '/' ? i + 1 : folder_end;
	for (size_t i = 0; i < sizeof(AGENT_FILE_NAME); i++)
		path[folder_end + i] = AGENT_FILE_NAME[i];

	/* The C library's own: another preloaded tool's dlopen may need its constructor first. */
	__typeof__(&dlopen) const open_library = dlsym(RTLD_NEXT, "dlopen");
	void *agent = open_library ? open_library(path, RTLD_NOW | RTLD_LOCAL) : NULL;

#define FIND(name) real_##name = agent ? dlsym(agent, "gputrace_agent_" #name) : NULL;
	ENTRY_POINTS(FIND)
	dlerror(); /* a failure is not for the program to find */
}

/* Each library calls this as it starts: see agent/hook/loading.c. */
static void before_constructors(void)
{
	if (has_glibc() && environ)
		load_agent();
}

void __gmon_start__(void) __attribute__((alias("before_constructors")));

/*
 * dlopen would start the C library without the program's arguments, so this does that first, in the
 * way that the loader will. Running its initializers twice does no harm.
 */
static void start_c_library(int count, char **arguments, char **environment)
{
	const struct link_map *libc = c_library();
	initializer *const *array = NULL;
	size_t array_bytes = 0;

	for (const ElfW(Dyn) *entry = libc ? libc->l_ld : NULL; entry && entry->d_tag; entry++) {
		const uintptr_t address = libc->l_addr + entry->d_un.d_ptr;

		if (entry->d_tag == DT_INIT)
			((initializer *)address)(count, arguments, environment);
		else if (entry->d_tag == DT_INIT_ARRAY)
			array = (initializer *const *)address;
		else if (entry->d_tag == DT_INIT_ARRAYSZ)
			array_bytes = entry->d_un.d_val;
	}
	for (size_t i = 0; array && i < array_bytes / sizeof(*array); i++)
		array[i](count, arguments, environment);
}

/*
 * A sanitizer replaces malloc, and must start before anything calls it. The agent can then wait for
 * the first library's start, unless `cc -pg` has taken that call.
 */
static bool must_wait(void)
{
#ifdef SANITIZED_AGENT
	return false; /* GCC's shared sanitizers start themselves when they are first called */
#else
	void (*volatile const first_found)(void) = __gmon_start__;
	void *(*volatile const allocator)(size_t) = malloc;

	return allocator != __libc_malloc && first_found == before_constructors;
#endif
}

/* With -z initfirst this runs before all other code, even the program's .preinit_array. */
static __attribute__((constructor)) void start(int count, char **arguments, char **environment)
{
	if (!has_glibc())
		return;
	arrive(environment, own_object()->l_name);
	if (!environ && must_wait())
		return;
	if (!environ)
		start_c_library(count, arguments, environment);
	before_constructors();
}
