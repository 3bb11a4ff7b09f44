#include "agent/attach/hooks.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "agent/hook/symbols.h"

/* Sorted by name. They are filled before any import leads to the agent, and never change. */
static struct hook *hooks;
static size_t hook_count;
/* A bit for each one's first two letters: it rules out most of a large library's names at once. */
static uint8_t beginnings[(UINT16_MAX + 1) / 8];
static void *global_scope;

static unsigned beginning_of(const char *name)
{
	return name[0] ? (unsigned)(uint8_t)name[0] << 8 | (uint8_t)name[1] : 0;
}

static int compare_hooks(const void *a, const void *b)
{
	return strcmp(((const struct hook *)a)->name, ((const struct hook *)b)->name);
}

struct hook *hook_named(const char *name)
{
	const unsigned beginning = beginning_of(name);

	if (!(beginnings[beginning / 8] >> beginning % 8 & 1))
		return NULL;
	return bsearch(&(struct hook){.name = name}, hooks, hook_count, sizeof(*hooks),
		       compare_hooks);
}

static bool is_function(const Elf64_Sym *symbol)
{
	return symbol->st_value && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
}

static int list_exports(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	if (!is_agent(object))
		return 0;

	const struct object_tables tables = object_tables(object);

	hooks = calloc(tables.symbol_count + 1, sizeof(*hooks));
	if (!hooks)
		return 1;
	hooks[hook_count++] = (struct hook){.name = "dlsym", .address = (void *)lookup_hook};
	for (size_t i = 0; i < tables.symbol_count; i++) {
		const Elf64_Sym *symbol = &tables.symbols[i];
		const char *name = tables.names + symbol->st_name;

		/* The exported dlsym is for an agent that is first in the search order. */
		if (is_function(symbol) && strcmp(name, hooks[0].name) != 0)
			hooks[hook_count++] = (struct hook){
				.name = name,
				.address = (void *)(object->dlpi_addr + symbol->st_value),
				.api = agent_api_of(name, 0),
			};
	}
	qsort(hooks, hook_count, sizeof(*hooks), compare_hooks);
	for (size_t i = 0; i < hook_count; i++) {
		const unsigned beginning = beginning_of(hooks[i].name);

		beginnings[beginning / 8] |= (uint8_t)(1U << beginning % 8);
	}
	return 1;
}

static void load_once(void)
{
	global_scope = dlopen(NULL, RTLD_LAZY);
	dl_iterate_phdr(list_exports, NULL);
}

bool hooks_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_once);
	return hooks && global_scope;
}

uint32_t hooks_survey(const struct object_tables *tables)
{
	uint32_t sources = 0;

	for (size_t i = 0; i < tables->symbol_count; i++) {
		const Elf64_Sym *symbol = &tables->symbols[i];
		struct hook *hook =
			is_function(symbol) ? hook_named(tables->names + symbol->st_name) : NULL;
		void *address = (void *)(tables->object->dlpi_addr + symbol->st_value);

		if (hook && symbol->st_shndx == SHN_UNDEF) {
			hook->plt_entry = address;
		} else if (hook) {
			if (!hook->definition)
				hook->definition = address;
			if (hook->definition != address)
				hook->has_rivals = true;
			sources |= SOURCE_OF(hook->api);
		}
	}
	return sources;
}

void hooks_forget_definitions(void)
{
	for (struct hook *hook = hooks; hook < hooks + hook_count; hook++) {
		hook->definition = NULL;
		hook->has_rivals = false;
	}
}

/* What agent_find_real will say, which is too slow to ask for each hook. */
static void *real_of(struct hook *hook, bool may_open_libraries)
{
	if (!hook->definition || !hook->has_rivals)
		return hook->definition;
	/* These hooks lead to the C library, and would cut out a tool that stands before it. */
	if (hook->api == API_NONE)
		return NULL;

	void *global = dlsym(global_scope, hook->name);

	if (global && global != hook->plt_entry)
		return global;
	if (!hook->chosen && may_open_libraries)
		hook->chosen = agent_find_real(hook->name);
	return hook->chosen;
}

void hooks_resolve(bool may_open_libraries)
{
	Dl_info unused;

	dladdr(&hooks, &unused); /* for its lock */
	for (struct hook *hook = hooks; hook < hooks + hook_count; hook++)
		hook->real = real_of(hook, may_open_libraries);
}
