#include "fs/inspect/python/interpreter.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "fs/inspect/python/image.h"
#include "fs/inspect/python/remote.h"
#include "fs/inspect/symbols/debug_file.h"
#include "lib/abi/python/names.h"

#define IN_EVERY_VERSION "PyEval_EvalCode"

/* As sys.hexversion, or 0 if it is older than any that we read. */
static uint64_t version_of(const struct image *image, uint64_t py_version)
{
	uint64_t version;

	if (py_version && remote_read(image->pid, py_version, &version, sizeof(version)))
		return version;
	if (image_find(image, FIRST_IN_3_10).address)
		return VERSION_3_10;
	return image_find(image, FIRST_IN_3_9).address ? VERSION_3_9 : 0;
}

/* A program that uses a library's variable may have a copy, which is then the only real one. */
static uint64_t variable(const struct image *program, const struct image *image, const char *name)
{
	const uint64_t copy = image_find(program, name).address;

	return copy ? copy : image_find(image, name).address;
}

static int study(struct interpreter *found, const struct image *program, const struct image *image,
		 struct failure *why)
{
	const struct image_symbol loop = image_find(image, INTERPRETER_LOOP);
	const uint64_t version = version_of(image, variable(program, image, "Py_Version"));
	uint64_t runtime[RUNTIME_WORDS] = {0}, type_of_type;

	*found = (struct interpreter){
		.pid = image->pid,
		.runtime = variable(program, image, "_PyRuntime"),
		.code_type = variable(program, image, "PyCode_Type"),
		.start = image->start,
		.end = image->end,
		.loop_start = loop.address,
		.loop_end = loop.address + loop.size,
		.shares_file = !name_is_interpreter(image->name),
	};
	if (!version)
		return FAIL(why, ENOTSUP,
			    "it runs a Python older than 3.9, and gputrace reads " KNOWN_VERSIONS);
	if (!found->runtime || !found->code_type)
		return FAIL(why, ENOTSUP, "%s hides the symbols of its Python", image->name);

	/* The oldest ones are smaller than this, and may end a mapping, but do not need it. */
	remote_read(found->pid, found->runtime, runtime, sizeof(runtime));

	const enum layout_verdict verdict = layout_find(&found->layout, version, runtime);

	if (verdict == LAYOUT_OF_OTHER_VERSION || verdict == LAYOUT_OF_PREVIEW)
		return FAIL(why, ENOTSUP,
			    "it runs %sPython %u.%u, and gputrace reads " KNOWN_VERSIONS,
			    verdict == LAYOUT_OF_PREVIEW ? "a preview of " : "",
			    (unsigned)(version >> 24 & 0xff), (unsigned)(version >> 16 & 0xff));
	if (verdict != LAYOUT_FOUND ||
	    !remote_read(found->pid, found->code_type + found->layout.object.type, &type_of_type,
			 sizeof(type_of_type)) ||
	    type_of_type != variable(program, image, "PyType_Type"))
		return FAIL(why, ENOTSUP,
			    "its Python is not laid out as usual, as in a build --with-trace-refs");
	return 0;
}

static const struct mapping *program_code(pid_t pid, const struct mappings *mappings)
{
	char path[PATH_MAX] = "";

	if (readlink(proc_path(pid, "exe").text, path, sizeof(path) - 1) > 0)
		for (size_t i = 0; i < mappings->count; i++)
			if (mappings->list[i].is_code && !strcmp(mappings->list[i].path, path))
				return &mappings->list[i];
	return NULL;
}

/* A program may have the interpreter linked in, and export nothing of it. */
static int find_unexported(struct interpreter *found, struct image *program, struct failure *why)
{
	int error;

	image_open_program(program);
	if (image_find(program, IN_EVERY_VERSION).address)
		error = study(found, program, program, why);
	else if (section_named(program->file, ".PyRuntime"))
		error = FAIL(why, ENOTSUP, "%s is stripped of the symbols of its Python",
			     program->name);
	else
		error = FAIL(why, ENOENT, "it runs no Python");
	image_close(program);
	return error;
}

int interpreter_find(struct interpreter *found, pid_t pid, const struct mappings *mappings,
		     struct failure *why)
{
	const struct mapping *code = program_code(pid, mappings);
	struct image program = {0}, image;

	if (code)
		image_read(&program, pid, mappings, code);
	for (size_t i = 0; i < mappings->count; i++) {
		if (!mappings->list[i].is_code || mappings->list[i].path[0] != '/')
			continue;

		const int error = image_read(&image, pid, mappings, &mappings->list[i]);

		if (error == -EPERM || error == -ENOSYS)
			return FAIL(why, -error, "its memory cannot be read: %s", strerror(-error));
		if (!error && image_find(&image, IN_EVERY_VERSION).address)
			return study(found, &program, &image, why);
	}
	return program.end ? find_unexported(found, &program, why)
			   : FAIL(why, ENOENT, "it runs no Python");
}
