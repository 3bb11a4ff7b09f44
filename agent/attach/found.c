#include "agent/attach/found.h"

#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "agent/core/base/identity.h"
#include "agent/core/base/names.h"
#include "agent/core/runtime.h"
#include "agent/core/wait.h"
#include "agent/hook/hook.h"

#define FIRST_WAIT 1 /* a slot's `sequence` after one */

static bool thread_is_gone(uint32_t tid)
{
	return syscall(SYS_tgkill, getpid(), tid, 0) && errno == ESRCH;
}

/* Through the kernel, since the stack may be gone. Where that is forbidden, the call stands. */
static bool has_returned(const struct found_call *call)
{
	uint64_t word = call->witness;
	const struct iovec to = {&word, sizeof(word)};
	const struct iovec from = {(void *)call->witness_address, sizeof(word)};

	process_vm_readv(getpid(), &to, 1, &from, 1, 0);
	return word != call->witness || thread_is_gone(call->tid);
}

bool found_show(struct shown_calls *shown, const struct found_call *call,
		const struct wait_target *collective)
{
	const struct hook *hook = hook_named(call->name);
	const enum api api = hook ? hook->table->api : call->api;

	if (api == API_NONE || has_returned(call))
		return false;

	const bool is_known = collective->name && !strcmp(call->name, FOUND_COLLECTIVE);
	const uint32_t name = is_known ? collective->name : agent_name(call->name);
	struct shared_thread *thread = agent_slot_for(call->tid);

	if (!thread || thread->wait.sequence)
		return false; /* it has been through a hook, and speaks for itself */
	thread->wait.targets[0] = *collective;
	agent_wait_begin(&(struct agent_thread){.shared = thread}, api, name, 0,
			 is_known ? 0 : WAIT_FOUND, is_known);
	shown->list[shown->count++] = (struct shown_call){thread, *call};
	agent_saw_api(api);
	return true;
}

/* PyTorch loads NCCL even for one GPU, so to be loaded is not enough in a job of one rank. */
void found_note_nccl(enum nccl_use use)
{
	agent_set_status(STATUS_DEVICE_COMMS_UNSEEN,
			 use == NCCL_IN_USE ||
				 (use == NCCL_LOADED && agent_page->status.world_size > 1));
}

void found_review(struct shown_calls *shown)
{
	for (size_t i = shown->count; i-- > 0;) {
		struct shown_call *entry = &shown->list[i];
		const bool is_over = has_returned(&entry->call);
		const bool is_ours = entry->thread->wait.sequence == FIRST_WAIT;

		if (is_ours && is_over)
			agent_wait_end(&(struct agent_thread){.shared = entry->thread});
		if (!is_ours || is_over)
			*entry = shown->list[--shown->count];
	}
}
