#include "fs/daemon/ingest/meters/gpu_samplers.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "fs/daemon/ingest/meters/device_use.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/helper.h"
#include "lib/base/memory.h"

#define CHECK_PATIENCE_NS (60 * NS_PER_S)
#define ENDING_PATIENCE_NS (10 * NS_PER_S)
#define MOST_MESSAGES_AT_ONCE 256

struct gpu_sampler {
	struct helper helper; /* its socket is -1 once it has ended */
	struct gpu_order order;
	uint32_t edition;
	int32_t number;		  /* the device's */
	struct process_info user; /* whose events the samples are: the lowest rank's */
	struct device_use use;
	bool is_shared; /* with other processes, so that no sample is one kernel's alone */
	bool is_ready, has_failed;
	int64_t dismissed_ns; /* CLOCK_MONOTONIC, or 0 */
};

static int give_order(struct helper *helper, const struct gpu_order *order,
		      const struct caller *user, struct failure *why)
{
	const int error = helper_start(helper, DEVICES_PATH, COUNT_MODE, user, why);

	if (!error)
		send(helper->socket, order, sizeof(*order), MSG_NOSIGNAL);
	return error;
}

/* 1 with a message, 0 if there is none yet, or -1 at the end. */
static int receive(int socket, struct gpu_samples *message)
{
	const ssize_t size = recv(socket, message, sizeof(*message), MSG_DONTWAIT);
	const size_t head = offsetof(struct gpu_samples, samples);

	if (size < 0 && errno == EAGAIN)
		return 0;
	if (size < (ssize_t)head)
		return -1;
	if (message->kind == GPU_SAMPLES)
		message->count = (uint32_t)(((size_t)size - head) / sizeof(*message->samples));
	else
		message->text[clamp(size - (ssize_t)head, 0, sizeof(message->text) - 1)] = '\0';
	return 1;
}

int gpu_samplers_check(const struct count_request *request, const struct caller *caller,
		       struct failure *why)
{
	const int64_t until_ns = monotonic_ns() + CHECK_PATIENCE_NS;
	SCOPED struct gpu_samples *answer = must_calloc(1, sizeof(*answer));
	struct helper helper;
	int result = give_order(&helper, &(struct gpu_order){0, *request}, caller, why);

	if (result)
		return result;
	while (!(result = receive(helper.socket, answer)) && monotonic_ns() < until_ns &&
	       !caller_has_left(caller, 0))
		poll(&(struct pollfd){.fd = helper.socket, .events = POLLIN}, 1,
		     CALLER_POLL_NS / NS_PER_MS);
	helper_abandon(&helper);
	if (result <= 0)
		return FAIL(why, EINVAL, "%s",
			    result ? "gputrace-devices has ended without an answer"
				   : "the GPU's driver does not answer");
	return answer->kind == GPU_READY ? 0 : FAIL(why, EINVAL, "%s", answer->text);
}

static void report_failure(struct gpu_sampler *sampler, struct session *session, const char *reason)
{
	SCOPED char *text = must_format("The counters of device %d of %s are not sampled: %s.",
					sampler->number, this_daemon.host, reason);

	sampler->has_failed = true;
	log_line(session->log, "%s", text);
	alerts_raise(session->alerts, &(struct alert){.kind = ALERT_BLIND,
						      .key = alert_key("%s", text),
						      .job = sampler->user.job,
						      .ranks = &sampler->user.rank,
						      .rank_count = 1,
						      .text = text});
}

static void record(const struct gpu_sampler *sampler, struct session *session,
		   const struct gpu_sample *sample)
{
	struct name_pool *names = &totals_summary(session->totals)->names;
	const int64_t now_ns = monotonic_ns() + NS_PER_S;
	const int64_t end_ns = clamp(sample->end_ns, 1, now_ns);

	for (size_t i = 0; i < sampler->order.request.count; i++)
		recorder_add_own(
			session->recorder,
			&(struct event){
				.type = EVENT_COUNTER,
				.api = sampler->use.api,
				.ts = end_ns - session->epoch.monotonic_ns,
				.name = name_pool_text(names, sampler->order.request.names[i]),
				.process = &sampler->user,
				.field = {[COUNTER_VALUE].real = sample->values[i],
					  [COUNTER_DEVICE].integer = 1 + sampler->number,
					  [COUNTER_PERIOD].integer =
						  end_ns - clamp(sample->start_ns, 0, end_ns - 1),
					  [COUNTER_KERNELS_ON].integer =
						  sampler->is_shared ? 0 : 1 + sampler->use.number},
			});
}

