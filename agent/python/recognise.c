/* Tells CPython from other programs and libraries. */
#include "agent/core/base/memory.h"
#include "agent/core/base/names.h"
#include "agent/hook/objects.h"
#include "agent/python/cpython.h"
#include "lib/abi/python/names.h"

static uint64_t version_of(const struct object *object)
{
	const uint64_t *version = object_export(object, "Py_Version");

	return version				      ? *version
	       : object_export(object, FIRST_IN_3_10) ? VERSION_3_10
	       : object_export(object, FIRST_IN_3_9)  ? VERSION_3_9
						      : 0;
}

static struct interpreter *recognise(const struct image *image, const char *path)
{
	/* In a program that has one linked in, a frame may as well be the program's own. */
	if (!name_is_interpreter(basename(path)))
		return NULL;

	const struct object object =
		object_from(&(struct dl_phdr_info){.dlpi_addr = image->base,
						   .dlpi_name = image->path,
						   .dlpi_phdr = image->segments,
						   .dlpi_phnum = (Elf64_Half)image->segment_count});
	const uint64_t *runtime = object_export(&object, "_PyRuntime");
	struct cpython found = {
		.interpreter = {cpython_find_line},
		.is_initialized = object_export(&object, "Py_IsInitialized"),
		.thread_state = object_export(&object, "PyGILState_GetThisThreadState"),
	};

	if (!runtime || !found.is_initialized || !found.thread_state)
		return NULL;
	if (layout_find(&found.layout, version_of(&object), runtime) != LAYOUT_FOUND) {
		agent_log("its calls have no Python lines, which gputrace reads from the releases "
			  "of Python " KNOWN_VERSIONS);
		return NULL;
	}

	struct cpython *python = map_sparse(sizeof(*python));

	return python ? memcpy(python, &found, sizeof(found)) : NULL;
}

static __attribute__((constructor)) void offer_python(void)
{
	agent_find_interpreter = recognise;
}
