/*
 * One call of the interpreter's loop runs a group of Python frames: an entry, and those that it
 * called without native code between. Each group takes the place of that call's native frame.
 */
#include <string.h>

#include "fs/inspect/python/interpreter.h"
#include "fs/inspect/python/python.h"

/* The interpreter's functions that stay, as they tell why a thread waits or is slow. */
static const char *const telling[] = {
	"take_gil",   "PyEval_RestoreThread", "PyGILState_Ensure", "PyThread_acquire_lock",
	"gc_collect", "_PyGC_Collect",	      "time_sleep",	   "os_",
	NULL,
};

/* Those that go, where its file holds a program's functions too. */
static const char *const plumbing[] = {
	"Py",
	"_Py",
	"pymain_",
	"pyrun_",
	"run_mod",
	"run_eval_code",
	"_TAIL_CALL_",
	"cfunction_",
	"slot_tp_",
	"gen_send_ex",
	"method_vectorcall",
	"builtin_exec",
	"thread_run",
	"pythread_wrapper",
	NULL,
};

struct weaving {
	const struct interpreter *interpreter;
	const struct native_frame *native;
	size_t depth;
	uint64_t loop_bytes; /* if not 0, a nameless frame of this size is the loop's too */
	size_t spare_loops;  /* the innermost ones, which run none of the Python frames */
};

static bool begins_with_any(const char *name, const char *const *prefixes)
{
	for (; name && *prefixes; prefixes++)
		if (name[0] == (*prefixes)[0] && !strncmp(name, *prefixes, strlen(*prefixes)))
			return true;
	return false;
}

static bool is_in_interpreter(const struct weaving *weaving, size_t i)
{
	return weaving->native[i].pc >= weaving->interpreter->start &&
	       weaving->native[i].pc < weaving->interpreter->end;
}

static bool is_nameless_in_interpreter(const struct weaving *weaving, size_t i)
{
	const char *function = weaving->native[i].function;

	return is_in_interpreter(weaving, i) && (!function || !function[0]);
}

/* 0 if that is not known. */
static uint64_t frame_bytes(const struct weaving *weaving, size_t i)
{
	const struct native_frame *frame = &weaving->native[i];

	return i + 1 < weaving->depth && frame[0].sp && frame[1].sp > frame[0].sp
		       ? frame[1].sp - frame[0].sp
		       : 0;
}

static bool is_loop(const struct weaving *weaving, size_t i)
{
	static const char *const names[] = {INTERPRETER_LOOP, NULL};
	const struct native_frame *frame = &weaving->native[i];

	/* Inlined functions may be given as frames of their own, before the one that holds them. */
	if (i + 1 < weaving->depth && frame[0].sp && frame[0].sp == frame[1].sp &&
	    frame[0].pc == frame[1].pc)
		return false;
	return (frame->pc >= weaving->interpreter->loop_start &&
		frame->pc < weaving->interpreter->loop_end) ||
	       begins_with_any(frame->function, names) ||
	       (weaving->loop_bytes && is_nameless_in_interpreter(weaving, i) &&
		frame_bytes(weaving, i) == weaving->loop_bytes);
}

static bool stays(const struct weaving *weaving, size_t i)
{
	const char *function = weaving->native[i].function;

	if (!is_in_interpreter(weaving, i) || begins_with_any(function, telling))
		return true;
	return weaving->interpreter->shares_file && !is_loop(weaving, i) &&
	       !begins_with_any(function, plumbing);
}

static size_t count_loops(const struct weaving *weaving, uint64_t *loop_bytes)
{
	size_t count = 0;

	for (size_t i = 0; i < weaving->depth; i++)
		if (is_loop(weaving, i)) {
			count++;
			*loop_bytes = frame_bytes(weaving, i) ?: *loop_bytes;
		}
	return count;
}

/* Groups without anchors, as all are in 3.9, are matched with the loop's frames in turn. */
static void prepare_to_count(struct weaving *weaving, const struct python_stack *stack)
{
	uint64_t loop_bytes = 0;
	size_t loops = count_loops(weaving, &loop_bytes), groups = 0;

	for (size_t i = 0; i < stack->depth; i++)
		groups += stack->frames[i].is_entry;
	/* Compilers move the loop's rare paths elsewhere, and stripping leaves those nameless. */
	if (loops < groups) {
		weaving->loop_bytes = loop_bytes;
		if (count_loops(weaving, &loop_bytes) > groups)
			weaving->loop_bytes = 0;
	} else if (!stack->lacks_outer) {
		weaving->spare_loops = loops - groups;
	}
}

static size_t next_loop(const struct weaving *weaving, size_t from)
{
	size_t seen = 0, last_nameless = weaving->depth;

	for (size_t i = 0; i < weaving->depth; i++) {
		if (is_loop(weaving, i) && ++seen > weaving->spare_loops && i >= from)
			return i;
		if (i >= from && is_nameless_in_interpreter(weaving, i))
			last_nameless = i;
	}
	/* If the loop is nowhere to be seen, it is on a rare path, or the native frames end early.
	 */
	return seen ? weaving->depth : last_nameless;
}

/* The native frame, from `from` on, that runs an entry; `depth` if they end before it. */
static size_t place_of(const struct weaving *weaving, const struct python_frame *entry, size_t from)
{
	if (!entry->anchor || from == weaving->depth || !weaving->native[from].sp)
		return next_loop(weaving, from);
	/*
	 * Where the two stacks are of different moments, the anchor may be in no frame of the
	 * interpreter's. Then the next one outside it will do.
	 */
	for (size_t i = from; i + 1 < weaving->depth; i++)
		if (entry->anchor < weaving->native[i + 1].sp && is_in_interpreter(weaving, i))
			return i;
	return weaving->depth;
}

size_t python_weave(const struct python *python, const struct python_stack *stack,
		    const struct native_frame *native, size_t native_depth,
		    struct woven_frame *woven)
{
	struct weaving weaving = {python_interpreter(python), native, native_depth, 0, 0};
	size_t count = 0, next = 0, first = 0;

	prepare_to_count(&weaving, stack);
	for (size_t last = 0; last < stack->depth; last++) {
		if (!stack->frames[last].is_entry && last + 1 < stack->depth)
			continue;

		const size_t place = place_of(&weaving, &stack->frames[last], next);

		for (; next < place; next++)
			if (stays(&weaving, next))
				woven[count++] = (struct woven_frame){.native = next};
		for (; first <= last; first++)
			woven[count++] = (struct woven_frame){.python = &stack->frames[first]};
		next += place < native_depth && (is_loop(&weaving, place) ||
						 (stack->frames[last].anchor &&
						  stack->frames[last].anchor >= native[place].sp));
	}
	for (; next < native_depth; next++)
		if (!stack->depth || stays(&weaving, next))
			woven[count++] = (struct woven_frame){.native = next};
	return count;
}
