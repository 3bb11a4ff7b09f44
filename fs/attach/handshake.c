#include "fs/attach/handshake.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "fs/attach/news.h"
#include "fs/attach/refusals.h"
#include "fs/attach/stacks.h"
#include "fs/inspect/tracee.h"
#include "lib/abi/clock.h"
#include "lib/abi/event.h"
#include "lib/base/io.h"

#define PATIENCE_NS (15 * NS_PER_S)
#define RETRY_US 300

struct talk {
	struct target *target;
	uint64_t address;
	struct attach_mailbox copy;
};

#define SEND(talk, member, size)                                         \
	write_all_at((talk)->target->memory, &(talk)->copy.member, size, \
		     (talk)->address + offsetof(struct attach_mailbox, member))

static void announce(struct talk *talk, enum injector_stage stage)
{
	talk->copy.injector_stage = stage;
	SEND(talk, injector_stage, sizeof(uint32_t));
}

/* Waits for the guest to leave a stage, and then copies its part. */
static int await_guest(struct talk *talk, enum guest_stage stage, struct failure *why)
{
	const int64_t deadline = monotonic_ns() + PATIENCE_NS;
	const int memory = talk->target->memory;
	uint32_t now = stage;
	int error;

	while (!(error = memory_read(memory, talk->address, &now, sizeof(now))) && now == stage) {
		if (monotonic_ns() > deadline || !news_is_awaited())
			return FAIL(
				why, ETIMEDOUT,
				"the agent did not answer in %s, which runs on untraced: it may be suspended, or stuck in dlopen or a library's constructor",
				talk->target->label);
		usleep(RETRY_US);
	}
	if (!error)
		error = memory_read(memory, talk->address, &talk->copy,
				    offsetof(struct attach_mailbox, injector_stage));
	return error ? explain_lost_target(talk->target, -ESRCH, why) : 0;
}

static int explain_no_agent(const struct talk *talk, struct failure *why)
{
	const char *text = talk->copy.loader_error;
	const int length = (int)strnlen(text, sizeof(talk->copy.loader_error));
	const char *fix = "it must be able to read the agent and liburcu-bp, built for its glibc";

	if (memmem(text, (size_t)length, "static TLS", 10))
		fix = "start it with GLIBC_TUNABLES=glibc.rtld.optional_static_tls=4096";
	else if (target_has_agent(talk->target))
		fix = "it holds another version's agent, so attach with that version";
	return FAIL(why, ELIBACC, "%s could not load the agent, and runs on (%.*s); %s",
		    talk->target->label, length, text, fix);
}

static int explain_guest(const struct talk *talk, struct failure *why)
{
	const char *label = talk->target->label;
	const int error = talk->copy.error > 0 && talk->copy.error < 200 ? talk->copy.error : EIO;

	if (talk->copy.guest_stage == GUEST_NOT_LOADED)
		return explain_no_agent(talk, why);
	if (talk->copy.guest_stage == GUEST_NO_THREAD)
		return FAIL(
			why, error,
			"%s could not start a thread for the agent: %s; raise its limits on processes and memory, with prlimit",
			label, strerror(error));
	if (error == EALREADY)
		return FAIL(why, error, "%s is already traced by gputrace", label);
	if (error == ENOTSUP)
		return FAIL(
			why, error,
			"%s was launched with GPUTRACE_DISABLE, which holds for good; start it without",
			label);
	return FAIL(
		why, error,
		"the agent in %s could not join the session: %s; check that its user can reach the daemon's socket",
		label, strerror(error));
}

static void explain_unseen(const char *label, enum api api, struct failure *why)
{
	if (api == API_CUDA)
		failure_set(
			why,
			"%s uses CUDA, but CUPTI did not start in it: it is missing, too new for the driver, or held by another profiler; see `gputrace doctor`",
			label);
	else
		failure_set(
			why,
			"%s reaches %s through dlsym or a static link, if at all, and an attach sees only imports; start it with `gputrace launch`",
			label, api_names[api]);
}

/* Refuses a process whose every call would go unseen, and warns of one where some would. */
static int judge_reach(const struct talk *talk, struct failure *why)
{
	const struct reach *reach = &talk->copy.reach;
	const char *label = talk->target->label;
	const bool sees_some = reach->imported;

	for (enum api api = API_MPI; api < API_COUNT; api++) {
		if (reach_unseen(reach) & SOURCE_OF(api)) {
			explain_unseen(label, api, why);
			if (!sees_some)
				return -ENOTSUP;
			news_note(ATTACH_WARNING "%s", why->text);
		}
	}
	if (!sees_some)
		news_note(
			ATTACH_WARNING
			"%s uses nothing that gputrace traces, so nothing is recorded unless it loads MPI or a GPU runtime later",
			label);
	return 0;
}

static void note_shown_calls(const struct talk *talk)
{
	for (size_t i = 0; i < talk->copy.call_count; i++) {
		const struct found_call *call = &talk->copy.calls[i];
		const size_t answer_at =
			(size_t)((const char *)&call->is_shown - (const char *)&talk->copy);
		char is_shown = 0;

		memory_read(talk->target->memory, talk->address + answer_at, &is_shown, 1);
		if (is_shown)
			news_note(
				"thread %u of %s was already in %s: since when, and what it waits for, are not known",
				call->tid, talk->target->label, call->name);
	}
}

static int send_calls(struct talk *talk, struct failure *why)
{
	if (talk->copy.reach.imported & ~SOURCE_OF(API_USER)) {
		const int error = target_study(talk->target, why);

		if (error)
			return error;
		talk->copy.call_count = find_calls(talk->target, &talk->copy);
	}
	SEND(talk, calls, talk->copy.call_count * sizeof(*talk->copy.calls));
	SEND(talk, nccl, sizeof(talk->copy.nccl));
	SEND(talk, call_count, sizeof(talk->copy.call_count));
	announce(talk, INJECTOR_SAMPLED);
	return await_guest(talk, GUEST_JOINED, why);
}

int handshake(struct target *target, uint64_t mailbox, struct failure *why)
{
	struct talk talk = {.target = target, .address = mailbox};
	int error = await_guest(&talk, GUEST_LOADING, why);

	if (!error && talk.copy.guest_stage == GUEST_LOADED) {
		announce(&talk, INJECTOR_ALIVE);
		error = await_guest(&talk, GUEST_LOADED, why);
	}
	if (!error && talk.copy.guest_stage != GUEST_JOINED)
		error = explain_guest(&talk, why);
	if (!error)
		error = judge_reach(&talk, why);
	if (!error)
		error = send_calls(&talk, why);
	if (!error)
		note_shown_calls(&talk);
	announce(&talk, error ? INJECTOR_GAVE_UP : INJECTOR_FINISHED);
	return error;
}
