/*
 * No lock is held while a library is judged: the dynamic loader takes its own, and a constructor
 * may call a runtime. Threads that race here reach the same verdict.
 */
#include "agent/hook/opening.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "agent/core/unseen.h"
#include "agent/hook/binding.h"
#include "agent/hook/libraries.h"

/* Each is set once, and that library is then never unloaded. */
static const struct hook_library *_Atomic followed[API_COUNT];

void *hook_find(enum api api, const char *name)
{
	const struct hook_library *library = followed[api];

	if (library)
		return hook_library_find(library, name);

	void *global = hook_dlsym(RTLD_DEFAULT, name);

	dlerror(); /* a miss is not for the program to find */
	return global;
}

static bool is_whole_runtime(const struct hook_library *library)
{
	return hook_library_find(library, library->table->marker);
}

/* A tool passes calls on, by another name or through dlsym, to the library that does the work. */
static bool is_tool(const struct hook_library *library)
{
	struct import import;

	if (is_whole_runtime(library))
		return false;
	for (size_t cursor = 0; next_import(&library->object, &cursor, &import);) {
		if (import.symbol->st_shndx != SHN_UNDEF)
			continue;

		const struct hook *hook = hook_named(import.name);

		if ((hook && hook->table == library->table) || !strcmp(import.name, "dlsym") ||
		    !strcmp(import.name, "dlvsym"))
			return true;
	}
	return false;
}

/* What the runtime's other loaded copies say about a call. */
struct rivals {
	const struct hook_library *callee;
	const void *caller;
	bool exist;
	bool passed_it_on; /* as OpenCL's loader does, to a vendor's driver */
};

static void ask_rivals(void *argument)
{
	struct rivals *rivals = argument;
	/* So it seems when a hook has called a rival, and that has jumped on. */
	const bool is_from_agent = is_agents_code(rivals->caller);

	for (const struct hook_library *other = NULL; (other = next_library(other));) {
		if (other == rivals->callee || other->table != rivals->callee->table ||
		    other->verdict == HOOK_UNSEEN || !is_whole_runtime(other))
			continue;
		rivals->exist = true;
		rivals->passed_it_on |= is_from_agent ? other->verdict != HOOK_UNJUDGED
						      : hook_library_holds(other, rivals->caller);
	}
}

/* The hooks keep pointers into the library, so it must outlast the program's dlclose. */
static void pin(const struct hook_library *library)
{
	struct link_map *loaded = NULL;
	Lmid_t namespace = LM_ID_BASE;
	Dl_info unused;

	/* Opening one of the program's own libraries could run its constructors too early. */
	if (library->arrival != ARRIVED_AT_START &&
	    dladdr1(library->object.names, &unused, (void **)&loaded, RTLD_DL_LINKMAP) &&
	    dlinfo(loaded, RTLD_DI_LMID, &namespace) == 0)
		dlmopen(namespace, loaded->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

static enum hook_verdict judge(const struct hook_library *library, bool has_rivals)
{
	const struct hook_table *table = library->table;
	const struct hook_library *first = NULL;

	if (is_tool(library))
		return HOOK_SEEN_ELSEWHERE;

	const enum hook_verdict verdict = table->judge ? table->judge(library) : HOOK_FOLLOWED;

	if (verdict != HOOK_FOLLOWED)
		return verdict;
	/* A stand-in must not take the place of the runtime beside it. */
	if (!has_rivals || is_whole_runtime(library)) {
		pin(library);
		if (atomic_compare_exchange_strong(&followed[table->api], &first, library) ||
		    first == library)
			return HOOK_FOLLOWED;
	}
	agent_unseen(table->api,
		     "the process has several copies of the runtime, and %s is not the "
		     "one that is followed",
		     library->object.path);
	return HOOK_UNSEEN;
}

static bool is_followed(struct hook_library *library, const void *caller)
{
	struct rivals rivals = {.callee = library, .caller = caller};

	if (library->verdict == HOOK_UNJUDGED) {
		binding_with_lock(ask_rivals, &rivals);
		library->verdict =
			rivals.passed_it_on ? HOOK_SEEN_ELSEWHERE : judge(library, rivals.exist);
	}
	return library->verdict == HOOK_FOLLOWED;
}

static void *choose_target(struct hook_door *door, const void *caller)
{
	const struct hook *hook = door->hook;

	if (!is_followed(door->library, caller))
		return door->real;
	if (hook_library_find(door->library, hook->name) != door->real) {
		agent_unseen(hook->table->api, "an older version of %s is called", hook->name);
		return door->real;
	}
	return (hook->table->choose ? hook->table->choose(door) : hook->function) ?: door->real;
}

void *open_door_for_call(struct hook_door *door, const void *caller, const uintptr_t *arguments)
{
	const int saved_errno = errno;
	void *target;

	if (door->hook->table->has_preludes) {
		target = ((hook_prelude *)door->hook->function)(arguments) ?: door->real;
	} else {
		target = choose_target(door, caller);
		atomic_store_explicit(&door->target, target, memory_order_release);
	}
	hook_entered[door->hook->table->api] = door; /* the choice may have passed other doors */
	errno = saved_errno;
	return target;
}
