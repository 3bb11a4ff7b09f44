#include "fs/daemon/ingest/meters/meters.h"

#include <sys/param.h>

#include "fs/daemon/ingest/meters/gpu_samplers.h"
#include "fs/daemon/ingest/meters/health.h"
#include "fs/daemon/ingest/meters/runqueue.h"
#include "fs/daemon/ingest/meters/tallies.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/settings.h"
#include "lib/base/memory.h"
#include "lib/counters/processor.h"

#define LOOK_NS (150 * NS_PER_MS)
/* The socket holds a sampler's messages for this long. */
#define GPU_SAMPLES_NS (50 * NS_PER_MS)
#define PATIENCE_NS (5 * NS_PER_S)
#define AWAIT_STEP_NS (5 * NS_PER_MS)

struct process_meters {
	struct runqueue runqueue;
	struct tallies *tallies; /* or NULL */
};

struct meters {
	struct session *session;
	const struct setting_values *values;
	/* The settings that are being followed. */
	bool is_on;
	uint32_t edition;
	struct count_request for_processors, for_gpus;

	int64_t look_ns, count_ns; /* the `ts` at which each is due */
	struct health health;
	struct gpu_samplers samplers;
};

struct meters *meters_new(struct session *session)
{
	struct meters *meters = must_calloc(1, sizeof(*meters));

	meters->session = session;
	meters->values = settings_values(session->settings);
	return meters;
}

void meters_free(struct meters *meters)
{
	gpu_samplers_free(&meters->samplers);
	free(meters);
}

int meters_check(const struct count_request *request, const struct caller *caller,
		 struct failure *why)
{
	const struct count_request for_processors = count_request_for(request, false);
	const struct count_request for_gpus = count_request_for(request, true);

	for (size_t i = 0; i < for_processors.count; i++) {
		const int error = processor_counter_try(for_processors.names[i], caller->uid, why);

		if (error)
			return FAIL(why, -error, "%s: %s", for_processors.names[i], why->text);
	}
	return for_gpus.count ? gpu_samplers_check(&for_gpus, caller, why) : 0;
}

static bool records(const struct meters *meters)
{
	return meters->values->state == SESSION_RECORDING && !meters->values->is_removed;
}

static uint64_t events_of(const struct meters *meters, const struct process *process)
{
	return summary_process(totals_summary(meters->session->totals), &process->info)->events;
}

static void begin(const struct meters *meters, struct process *process)
{
	if (!meters->is_on || process->meters)
		return;
	process->meters = must_calloc(1, sizeof(*process->meters));
	runqueue_begin(&process->meters->runqueue, process, events_of(meters, process));
	if (meters->for_processors.count)
		process->meters->tallies = tallies_open(process, &meters->for_processors);
}

void meters_dismiss(struct recorder *recorder, struct process *process)
{
	if (process->meters && process->meters->tallies) {
		tallies_take(process->meters->tallies, process, recorder);
		tallies_close(process->meters->tallies);
	}
	free(process->meters);
	process->meters = NULL;
}

static void look(struct meters *meters, bool takes_health)
{
	static const struct count_request none;
	struct sighting sightings[LIMIT_DEVICES];
	const size_t count = takes_health ? monitor_look(sightings) : 0;

	health_take(&meters->health, meters->session, sightings, count);
	gpu_samplers_tend(&meters->samplers, meters->session,
			  meters->is_on ? &meters->for_gpus : &none, meters->edition, sightings,
			  count);
	meters->look_ns = ts_now(&meters->session->epoch) +
			  (meters->samplers.count ? GPU_SAMPLES_NS : LOOK_NS);
}

static void follow_settings(struct meters *meters)
{
	struct session *session = meters->session;
	const bool was_on = meters->is_on;

	if (was_on == records(meters) && meters->edition == meters->values->count_commands)
		return;
	meters->is_on = records(meters);
	meters->health.since_ns = was_on ? meters->health.since_ns : monotonic_ns();
	meters->edition = meters->values->count_commands;
	meters->for_processors = count_request_for(&meters->values->counting, false);
	meters->for_gpus = count_request_for(&meters->values->counting, true);
	for (struct process *process = processes_first(session->processes); process;
	     process = process->next) {
		meters_dismiss(session->recorder, process);
		begin(meters, process);
	}
	meters->count_ns = ts_now(&session->epoch) + meters->for_processors.period_ns;
	look(meters, was_on || meters->is_on);
}

void meters_admit(struct meters *meters, struct process *process)
{
	follow_settings(meters);
	begin(meters, process);
	if (process == processes_first(meters->session->processes))
		meters->count_ns = process_now(process) + meters->for_processors.period_ns;
}

void meters_note_drain(struct meters *meters, struct process *process)
{
	struct recorder *recorder = meters->session->recorder;

	if (process->meters && records(meters) && !recorder_progress(recorder)->full_error)
		runqueue_take(&process->meters->runqueue, process, events_of(meters, process),
			      recorder);
}

/* While the store is full they go on counting, and the next sample holds it all. */
static void count(struct meters *meters, int64_t now)
{
	struct session *session = meters->session;
	const int64_t period_ns = meters->for_processors.period_ns;

	for (struct process *process = processes_first(session->processes);
	     process && !recorder_progress(session->recorder)->full_error; process = process->next)
		if (process->meters && process->meters->tallies)
			tallies_take(process->meters->tallies, process, session->recorder);
	/* If the reading itself takes most of a period, others must still get the lock. */
	meters->count_ns = MAX(meters->count_ns + period_ns,
			       2 * ts_now(&session->epoch) - now + period_ns / 2);
}

int64_t meters_keep_time(struct meters *meters)
{
	follow_settings(meters);

	const int64_t now = ts_now(&meters->session->epoch);
	const bool counts = meters->is_on && meters->for_processors.count &&
			    processes_first(meters->session->processes);

	if (counts && now >= meters->count_ns)
		count(meters, now);
	if ((meters->is_on || meters->samplers.count) && now >= meters->look_ns)
		look(meters, meters->is_on);
	/* Devices alone are worth no wake-up of their own. */
	return MIN(counts ? meters->count_ns : INT64_MAX,
		   meters->samplers.count ? meters->look_ns : INT64_MAX);
}

bool meters_have_work(const struct meters *meters)
{
	/* Once its job has ended a session must be free to rest, and only a reader has devices
	 * read. */
	return meters->samplers.count ||
	       (records(meters) && !meters->values->apis_seen && monitor_may_have_devices());
}

void meters_await(struct meters *meters)
{
	const int64_t until_ns = monotonic_ns() + PATIENCE_NS;
	const struct timespec step = timespec_of(AWAIT_STEP_NS);

	follow_settings(meters);
	while (gpu_samplers_are_changing(&meters->samplers) && monotonic_ns() < until_ns) {
		pthread_mutex_unlock(&meters->session->lock);
		nanosleep(&step, NULL);
		pthread_mutex_lock(&meters->session->lock);
		look(meters, meters->is_on);
	}
}

void meters_sync_devices(struct meters *meters)
{
	if (!records(meters))
		return;
	monitor_await();
	pthread_mutex_lock(&meters->session->lock);
	follow_settings(meters);
	look(meters, meters->is_on);
	pthread_mutex_unlock(&meters->session->lock);
}
