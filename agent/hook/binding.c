#include "agent/hook/binding.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "agent/core/base/memory.h"
#include "agent/core/sites/table.h"
#include "agent/core/unseen.h"
#include "agent/hook/doors.h"
#include "agent/hook/patch.h"

/* So that a thread that loads libraries for ever cannot hold another. It binds them itself. */
#define MOST_TRIES 8

/* How many objects the loader has ever added and removed. */
struct version {
	unsigned long long adds, subs;
};

/*
 * The loader's list lock, which dl_iterate_phdr holds, guards these, the libraries and the doors.
 * No lock of our own could be ordered against it: programs call dlsym with it held.
 */
static bool is_active;
static struct version now, bound;
static struct object agent;
static uintptr_t stand_ins, stand_ins_bytes; /* the code of libgputrace-preload.so */

/* One look at the objects of a namespace. */
struct pass {
	enum arrival arrival;
	const struct link_map *namespace; /* any object in it; NULL for the program's */
	struct version relocated;	  /* the objects up to this version are ready */
	bool is_done;
	bool redoes_imports; /* of all objects, even if no library is new */
	struct gaps gaps;
	void (*visit)(struct pass *pass, const struct object *object);
	size_t to_skip, to_visit;
	bool has_new_doors;
};

struct errand {
	void (*run)(void *argument);
	void *argument;
};

static int run_errand(struct dl_phdr_info *first, size_t size, void *argument)
{
	const struct errand *errand = argument;

	(void)size;
	if (first->dlpi_subs != now.subs) {
		libraries_forget_unloaded();
		agent_sites_forget();
	}
	now = (struct version){first->dlpi_adds, first->dlpi_subs};
	errand->run(errand->argument);
	return 1;
}

void binding_with_lock(void (*run)(void *argument), void *argument)
{
	const int saved_errno = errno;

	each_loaded_object(run_errand, &(struct errand){run, argument});
	errno = saved_errno;
}

static int visit_object(struct dl_phdr_info *loaded, size_t size, void *argument)
{
	struct pass *pass = argument;

	(void)size;
	if (pass->to_skip) {
		pass->to_skip--;
		return 0;
	}

	const struct object object = object_from(loaded);

	if (is_agent(&object))
		agent = object;
	else
		pass->visit(pass, &object);
	return !--pass->to_visit;
}

/* dl_iterate_phdr shows only its caller's namespace. A library's ELF header is at its base. */
static void visit_namespace(struct pass *pass)
{
	const struct link_map *map = pass->namespace;

	while (map->l_prev)
		map = map->l_prev;
	for (; map; map = map->l_next) {
		const Elf64_Ehdr *header = (const void *)map->l_addr;

		if (is_readable(header) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0)
			visit_object(
				&(struct dl_phdr_info){
					.dlpi_addr = map->l_addr,
					.dlpi_name = map->l_name,
					.dlpi_phdr = (const void *)(map->l_addr + header->e_phoff),
					.dlpi_phnum = header->e_phnum},
				0, pass);
	}
}

static void visit_objects(struct pass *pass, size_t first, size_t count,
			  void (*visit)(struct pass *pass, const struct object *object))
{
	pass->visit = visit;
	pass->to_skip = first;
	pass->to_visit = count;
	if (pass->namespace)
		visit_namespace(pass);
	else if (count)
		dl_iterate_phdr(visit_object, pass);
}

static int count_object(struct dl_phdr_info *loaded, size_t size, void *count)
{
	(void)loaded, (void)size;
	++*(size_t *)count;
	return 0;
}

/* New objects are the last in the loader's list. Some may have gone again, so this can fall short.
 */
static size_t count_old_objects(void)
{
	size_t count = 0;

	dl_iterate_phdr(count_object, &count);
	return now.adds - bound.adds < count ? count - (now.adds - bound.adds) : 0;
}

static void bind_definitions(struct pass *pass, const struct object *object)
{
	const void *stand_in = pass->arrival == ARRIVED_AT_START
				       ? object_export(object, AGENT_SYMBOL_PREFIX "mark")
				       : NULL;
	const Elf64_Phdr *code = stand_in ? object_segment(object, stand_in) : NULL;

	if (code) {
		stand_ins = object->base + code->p_vaddr;
		stand_ins_bytes = code->p_memsz;
	}
	pass->has_new_doors |= libraries_bind(object, pass->arrival, &pass->gaps);
}

static void *replacement_for(const struct import *import, const void *value)
{
	/* An import of gputrace.h's that predates the agent is null, or takes a detour. */
	if ((!value || (uintptr_t)value - stand_ins < stand_ins_bytes) &&
	    strncmp(import->name, AGENT_SYMBOL_PREFIX, strlen(AGENT_SYMBOL_PREFIX)) == 0)
		return object_export(&agent, import->name);

	const struct hook_door *door = door_to(value, import->name);

	/* __gmon_start__ would only announce the object in hand, and nearly all import it. */
	return door && strcmp(import->name, "__gmon_start__") != 0 ? door_address(door) : NULL;
}

