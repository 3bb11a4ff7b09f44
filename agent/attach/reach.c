#include "agent/attach/reach.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/hook/binding.h"
#include "agent/hook/doors.h"

_Static_assert(ATTACH_HOOKED_MAX >= DOOR_COUNT, "the list has room for every door");

/* Their hooks do not trace them: the runtimes call the agent. */
#define NOT_BY_HOOKS (SOURCE_OF(API_NONE) | SOURCE_OF(API_CUDA) | SOURCE_OF(API_NCCL))

static void note_import(struct reach *reach, const char *name)
{
	const uint32_t hash = hash_symbol_name(name);

	if (strncmp(name, AGENT_SYMBOL_PREFIX, strlen(AGENT_SYMBOL_PREFIX)) == 0)
		reach->imported |= SOURCE_OF(API_USER);
	/* hwloc, and so nearly every MPI job, loads OpenCL just to list the devices. */
	if (strcmp(name, "clGetPlatformIDs") == 0)
		reach->linked |= SOURCE_OF(API_OPENCL);
	for (const struct hook_library *library = NULL; (library = next_library(library));) {
		const uint32_t source = SOURCE_OF(library->table->api) & ~NOT_BY_HOOKS;
		const struct hook *hook = NULL;

		if (source & ~reach->imported &&
		    next_definition(&library->object, name, hash, NULL))
			hook = hook_named(name);
		if (hook && hook->table == library->table)
			reach->imported |= source;
	}
}

/* A runtime's calls to itself say nothing of whether the program's are seen. */
static int note_imports(struct dl_phdr_info *loaded, size_t size, void *reach)
{
	const struct object object = object_from(loaded);
	struct import import;

	(void)size;
	for (size_t cursor = 0; !is_agent(&object) && next_import(&object, &cursor, &import);)
		if (import.symbol->st_shndx == SHN_UNDEF)
			note_import(reach, import.name);
	return 0;
}

static void survey(void *argument)
{
	struct attach_mailbox *mailbox = argument;
	struct hooked_function *list = (struct hooked_function *)mailbox->hooked;

	for (const struct hook_door *door = NULL; (door = next_door(NULL, door));) {
		const uint32_t source = SOURCE_OF(door->hook->table->api);

		mailbox->reach.loaded |= source & ~NOT_BY_HOOKS;
		/* PyTorch calls these itself, so gputrace-attach looks for them in another way. */
		if (!list ||
		    source & (SOURCE_OF(API_NONE) | SOURCE_OF(API_GLOO) | SOURCE_OF(API_TORCH)))
			continue;

		struct hooked_function *function = &list[mailbox->hooked_count++];

		function->door = (uintptr_t)door_address(door);
		snprintf(function->name, sizeof(function->name), "%s", door->hook->name);
	}
	dl_iterate_phdr(note_imports, &mailbox->reach);
}

void reach_survey(struct attach_mailbox *mailbox)
{
	mailbox->hooked = (uintptr_t)calloc(ATTACH_HOOKED_MAX, sizeof(struct hooked_function));
	binding_with_lock(survey, mailbox);
}
