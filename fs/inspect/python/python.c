#include "fs/inspect/python/python.h"

#include "fs/inspect/python/codes.h"
#include "fs/inspect/python/threads.h"
#include "lib/base/memory.h"

_Static_assert(PYTHON_FRAMES_MAX == CHAIN_FRAMES_MAX, "a stack holds a chain");

/*
 * A running thread may return and call again during a walk, which then joins frames that were
 * never together. So further walks must confirm a stack, unless they did at the last reading.
 */
#define CONFIRMATIONS 6
#define WALKS_MAX 24
/* Between the frames of two thread states that are on one native stack. Stacks lie further apart.
 */
#define NESTING_BYTES_MAX (256 << 10)

struct reading {
	pid_t tid, inner_tid; /* as we see it, and as the target does */
	bool is_wanted;	      /* it was read since python_find_threads */
	uint64_t confirmed;   /* the fingerprint of its last stack, if all of it was */
	struct trail trail;
};

struct python {
	struct interpreter interpreter;
	bool is_nested; /* in a PID namespace below that of /proc */
	struct thread_states states;
	struct reading *readings;
	size_t reading_count;
	struct codes codes;
	struct chain chain, later;
};

int python_open(pid_t pid, const struct mappings *mappings, struct python **python,
		struct failure *why)
{
	struct interpreter interpreter;
	pid_t ids[PID_LEVELS_MAX];
	const int error = interpreter_find(&interpreter, pid, mappings, why);

	*python = NULL;
	if (error)
		return error;
	*python = must_calloc(1, sizeof(**python));
	(*python)->interpreter = interpreter;
	(*python)->is_nested = proc_nested_ids(pid, ids) > 1;
	return 0;
}

void python_close(struct python *python)
{
	if (!python)
		return;
	for (size_t i = 0; i < python->reading_count; i++)
		trail_free(&python->readings[i].trail);
	free(python->readings);
	thread_states_free(&python->states);
	codes_free(&python->codes);
	free(python);
}

const struct interpreter *python_interpreter(const struct python *python)
{
	return &python->interpreter;
}

void python_find_threads(struct python *python)
{
	size_t kept = 0;

	for (size_t i = 0; i < python->reading_count; i++) {
		struct reading *reading = &python->readings[i];

		if (reading->is_wanted) {
			reading->is_wanted = false;
			python->readings[kept++] = *reading;
		} else {
			trail_free(&reading->trail);
		}
	}
	python->reading_count = kept;
	thread_states_find(&python->states, &python->interpreter);
}

static struct reading *reading_of(struct python *python, pid_t tid)
{
	for (size_t i = 0; i < python->reading_count; i++)
		if (python->readings[i].tid == tid)
			return &python->readings[i];

	pid_t ids[PID_LEVELS_MAX];
	const size_t levels = python->is_nested ? proc_nested_ids(tid, ids) : 0;
	struct reading *reading = ARRAY_PUSH(python->readings, python->reading_count);

	reading->tid = tid;
	reading->inner_tid = levels ? ids[levels - 1] : python->is_nested ? -1 : tid;
	return reading;
}

/* Whether the first `inner` frames lie just inside the others on the native stack. */
static bool is_nested_in_rest(const struct chain *chain, size_t inner)
{
	const uint64_t anchor = chain->frames[inner - 1].anchor;

	for (size_t i = inner; i < chain->depth; i++)
		if (chain->frames[i].is_entry)
			return anchor && chain->frames[i].anchor - anchor < NESTING_BYTES_MAX;
	return false;
}

/*
 * A thread has a state in each interpreter that it has entered. But up to 3.12 a subinterpreter's
 * state names the thread that made it, which need not be the one that runs it.
 */
static bool walk(struct python *python, struct reading *reading, struct chain *chain)
{
	const struct interpreter *interpreter = &python->interpreter;

	chain->depth = 0;
	chain->lacks_outer = false;
	trail_begin(&reading->trail, interpreter->pid);
	for (size_t i = 0; i < python->states.count && !chain->lacks_outer; i++) {
		const struct thread_state *state = &python->states.list[i];
		const size_t inner = chain->depth;

		if (!thread_state_is_of(state, reading->inner_tid,
					reading->tid == interpreter->pid))
			continue;
		if (!chain_walk(chain, interpreter, &reading->trail, state->address))
			return false;
		if (inner && chain->depth > inner && !is_nested_in_rest(chain, inner))
			chain_drop_inner(chain, inner);
	}
	return true;
}

/* Leaves in the chain what further walks find too. Returns whether that is all that they find. */
static bool confirm(struct python *python, struct reading *reading, bool *has_new_code)
{
	struct chain *chain = &python->chain, *later = &python->later;
	bool is_steady = true;
	int done = 0;

	for (int walks = 0; walks < WALKS_MAX; walks++) {
		if (!walk(python, reading, later)) {
			is_steady = false;
		} else if (chain_shares_root(chain, later)) {
			is_steady &= chain_keep_common(chain, later);
			if (++done == CONFIRMATIONS)
				return is_steady;
		} else {
			/* One of the two strayed into a frame that had returned. Most walks win. */
			is_steady = false;
			if (done) {
				done--;
				continue;
			}
			chain_copy(chain, later);
			*has_new_code |= codes_load(&python->codes, &python->interpreter, chain);
		}
	}
	chain->depth = 0;
	return false;
}

/* From the outside in, and as far as they make sense. Returns whether all did. */
static bool name_frames(struct python *python, struct python_stack *stack)
{
	struct python_frame *const end = stack->frames + python->chain.depth, *first = end;
	size_t left = python->chain.depth;
	struct code_place place;

	for (; left && codes_place(&python->codes, &python->chain.frames[left - 1], &place);
	     left--) {
		const struct chain_frame *frame = &python->chain.frames[left - 1];

		if (place.function)
			*--first = (struct python_frame){.function = place.function,
							 .file = place.file,
							 .line = place.line,
							 .is_own = place.is_own,
							 .is_entry = frame->is_entry,
							 .anchor = frame->anchor};
	}
	stack->depth = (size_t)(end - first);
	memmove(stack->frames, first, stack->depth * sizeof(*first));
	return !left;
}

void python_read(struct python *python, pid_t tid, bool is_stopped, struct python_stack *stack)
{
	struct reading *reading = reading_of(python, tid);
	struct chain *chain = &python->chain;
	bool is_whole = walk(python, reading, chain);

	reading->is_wanted = true;
	if (!is_whole)
		chain->depth = 0;

	/* Before the further walks, so that the frames which they confirm kept their code alive. */
	bool has_new_code = codes_load(&python->codes, &python->interpreter, chain);

	if (!is_stopped &&
	    (!is_whole || has_new_code || chain_fingerprint(chain) != reading->confirmed)) {
		is_whole &= confirm(python, reading, &has_new_code);
		if (has_new_code)
			codes_check(&python->codes, &python->interpreter, chain);
	}
	reading->confirmed = is_whole ? chain_fingerprint(chain) : 0;
	stack->lacks_inner = !name_frames(python, stack) || !is_whole;
	stack->lacks_outer = chain->lacks_outer && stack->depth;
}
