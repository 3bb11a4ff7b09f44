#include "agent/hook/symbols.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "agent/hook/objects.h"

#ifdef __x86_64__
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif

struct object_query {
	const char *symbol;
	bool skips_to_agent;
	size_t visited, searched; /* objects: in this walk, and in earlier ones */
	char path[PATH_MAX];
};

struct export_query {
	const char *symbol;
	void *function;
};

static const char anchor;

static Dl_info own_object(void)
{
	Dl_info info = {0};

	dladdr(&anchor, &info);
	return info;
}

/* Neither our hook, nor the PLT stub of a program that is not PIE, which would lead back to it. */
static bool is_real(const void *address, Dl_info *info)
{
	const ElfW(Sym) *symbol = NULL;

	return address && dladdr1(address, info, (void **)&symbol, RTLD_DL_SYMENT) &&
	       info->dli_fbase != own_object().dli_fbase &&
	       !(symbol && symbol->st_shndx == SHN_UNDEF);
}

bool agent_is_global(void)
{
	void *program = dlopen(NULL, RTLD_LAZY);
	const bool is_global = program && dlsym(program, "gputrace_agent_mark");

	if (program)
		dlclose(program);
	return is_global;
}

static int find_next_definer(struct dl_phdr_info *object, size_t size, void *argument)
{
	struct object_query *query = argument;

	(void)size;
	if (query->visited++ < query->searched)
		return 0;
	if (query->skips_to_agent) {
		query->skips_to_agent = !is_agent(object);
		return 0;
	}
	if (!object_export(object, query->symbol))
		return 0;
	snprintf(query->path, sizeof(query->path), "%s", object->dlpi_name);
	return 1;
}

/*
 * One object at a time, since dlopen must not be called from inside dl_iterate_phdr. Only those
 * that define the symbol are opened: opening runs any constructors that have not yet had their
 * turn.
 */
static void *search_loaded_objects(const char *symbol, bool only_after_agent, Dl_info *info)
{
	struct object_query query = {.symbol = symbol,
				     .skips_to_agent = only_after_agent,
				     .searched = 1 /* the program */};

	while (dl_iterate_phdr(find_next_definer, &query)) {
		void *object = dlopen(query.path, RTLD_LAZY | RTLD_NOLOAD);
		void *address = object ? dlsym(object, symbol) : NULL;

		if (object)
			dlclose(object);
		if (is_real(address, info))
			return address;
		query.searched = query.visited;
		query.visited = 0;
	}
	return NULL;
}

AGENT_RUNS_EARLY void *agent_find_next(const char *symbol)
{
	__typeof__(&dlsym) const of_libc = dlvsym(RTLD_NEXT, "dlsym", FIRST_GLIBC);
	/* Volatile rules out a tail call, which would make the search start from our caller. */
	void *volatile found = (of_libc ? of_libc : dlsym)(RTLD_NEXT, symbol);

	return found;
}

void *agent_find_real(const char *symbol)
{
	if (!AGENT_LIBC_HAS_STARTED)
		return agent_find_next(symbol);

	const int saved = errno;
	const bool is_global = agent_is_global();
	void *address = is_global ? agent_find_next(symbol) : dlsym(RTLD_DEFAULT, symbol);
	Dl_info info;

	if (!is_real(address, &info))
		address = search_loaded_objects(symbol, is_global, &info);
	/* The caller keeps the address, so its library must outlast the program's dlclose. */
	if (address)
		dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	dlerror();
	errno = saved;
	return address;
}

static int find_own_export(struct dl_phdr_info *object, size_t size, void *argument)
{
	struct export_query *query = argument;

	(void)size;
	if (!is_agent(object))
		return 0;

	const Elf64_Sym *symbol = object_export(object, query->symbol);

	query->function = symbol ? (void *)(object->dlpi_addr + symbol->st_value) : NULL;
	return 1;
}

/* Not by dlopen, which would run the constructors that are still due. */
void *agent_own_export(const char *symbol)
{
	struct export_query query = {.symbol = symbol};

	dl_iterate_phdr(find_own_export, &query);
	return query.function;
}

AGENT_RUNS_EARLY enum api agent_api_of(const char *symbol, unsigned traits)
{
#define PREFIX_ROW(id, name, its_traits, library, ...) [API_##id] = {its_traits, {__VA_ARGS__}},
	static const struct {
		unsigned traits;
		char prefixes[3][16];
	} apis[API_COUNT] = {APIS(PREFIX_ROW)};

	for (enum api api = API_MPI; api < API_COUNT; api++) {
		if ((apis[api].traits & traits) != traits)
			continue;
		for (size_t i = 0; i < sizeof(apis->prefixes) / sizeof(*apis->prefixes); i++) {
			const char *prefix = apis[api].prefixes[i];
			size_t matched = 0;

			while (prefix[matched] && prefix[matched] == symbol[matched])
				matched++;
			if (matched && !prefix[matched])
				return api;
		}
	}
	return API_NONE;
}
