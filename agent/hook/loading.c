/*
 * The start-up code that the linker adds to each library calls __gmon_start__, if anything defines
 * it. That comes after the loader has relocated all that one dlopen brings, and before their
 * constructors: just when the hooks must be bound. A wrapper around dlopen would come too late, and
 * would change where dlopen looks, which depends on its return address.
 *
 * A library may lack that code, and one in a dlmopen namespace cannot see the agent. Those are
 * found at the next dlsym, or else at the exit.
 */
#include "agent/hook/loading.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "agent/core/runtime.h"
#include "agent/hook/binding.h"
#include "agent/hook/opening.h"

static _Atomic enum {
	CAME_AS_PLUGIN, /* of a runtime, such as an OpenCL layer: nothing is bound */
	CAME_PRELOADED,
	CAME_BY_ATTACH
} coming;

static _Thread_local bool has_unnoticed_dlopen;
static _Atomic bool has_namespaces;

bool loading_was_preloaded(void)
{
	return coming == CAME_PRELOADED;
}

/* The agent's own if it is preloaded, or that of libgputrace-preload.so, which stands in for it. */
static const void *global_entry_point(void)
{
	void *program = dlopen(NULL, RTLD_LAZY);
	const void *found = program ? dlsym(program, AGENT_SYMBOL_PREFIX "mark") : NULL;

	dlerror(); /* a miss is not for the program to find */
	return found;
}

static void start(enum arrival arrival)
{
	doors_opener = open_door_for_call;
	binding_start(arrival);
}

static void start_if_preloaded(bool others_have_started)
{
	const int saved_errno = errno;
	/* A library that does not need the C library can start first, when no dlopen is safe. */
	const void *entry_point = *program_invocation_name ? global_entry_point() : NULL;

	if (entry_point)
		coming = CAME_PRELOADED;
	if (entry_point && agent_enabled())
		start(others_have_started && is_agents_code(entry_point) ? ARRIVED_UNNOTICED
									 : ARRIVED_AT_START);
	errno = saved_errno;
}

static void *before_constructors(const uintptr_t *unused)
{
	(void)unused;
	has_unnoticed_dlopen = false;
	if (coming == CAME_AS_PLUGIN)
		start_if_preloaded(false);
	else
		binding_catch_up(ARRIVED_LATER);
	return NULL;
}

/* For any definition that is found before ours: libgputrace-preload.so's, or that of `cc -pg`. */
HOOK_FUNCTION(&plain_preludes, __gmon_start__, before_constructors);

AGENT_EXPORT void __gmon_start__(void);
void __asan_init(void), __tsan_init(void);

/* It can run before the constructor that starts the sanitizer. */
__attribute__((no_sanitize("address", "thread", "undefined"))) void __gmon_start__(void)
{
#if defined(__SANITIZE_ADDRESS__)
	__asan_init();
#elif defined(__SANITIZE_THREAD__)
	__tsan_init();
#endif
	before_constructors(NULL);
}

/* Where another __gmon_start__ is found first. Only libgputrace-preload.so then brings us in time.
 */
static __attribute__((constructor)) void start_at_the_latest(void)
{
	if (coming == CAME_AS_PLUGIN)
		start_if_preloaded(true);
}

void loading_watch(void)
{
	Dl_info own;

	coming = CAME_BY_ATTACH;
	/* From now on, new libraries find __gmon_start__. */
	if (dladdr(&plain_hooks, &own))
		dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
	start(ARRIVED_LATER);
}

static void *before_dlopen(const uintptr_t *unused)
{
	(void)unused;
	has_unnoticed_dlopen = true;
	return NULL;
}

HOOK_FUNCTION(&plain_preludes, dlopen, before_dlopen);

static void bind_if_in_namespace(void *handle)
{
	Lmid_t namespace;

	if (handle != RTLD_DEFAULT && handle != RTLD_NEXT &&
	    dlinfo(handle, RTLD_DI_LMID, &namespace) == 0 && namespace != LM_ID_BASE)
		binding_enter_namespace(handle);
}

static void *wrapped_dlmopen(Lmid_t namespace, const char *path, int mode)
{
	__typeof__(&dlmopen) const real = hook_door(API_NONE)->real;
	void *handle = real(namespace, path, mode);

	bind_if_in_namespace(handle);
	return handle;
}

/* dlmopen asks who calls only if it has to search for the file, or to expand $ORIGIN. */
static void *before_dlmopen(const uintptr_t *arguments)
{
	const char *path = (const char *)arguments[1];

	has_namespaces = true;
	before_dlopen(NULL);
	return path && strchr(path, '/') && !strchr(path, '$') ? wrapped_dlmopen : NULL;
}

HOOK_FUNCTION(&plain_preludes, dlmopen, before_dlmopen);

static void *before_lookup(const uintptr_t *arguments)
{
	if (has_unnoticed_dlopen) {
		has_unnoticed_dlopen = false;
		binding_catch_up(ARRIVED_UNNOTICED);
	}
	if (has_namespaces)
		bind_if_in_namespace((void *)arguments[0]);
	return NULL;
}

HOOK_FUNCTION(&plain_preludes, dlsym, before_lookup);
HOOK_FUNCTION(&plain_preludes, dlvsym, before_lookup);

/* Only on a thread that may have missed one: this waits for any other thread's dlopen. */
static __attribute__((destructor)) void look_once_more(void)
{
	if (has_unnoticed_dlopen)
		binding_catch_up(ARRIVED_UNNOTICED);
}

/* Programs find a library's file by the address of a function, so a door must pass for that. */
static int describe_door(const void *address, Dl_info *info, int is_found)
{
	const struct hook_door *door = door_at(address);

	if (is_found && door) {
		info->dli_sname = door->hook->name;
		info->dli_saddr = (void *)address;
	}
	return is_found;
}

static int hooked_dladdr(void *address, Dl_info *info)
{
	__typeof__(&dladdr) const real = hook_door(API_NONE)->real;

	return describe_door(address, info, real(hook_real(address), info));
}

static int hooked_dladdr1(void *address, Dl_info *info, void **extra, int flags)
{
	__typeof__(&dladdr1) const real = hook_door(API_NONE)->real;
	const struct hook_door *door = door_at(address);
	const int is_found = real(hook_real(address), info, extra, flags);

	if (is_found && door && flags == RTLD_DL_SYMENT)
		*extra = (char *)door->symbol_value - offsetof(Elf64_Sym, st_value);
	return describe_door(address, info, is_found);
}

HOOK_FUNCTION(&plain_hooks, dladdr, hooked_dladdr);
HOOK_FUNCTION(&plain_hooks, dladdr1, hooked_dladdr1);
