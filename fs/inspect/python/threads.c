#include "fs/inspect/python/threads.h"

#include <sys/param.h>

#include "lib/base/memory.h"

#define INTERPRETERS_MAX 256
#define STATES_MAX 4096
#define ATTEMPTS 3

/* Of `tid` in glibc's struct pthread, at which a pthread_t points. */
#ifdef __x86_64__
#define PTHREAD_TID 0x2d0
#else
#define PTHREAD_TID 0xd0
#endif

static bool is_listed(const struct thread_states *states, uint64_t address)
{
	for (size_t i = 0; i < states->count; i++)
		if (states->list[i].address == address)
			return true;
	return false;
}

static bool add_states(struct thread_states *states, const struct layout *layout, uint64_t address)
{
	const size_t size =
		8 + MAX(layout->thread.next, MAX(layout->thread.pthread, layout->thread.tid));
	uint8_t bytes[OBJECT_BYTES_MAX];

	for (; address; address = word_at(bytes, layout->thread.next)) {
		if (states->count == STATES_MAX || is_listed(states, address) ||
		    !trail_read(&states->trail, address, bytes, size))
			return false;

		struct thread_state *state = ARRAY_PUSH(states->list, states->count);
		const uint64_t pthread = word_at(bytes, layout->thread.pthread);

		state->address = address;
		state->noted_tid = layout->thread.tid ? int_at(bytes, layout->thread.tid) : 0;
		if (pthread && !trail_read(&states->trail, pthread + PTHREAD_TID,
					   &state->pthread_tid, sizeof(state->pthread_tid)))
			state->pthread_tid = 0;
	}
	return true;
}

static bool add_all_states(struct thread_states *states, const struct interpreter *interpreter)
{
	const struct layout *layout = &interpreter->layout;
	uint64_t link = interpreter->runtime + layout->runtime.interpreters, address, first;

	free(states->list);
	states->list = NULL;
	states->count = 0;
	trail_begin(&states->trail, interpreter->pid);
	for (int i = 0; i < INTERPRETERS_MAX; i++) {
		if (!trail_read(&states->trail, link, &address, sizeof(address)))
			return false;
		if (!address)
			break;
		if (!trail_read(&states->trail, address + layout->interpreter.threads, &first,
				sizeof(first)) ||
		    !add_states(states, layout, first))
			return false;
		link = address + layout->interpreter.next;
	}
	return true;
}

void thread_states_find(struct thread_states *states, const struct interpreter *interpreter)
{
	/* A thread that ends while we stand on its state breaks the walk. */
	for (int attempt = 0; attempt < ATTEMPTS && !add_all_states(states, interpreter); attempt++)
		;
}

void thread_states_free(struct thread_states *states)
{
	free(states->list);
	trail_free(&states->trail);
}

bool thread_state_is_of(const struct thread_state *state, pid_t tid, bool is_main_thread)
{
	/* After a fork, the one thread may still have its parent's id noted. */
	return state->noted_tid == tid ||
	       (state->pthread_tid == tid && (!state->noted_tid || is_main_thread));
}
