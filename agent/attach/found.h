/* Showing in `waits` the calls that threads had entered before the hooks were in place. */
#pragma once

#include "lib/abi/attach_mailbox.h"
#include "lib/abi/page.h"

struct shown_calls {
	struct shown_call {
		struct shared_thread *thread;
		struct found_call call;
	} list[ATTACH_CALLS_MAX];
	size_t count;
};

/* False if it is over, or is no runtime's. */
bool found_show(struct shown_calls *shown, const struct found_call *call,
		const struct wait_target *collective);

/* For a process whose NCCL began without the agent: a wait for the device may be one for NCCL. */
void found_note_nccl(enum nccl_use use);

/* Takes back those that have returned. A thread's next hook does so too. */
void found_review(struct shown_calls *shown);
