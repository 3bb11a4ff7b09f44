#include "fs/daemon/ingest/meters/health.h"

#include <inttypes.h>
#include <string.h>

#include "fs/daemon/ingest/meters/device_use.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/ingest/totals.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/daemon.h"
#include "lib/abi/pci.h"
#include "lib/base/memory.h"
#include "lib/base/readings.h"
#include "lib/text/units.h"

struct users {
	int32_t *ranks; /* sorted, each once */
	size_t count;
	uint64_t job;
};

static struct users users_of(const struct session *session, uint64_t address)
{
	struct users users = {0};
	struct device_use use;

	for (const struct process *process = processes_first(session->processes);
	     process && address; process = process->next)
		if (process_uses_device(process, address, &use)) {
			*ARRAY_PUSH(users.ranks, users.count) = process->info.rank;
			users.job = process->info.job;
		}
	users.count = sort_unique(users.ranks, users.count);
	return users;
}

static void record(struct session *session, const struct device_news *news,
		   const struct users *users)
{
	totals_wake(session->totals);

	struct summary *summary = totals_summary(session->totals);
	struct name_pool *names = &summary->names;
	SCOPED char *name = !*news->trouble ? must_strdup(news->name)
					    : must_format("%s%s(%s)", news->name,
							  *news->name ? " " : "", news->trouble);
	struct event event = {.type = EVENT_DEVICE,
			      .ts = ts_now(&session->epoch),
			      .name = name_pool_text(names, name),
			      .process = recorder_self(session->recorder)};
	SCOPED_BUFFER ranks = {0};

	if (users->count)
		format_rank_list(&ranks, users->ranks, users->count, SIZE_MAX);
	for (enum device_field field = 0; field < DEVICE_FIELDS; field++)
		event.field[field].integer = news->figures[field];
	event.field[DEVICE_HOST].text = event.process->host;
	event.field[DEVICE_NUMBER].integer = news->device_count ? news->number : NO_DEVICE;
	event.field[DEVICE_BUS].text =
		name_pool_text(names, news->address ? pci_text(news->address).text : "");
	event.field[DEVICE_UUID].text = name_pool_text(names, news->uuid);
	event.field[DEVICE_RANKS].text = name_pool_text(names, buffer_text(&ranks));
	event.field[DEVICE_THROTTLE].text = name_pool_text(names, news->throttle);
	/* Once the job has ended, readings must not push its events out under `keep`. */
	if (news->device_count && processes_first(session->processes) &&
	    !recorder_progress(session->recorder)->full_error)
		recorder_add_own(session->recorder, &event);
	else
		counters_describe_device(&summary->counters, &event, summary->row_limit);
}

/* The sentence goes on from the device's name. */
static void raise_alert(struct session *session, const struct device_news *news,
			const struct users *users, const char *cause, const char *sentence)
{
	SCOPED char *text =
		must_format("Device %d of %s%s%s%s %s.", news->number, this_daemon.host,
			    *news->name ? " (" : "", news->name, *news->name ? ")" : "", sentence);

	alerts_raise(session->alerts, &(struct alert){.kind = ALERT_DEVICE,
						      .key = alert_key("%s %d %s", this_daemon.host,
								       news->number, cause),
						      .job = users->job,
						      .ranks = users->ranks,
						      .rank_count = users->count,
						      .text = text});
}

static void raise_throttling(struct session *session, const struct device_news *news,
			     const struct users *users)
{
	static const struct {
		enum device_field field;
		const char *unit;
		int64_t divisor;
	} shown[] = {{DEVICE_CLOCK_MHZ, "MHz", 1},
		     {DEVICE_TEMP_C, "C", 1},
		     {DEVICE_POWER_MW, "W", 1000}};
	SCOPED char *first = must_format("%.*s", (int)strcspn(news->throttle, ","), news->throttle);
	SCOPED_BUFFER sentence = {0};
	const char *joint = ", at";

	buffer_printf(&sentence, "throttles (%s)", news->throttle);
	for (size_t i = 0; i < COUNT_OF(shown); i++)
		if (news->figures[shown[i].field] > 0) {
			buffer_printf(&sentence, "%s %" PRId64 " %s", joint,
				      (news->figures[shown[i].field] - 1) / shown[i].divisor,
				      shown[i].unit);
			joint = ",";
		}
	raise_alert(session, news, users, first, buffer_text(&sentence));
}

static void judge(struct session *session, const struct sighting *sighting,
		  const struct users *users, int64_t since_ns)
{
	const struct device_news *news = &sighting->news;

	if (*news->throttle && strcmp(news->throttle, NOT_THROTTLED) != 0)
		raise_throttling(session, news, users);
	if (news->memory_errors) {
		SCOPED char *sentence = must_format(
			"has had %" PRIu64 " uncorrected ECC error%s since its driver was loaded",
			news->memory_errors, news->memory_errors == 1 ? "" : "s");

		raise_alert(session, news, users, "ECC", sentence);
	}
	if (news->xid_ns > since_ns) {
		SCOPED char *sentence = must_format("reports the error XID %" PRIu64, news->xid);

		raise_alert(session, news, users, sentence, sentence);
	}
	if (news->is_lost)
		raise_alert(session, news, users, "lost", "has fallen off the bus");
	if (sighting->is_silent)
		raise_alert(session, news, users, "silent",
			    "has stopped answering its driver's library");
}

void health_take(struct health *health, struct session *session, const struct sighting *sightings,
		 size_t count)
{
	struct users users[LIMIT_DEVICES] = {0};
	bool is_new[LIMIT_DEVICES];

	for (size_t i = 0; i < count; i++) {
		uint64_t *serial = &health->serials[sightings[i].news.number];

		is_new[i] = *serial != sightings[i].serial;
		*serial = sightings[i].serial;
		if (is_new[i])
			users[i] = users_of(session, sightings[i].news.address);
		health->has_matched |= users[i].count != 0;
	}
	for (size_t i = 0; i < count; i++) {
		if (is_new[i])
			record(session, &sightings[i].news, &users[i]);
		/* On a shared node, another job's device is no news for this one. */
		if (is_new[i] && (users[i].count || !health->has_matched))
			judge(session, &sightings[i], &users[i], health->since_ns);
		free(users[i].ranks);
	}
}
