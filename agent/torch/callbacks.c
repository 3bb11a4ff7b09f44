#include "agent/torch/callbacks.h"

#include <errno.h>

#include "agent/core/base/names.h"
#include "agent/torch/phase.h"
#include "agent/torch/python.h"

#define OLDEST_GENERATION 2
/* The young generations are collected hundreds of times a second, mostly in microseconds. */
#define NOTABLE_NS NS_PER_MS

/* The interpreter's lock guards these. */
static python_object *compile_begins, *compile_ends;
static int64_t collecting_since;

/* A loader's worker inherits the callbacks, and must not join the session for them. */
static struct agent_thread *thread_if_joined(void)
{
	return agent_state == AGENT_TRACED ? agent_thread() : NULL;
}

static python_object *on_compile_begin(python_object *self, python_object *arguments)
{
	(void)self, (void)arguments;
	phase_begin(thread_if_joined(), PHASE_COMPILE);
	return python_none();
}

static python_object *on_compile_end(python_object *self, python_object *arguments)
{
	(void)self, (void)arguments;
	phase_end(thread_if_joined(), PHASE_COMPILE);
	return python_none();
}

static bool add_once(python_object *owner, const char *list_name, python_object *callback)
{
	OWNED python_object *list = python_attribute(owner, list_name);
	const ssize_t size = list && callback ? python.PyList_Size(list) : -1;

	for (ssize_t i = 0; i < size; i++)
		if (python.PyList_GetItem(list, i) == callback)
			return true;
	if (size >= 0 && !python.PyList_Append(list, callback))
		return true;
	python.PyErr_Clear();
	return false;
}

/* The compiler may be imported late, and forgets its callbacks when it is reset. */
static void follow_compiler(void)
{
	python_object *handler = python_global("torch._dynamo.callback", "callback_handler");

	if (handler && add_once(handler, "end_callbacks", compile_ends))
		add_once(handler, "start_callbacks", compile_begins);
}

static void note_collection(struct agent_thread *thread, bool begins, long generation)
{
	const int64_t now = monotonic_ns();

	if (generation == OLDEST_GENERATION)
		(begins ? phase_begin : phase_end)(thread, PHASE_GC);
	else if (!begins && collecting_since && now - collecting_since >= NOTABLE_NS &&
		 agent_records(API_TORCH))
		agent_emit(thread, EVENT_RANGE, API_TORCH, RECORD_IN_NS, phase_sited(PHASE_GC),
			   (uint64_t)collecting_since, (uint64_t)now, NULL);
	collecting_since = begins ? now : 0;
}

static python_object *on_collection(python_object *self, python_object *arguments)
{
	const int saved = errno;
	struct agent_thread *thread = thread_if_joined();
	python_object *facts = thread ? python.PyTuple_GetItem(arguments, 1) : NULL;

	(void)self;
	if (facts) {
		const bool begins =
			!strcmp(python_text(python.PyTuple_GetItem(arguments, 0)), "start");

		note_collection(thread, begins,
				python_number(python.PyDict_GetItemString(facts, "generation")));
		/* The lock is held anyway, and no import or compilation goes without these. */
		if (!begins && python.Py_IsInitialized())
			follow_compiler();
	}
	python.PyErr_Clear();
	errno = saved;
	return python_none();
}

bool callbacks_install(void)
{
	static const struct python_method collection = PYTHON_METHOD("gputrace_gc", on_collection),
					  begin = PYTHON_METHOD("gputrace_compile_begins",
								on_compile_begin),
					  end = PYTHON_METHOD("gputrace_compile_ends",
							      on_compile_end);
	OWNED python_object *callback = python.PyCFunction_NewEx(&collection, NULL, NULL);

	compile_begins = python.PyCFunction_NewEx(&begin, NULL, NULL);
	compile_ends = python.PyCFunction_NewEx(&end, NULL, NULL);
	follow_compiler();
	return add_once(python_module("gc"), "callbacks", callback);
}