static void hear(struct gpu_sampler *sampler, struct session *session)
{
	SCOPED struct gpu_samples *message = must_realloc(NULL, 1, sizeof(*message));
	const bool has_room = !recorder_progress(session->recorder)->is_final;
	int result = 0;

	for (int i = 0;
	     i < MOST_MESSAGES_AT_ONCE && (result = receive(sampler->helper.socket, message)) > 0;
	     i++) {
		sampler->is_ready |= message->kind == GPU_READY;
		if (message->kind == GPU_FAILED)
			report_failure(sampler, session, message->text);
		if (message->kind == GPU_NOTE)
			log_line(session->log, "device %d: %s", sampler->number, message->text);
		for (size_t j = 0; has_room && message->kind == GPU_SAMPLES && j < message->count;
		     j++)
			record(sampler, session, &message->samples[j]);
	}

	const bool is_stuck = sampler->dismissed_ns &&
			      monotonic_ns() - sampler->dismissed_ns > ENDING_PATIENCE_NS;

	if (result >= 0 && !is_stuck)
		return;
	if (!sampler->has_failed && (is_stuck || !sampler->dismissed_ns))
		report_failure(sampler, session,
			       is_stuck ? "the GPU's driver does not answer"
					: "gputrace-devices has ended");
	helper_abandon(&sampler->helper);
	if (has_room)
		recorder_flush(session->recorder);
}

/* Returns that process, or NULL if none uses the device. */
static const struct process *find_user(struct gpu_sampler *sampler, const struct session *session)
{
	const struct process *found = NULL;
	struct device_use use;

	for (const struct process *process = processes_first(session->processes); process;
	     process = process->next) {
		if (!process_uses_device(process, sampler->order.address, &use))
			continue;
		sampler->is_shared = found != NULL;
		if (found && found->info.rank <= process->info.rank)
			continue;
		found = process;
		sampler->user = process->info;
		sampler->use = use;
	}
	return found;
}

static void start_if_used(struct gpu_samplers *samplers, struct session *session,
			  struct gpu_sampler sampler)
{
	const struct process *user = find_user(&sampler, session);
	struct failure why;

	/* An earlier one that has yet to end still holds the device's counters. */
	for (size_t i = 0; i < samplers->count; i++)
		if (samplers->items[i].order.address == sampler.order.address)
			return;
	if (!user)
		return;
	if (give_order(&sampler.helper, &sampler.order, &user->caller, &why))
		report_failure(&sampler, session, why.text);
	*ARRAY_PUSH(samplers->items, samplers->count) = sampler;
}

void gpu_samplers_tend(struct gpu_samplers *samplers, struct session *session,
		       const struct count_request *request, uint32_t edition,
		       const struct sighting *sightings, size_t sighting_count)
{
	for (size_t i = samplers->count; i--;) {
		struct gpu_sampler *sampler = &samplers->items[i];

		if (!sampler->dismissed_ns && (!request->count || sampler->edition != edition ||
					       !find_user(sampler, session))) {
			sampler->dismissed_ns = monotonic_ns();
			shutdown(sampler->helper.socket, SHUT_WR);
		}
		if (sampler->helper.socket >= 0)
			hear(sampler, session);
		/* One that has failed stays for as long as it is wanted, so that it is not tried
		 * again. */
		if (sampler->helper.socket < 0 && sampler->dismissed_ns)
			*sampler = samplers->items[--samplers->count];
	}
	for (size_t i = 0; request->count && i < sighting_count; i++)
		if (sightings[i].news.has_counters && sightings[i].news.address)
			start_if_used(samplers, session,
				      (struct gpu_sampler){{.socket = -1},
							   {sightings[i].news.address, *request},
							   edition,
							   .number = sightings[i].news.number});
}

bool gpu_samplers_are_changing(const struct gpu_samplers *samplers)
{
	for (size_t i = 0; i < samplers->count; i++)
		if (samplers->items[i].dismissed_ns ||
		    (!samplers->items[i].is_ready && !samplers->items[i].has_failed))
			return true;
	return false;
}

void gpu_samplers_free(struct gpu_samplers *samplers)
{
	for (size_t i = 0; i < samplers->count; i++)
		if (samplers->items[i].helper.socket >= 0)
			helper_abandon(&samplers->items[i].helper);
	free(samplers->items);
}
