/* Where an attach enters the agent, and the thread that sees it through until the detach. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "agent/attach/found.h"
#include "agent/attach/reach.h"
#include "agent/core/runtime.h"
#include "agent/cuda/cuda.h"
#include "agent/hook/binding.h"
#include "agent/hook/loading.h"
#include "agent/torch/gloo/late.h"
#include "lib/abi/futex.h"

#define INJECTOR_PATIENCE_NS (30 * NS_PER_S)

static _Atomic uint32_t releases; /* futex: wakes the thread so that it ends */

static void released(void)
{
	if (!loading_was_preloaded() && !cuda_serves_guest())
		binding_stop();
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
	/* An OpenCL loader has then been told, for good, to pass the agent by. */
	if (loading_was_preloaded() && !agent_enabled())
		return -ENOTSUP;
	agent_add_runtime(&runtime);
	return agent_join_attached(mailbox->socket, mailbox->session);
}

static int take_over(struct attach_mailbox *mailbox)
{
	struct reach *reach = &mailbox->reach;

	if (!loading_was_preloaded()) {
		loading_watch();
		/* A release changes this before it stops the binding, so none can be missed. */
		if (agent_control->membership != MEMBERSHIP_JOINED) {
			binding_stop();
			leave();
			return -ETIMEDOUT;
		}
	}
	reach_survey(mailbox);
	if (loading_was_preloaded())
		reach->imported = SOURCES_ALL;

	const enum cuda_attach cuda = cuda_attach_late();

	reach->loaded |= cuda != CUDA_ABSENT ? SOURCE_OF(API_CUDA) : 0;
	reach->imported |= cuda == CUDA_TRACED ? SOURCE_OF(API_CUDA) : 0;
	return 0;
}

static void watch(uint32_t epoch, struct shown_calls *shown)
{
	unsigned long long loads = 0;

	for (;;) {
		const uint32_t seen = releases;
		const unsigned long long loads_before = loads;

		if (epoch != agent_epoch || agent_control->membership == MEMBERSHIP_RELEASED)
			return;
		if (!loads_before)
			binding_repair();
		loads = binding_load_count();
		if (loads != loads_before && !(agent_page->status.apis_seen & SOURCE_OF(API_CUDA)))
			cuda_attach_late();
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
		error = take_over(mailbox);
	mailbox->error = -error;
	mailbox->guest_stage = error ? GUEST_NOT_JOINED : GUEST_JOINED;
	if (!error && await_injector(mailbox, INJECTOR_SAMPLED) == INJECTOR_SAMPLED) {
		const struct wait_target collective = torch_attach_late();

		if (!loading_was_preloaded())
			found_note_nccl(mailbox->nccl);
		for (uint32_t i = 0; i < mailbox->call_count && epoch == agent_epoch; i++)
			mailbox->calls[i].is_shown =
				found_show(&shown, &mailbox->calls[i], &collective);
		mailbox->guest_stage = GUEST_PUBLISHED;
	}

	const uint32_t stage = await_injector(mailbox, INJECTOR_FINISHED);

	free((void *)mailbox->hooked);
	if (stage >= INJECTOR_FINISHED)
		munmap((void *)mailbox->mapping, mailbox->mapping_bytes);
	if (!error && stage == INJECTOR_FINISHED)
		watch(epoch, &shown);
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
