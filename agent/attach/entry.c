/* Where an attach enters the agent, and the thread that sees it through until the detach. */
#include <errno.h>
#include <sys/mman.h>

#include "agent/attach/found.h"
#include "agent/attach/hooks.h"
#include "agent/attach/rebind.h"
#include "agent/core/base/names.h"
#include "agent/cuda/cuda.h"
#include "agent/hook/symbols.h"
#include "lib/abi/futex.h"

#define INJECTOR_PATIENCE_NS (30 * NS_PER_S)

static _Atomic uint32_t releases; /* futex: wakes the thread so that it ends */

static void released(void)
{
	rebind_end();
	futex_bump(&releases);
}

static void leave(void)
{
	agent_control->membership = MEMBERSHIP_RELEASED;
	futex_bump(&agent_control->doorbell);
}

/* Returns the stage that it reached, which is earlier if it has been killed or stopped. */
static uint32_t await_injector(const struct attach_mailbox *mailbox, enum injector_stage wanted)
{
	const int64_t began = monotonic_ns();
	int64_t waited;

	/* It cannot wake us, so the naps grow with the wait. */
	while (mailbox->injector_stage < wanted &&
	       (waited = monotonic_ns() - began) < INJECTOR_PATIENCE_NS)
		futex_wait(&releases, releases, NS_PER_MS / 4 + waited / 8);
	return mailbox->injector_stage;
}

static int join(struct attach_mailbox *mailbox)
{
	static const struct agent_runtime runtime = {.released = released};

	mailbox->guest_stage = GUEST_LOADED;
	if (await_injector(mailbox, INJECTOR_ALIVE) != INJECTOR_ALIVE)
		return -ECANCELED;
	if (!hooks_load())
		return -ENOMEM;
	/* The wrappers have then chosen, for good, to pass every call by. */
	if (agent_is_global() && !agent_enabled())
		return -ENOTSUP;
	agent_add_runtime(&runtime);
	return agent_join_attached(mailbox->socket, mailbox->session);
}

static int take_over(struct reach *reach)
{
	if (agent_is_global()) {
		reach->imported = SOURCES_ALL;
	} else if (rebind_begin()) {
		rebind_all(reach);
	} else {
		leave();
		return -ETIMEDOUT;
	}

	const enum cuda_attach cuda = cuda_attach_late();

	reach->loaded |= cuda != CUDA_ABSENT ? SOURCE_OF(API_CUDA) : 0;
	reach->imported |= cuda == CUDA_TRACED ? SOURCE_OF(API_CUDA) : 0;
	return 0;
}

static void report_late_libraries(const struct reach *before, const struct reach *now)
{
	if (now->imported & ~before->imported)
		agent_log(
			"a library loaded after the attach is now traced; calls from its constructors went unseen");
	if (now->missed & ~before->missed)
		agent_log(
			"a library loaded after the attach has its own copy of a runtime, whose calls are not seen");
	if (reach_unseen(now) & ~reach_unseen(before))
		agent_log(
			"a runtime was loaded after the attach, but nothing imports it: calls through dlsym are not seen");
}

static void watch(uint32_t epoch, struct reach reach, struct shown_calls *shown)
{
	for (;;) {
		const uint32_t seen = releases;
		const struct reach before = reach;

		if (epoch != agent_epoch || agent_control->membership == MEMBERSHIP_RELEASED)
			return;
		if (rebind_all(&reach)) {
			report_late_libraries(&before, &reach);
			if (!(agent_page->status.apis_seen & SOURCE_OF(API_CUDA)))
				cuda_attach_late();
		}
		found_review(shown);
		futex_wait(&releases, seen, AGENT_POLL_NS);
	}
}

static void *run_attach(void *argument)
{
	struct attach_mailbox *mailbox = argument;
	struct shown_calls shown = {0};

	pthread_join(mailbox->loader, NULL); /* its code is in the mapping */

	int error = join(mailbox);
	const uint32_t epoch = agent_epoch;

	if (!error)
		error = take_over(&mailbox->reach);
	mailbox->error = -error;
	mailbox->guest_stage = error ? GUEST_NOT_JOINED : GUEST_JOINED;
	if (!error && await_injector(mailbox, INJECTOR_SAMPLED) == INJECTOR_SAMPLED) {
		for (uint32_t i = 0; i < mailbox->call_count && epoch == agent_epoch; i++)
			mailbox->calls[i].is_shown = found_show(&shown, &mailbox->calls[i]);
		mailbox->guest_stage = GUEST_PUBLISHED;
	}

	const uint32_t stage = await_injector(mailbox, INJECTOR_FINISHED);
	const struct reach reach = mailbox->reach;

	if (stage >= INJECTOR_FINISHED)
		munmap((void *)mailbox->mapping, mailbox->mapping_bytes);
	if (!error && stage == INJECTOR_FINISHED)
		watch(epoch, reach, &shown);
	else if (!error && epoch == agent_epoch)
		leave(); /* nobody was told that it is attached */
	return NULL;
}

AGENT_EXPORT attach_entry ATTACH_ENTRY;

int ATTACH_ENTRY(struct attach_mailbox *mailbox)
{
	pthread_t thread;
	const int error = agent_spawn(&thread, "gputrace-attach", run_attach, mailbox);

	if (!error)
		pthread_detach(thread);
	return error;
}
