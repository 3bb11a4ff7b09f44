#include "agent/hook/libraries.h"

#include <string.h>

#include "agent/core/base/memory.h"
#include "agent/hook/doors.h"
#include "agent/hook/patch.h"

#define LIBRARY_COUNT 128

/* The linker's names for the two ends of HOOK_ROWS. */
extern AGENT_LOCAL struct hook first_hook[] __asm__("__start_gputrace_hooks");
extern AGENT_LOCAL struct hook hooks_end[] __asm__("__stop_gputrace_hooks");

const struct hook_table plain_hooks = {.serves_every_copy = true};
const struct hook_table plain_preludes = {.serves_every_copy = true, .has_preludes = true};

static struct hook_library libraries[LIBRARY_COUNT];
static size_t ever_used; /* none beyond is in use, or worth a page fault */

struct hook_library *next_library(const struct hook_library *after)
{
	for (size_t i = after ? (size_t)(after - libraries) + 1 : 0; i < ever_used; i++)
		if (libraries[i].table)
			return &libraries[i];
	return NULL;
}

const struct hook *hook_named(const char *name)
{
	const uint32_t hash = hash_symbol_name(name);

	for (const struct hook *hook = first_hook; hook < hooks_end; hook++)
		if (hook->hash == hash && strcmp(hook->name, name) == 0)
			return hook;
	return NULL;
}

void *hook_library_find(const struct hook_library *library, const char *name)
{
	return hook_real(object_export(&library->object, name));
}

void *hook_library_object(const struct hook_library *library, const char *name)
{
	const Elf64_Sym *own =
		next_definition(&library->object, name, hash_symbol_name(name), NULL);
	struct import import;

	for (size_t cursor = 0; own && next_import(&library->object, &cursor, &import);)
		if (import.symbol == own)
			return *import.slot;
	return hook_library_find(library, name);
}

const char *hook_library_path(const struct hook_library *library)
{
	return library->object.path;
}

bool hook_library_holds(const struct hook_library *library, const void *address)
{
	return object_segment(&library->object, address);
}

/* A symbol holds an offset from its library's base. One that wraps around reaches any address. */
static void *as_symbol_value(const struct hook_door *door, const void *address)
{
	return (void *)((uintptr_t)address - door->library->object.base);
}

static bool point_symbols(const struct hook_library *library, bool at_doors)
{
	struct patch patch = {.object = &library->object};
	void **first = NULL, **last = NULL;

	for (const struct hook_door *door = NULL; (door = next_door(library, door));) {
		first = first && first < door->symbol_value ? first : door->symbol_value;
		last = last > door->symbol_value ? last : door->symbol_value;
	}
	if (!first || !patch_open(&patch, first, last))
		return false;
	for (const struct hook_door *door = NULL; (door = next_door(library, door));) {
		void *real = as_symbol_value(door, door->real);
		void *own = as_symbol_value(door, door_address(door));

		patch_word(&patch, door->symbol_value, at_doors ? real : own,
			   at_doors ? own : real);
	}
	patch_close(&patch);
	return true;
}

static struct hook_library *library_for(const struct object *object, const struct hook_table *table,
					enum arrival arrival)
{
	struct hook_library *vacant = NULL;

	for (struct hook_library *library = libraries; library < libraries + ever_used; library++) {
		if (library->table == table && library->object.base == object->base) {
			library->object = *object; /* it may have been loaded again */
			return library;
		}
		vacant = vacant || library->table ? vacant : library;
	}
	if (!vacant && ever_used < LIBRARY_COUNT)
		vacant = &libraries[ever_used++];
	if (vacant)
		*vacant = (struct hook_library){table, *object, arrival, HOOK_UNJUDGED};
	return vacant;
}

static bool add_door(struct hook_library *library, const struct hook *hook, const Elf64_Sym *symbol)
{
	void *real = (void *)(library->object.base + symbol->st_value);
	struct hook_door *door = door_to(real, hook->name);

	/* One function can be several versions of its name, and each has a symbol. */
	while (door && door->symbol_value != (void **)&symbol->st_value)
		door = next_door(library, door);
	if (door)
		return true;
	if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ||
	    !(door = door_take(hook, library, real)))
		return false;
	door->symbol_value = (void **)&symbol->st_value;
	/* With nothing to choose, even the first call is fit for a signal handler. */
	if (hook->table->serves_every_copy && !hook->table->has_preludes)
		door->target = hook->function;
	return true;
}

/*
 * A program calls its own functions directly, so doors would miss those calls. The exception is
 * the one for the loading of libraries, which a program built with -pg defines.
 */
static bool can_have_door(const struct object *object, const struct hook *hook,
			  const Elf64_Sym *symbol)
{
	return (*object->path || hook->table->has_preludes) &&
	       ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT &&
	       !door_at((void *)(object->base + symbol->st_value));
}

/* The first row from `hook` on that the object may define. It runs for every object that loads. */
static const struct hook *next_candidate(const struct object *object, const struct hook *hook)
{
	const struct gnu_hash *gnu = object->gnu_hash;

	while (gnu && hook < hooks_end && !may_define(gnu, hook->hash))
		hook++;
	return hook;
}

bool libraries_bind(const struct object *object, enum arrival arrival, struct gaps *gaps)
{
	struct hook_library *library = NULL;

	if (!first_hook->hash)
		for (struct hook *hook = first_hook; hook < hooks_end; hook++)
			hook->hash = hash_symbol_name(hook->name);
	for (const struct hook *hook = first_hook;
	     (hook = next_candidate(object, hook)) < hooks_end; hook++) {
		for (const Elf64_Sym *symbol = NULL;
		     (symbol = next_definition(object, hook->name, hook->hash, symbol));) {
			if (!can_have_door(object, hook, symbol))
				continue;
			if (!library || library->table != hook->table)
				library = library_for(object, hook->table, arrival);
			if (!library || !add_door(library, hook, symbol))
				gaps->unbound |= SOURCE_OF(hook->table->api);
			if (arrival == ARRIVED_UNNOTICED)
				gaps->unnoticed |= SOURCE_OF(hook->table->api);
		}
	}
	if (!library)
		return false;
	for (library = NULL; (library = next_library(library));)
		if (library->object.base == object->base && !point_symbols(library, true))
			gaps->unbound |= SOURCE_OF(library->table->api);
	return true;
}

void libraries_unbind(void)
{
	for (const struct hook_library *library = NULL; (library = next_library(library));)
		point_symbols(library, false);
}

static int holds_address(struct dl_phdr_info *loaded, size_t size, void *address)
{
	const struct object object = {.base = loaded->dlpi_addr,
				      .segments = loaded->dlpi_phdr,
				      .segment_count = loaded->dlpi_phnum};

	(void)size;
	return object_segment(&object, address) != NULL;
}

static bool is_loaded(const struct hook_library *library)
{
	const struct hook_door *door = next_door(library, NULL);

	if (!door)
		return false;
	/* One that came unnoticed may be in a namespace, which dl_iterate_phdr does not show. */
	if (library->arrival == ARRIVED_UNNOTICED
		    ? !is_readable(door->symbol_value)
		    : !dl_iterate_phdr(holds_address, door->symbol_value))
		return false;
	/* Another library may have taken its place, but would not have the same word there. */
	return *door->symbol_value == as_symbol_value(door, door_address(door)) ||
	       *door->symbol_value == as_symbol_value(door, door->real);
}

void libraries_forget_unloaded(void)
{
	for (struct hook_library *library = NULL; (library = next_library(library));) {
		if (!is_loaded(library)) {
			doors_free(library);
			library->table = NULL;
		}
	}
}