/* Imports that the loader bound before the symbols led to doors. It binds lazy ones to doors. */
static void bind_imports(struct pass *pass, const struct object *object)
{
	struct patch patch = {.object = object};
	struct import import;

	for (size_t cursor = 0; next_import(object, &cursor, &import);) {
		void *value = __atomic_load_n(import.slot, __ATOMIC_RELAXED);
		void *replacement = replacement_for(&import, value);

		if (replacement && !patch_word(&patch, import.slot, value, replacement))
			pass->gaps.unbound |= SOURCE_OF(
				door_at(replacement) ? door_at(replacement)->hook->table->api
						     : API_USER);
	}
	patch_close(&patch);
}

static void bind_relocated(void *argument)
{
	struct pass *pass = argument;
	const bool is_same = now.adds == bound.adds && now.subs == bound.subs;

	pass->is_done = !is_active || (is_same && !pass->redoes_imports && !pass->namespace);
	if (pass->is_done || now.adds != pass->relocated.adds) {
		pass->relocated = now;
		return;
	}

	const size_t first = pass->namespace ? 0 : count_old_objects();

	visit_objects(pass, first, SIZE_MAX, bind_definitions);
	/* Older objects have had time to bind a lazy import only if we are late. */
	if (pass->has_new_doors || pass->redoes_imports)
		visit_objects(pass,
			      pass->redoes_imports || pass->arrival == ARRIVED_UNNOTICED ? 0
											 : first,
			      SIZE_MAX, bind_imports);
	if (!pass->namespace)
		bound = now;
	pass->is_done = true;
}

static void report_gaps(struct gaps gaps)
{
	for (enum api api = API_MPI; api < API_COUNT; api++) {
		if (gaps.unbound & SOURCE_OF(api))
			agent_unseen(api, "some functions could not be hooked, because their "
					  "library may not be changed or picks them as it loads");
		else if (gaps.unnoticed & SOURCE_OF(api))
			agent_unseen(api, "its library was found only after it had been loaded, so "
					  "any calls from constructors were missed");
	}
}

static void run_pass(struct pass pass)
{
	Dl_info unused;

	binding_with_lock(bind_relocated, &pass);
	for (int tries = 0; !pass.is_done && tries < MOST_TRIES; tries++) {
		dladdr(NULL, &unused); /* takes the lock that dlopen holds while it relocates */
		binding_with_lock(bind_relocated, &pass);
	}
	report_gaps(pass.gaps);
}

void binding_catch_up(enum arrival arrival)
{
	run_pass((struct pass){.arrival = arrival});
}

void binding_enter_namespace(const struct link_map *handle)
{
	run_pass((struct pass){.arrival = ARRIVED_UNNOTICED, .namespace = handle});
}

void binding_repair(void)
{
	run_pass((struct pass){.arrival = ARRIVED_LATER, .redoes_imports = true});
}

static void close_gate(void)
{
	pthread_rwlock_wrlock(&fork_gate);
}

static void open_gate(void)
{
	pthread_rwlock_unlock(&fork_gate);
}

static void renew_gate(void)
{
	pthread_rwlock_init(&fork_gate, NULL);
}

static void watch_forks(void)
{
	pthread_atfork(close_gate, open_gate, renew_gate);
}

static void activate(void *unused)
{
	(void)unused;
	is_active = true;
	bound = (struct version){0};
}

void binding_start(enum arrival arrival)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
	binding_with_lock(activate, NULL);
	run_pass((struct pass){.arrival = arrival, .redoes_imports = true});
}

/* gputrace.h's references stay, since a program may test one and then call through it. */
static void unbind_object(struct pass *pass, const struct object *object)
{
	struct patch patch = {.object = object};
	struct import import;

	(void)pass;
	for (size_t cursor = 0; next_import(object, &cursor, &import);) {
		const struct hook_door *door = door_at(*import.slot);

		if (door)
			patch_word(&patch, import.slot, door_address(door), door->real);
	}
	patch_close(&patch);
}

/* An object that is still being relocated keeps its doors, which do it no harm. */
static void deactivate(void *unused)
{
	(void)unused;
	if (!is_active)
		return;
	is_active = false;
	libraries_unbind();
	visit_objects(&(struct pass){0}, 0, count_old_objects(), unbind_object);
}

void binding_stop(void)
{
	binding_with_lock(deactivate, NULL);
}

static void read_load_count(void *count)
{
	*(unsigned long long *)count = bound.adds;
}

unsigned long long binding_load_count(void)
{
	unsigned long long count = 0;

	binding_with_lock(read_load_count, &count);
	return count;
}
