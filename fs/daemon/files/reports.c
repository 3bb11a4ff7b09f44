#include "fs/daemon/files/reports.h"

#include <errno.h>

#include "fs/daemon/cluster/excerpt/excerpt.h"
#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/control/steps.h"
#include "fs/daemon/control/tasks.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/session/quota.h"
#include "fs/daemon/session/settings.h"
#include "lib/abi/hash.h"
#include "lib/base/memory.h"
#include "lib/reports/gist.h"
#include "lib/reports/locate.h"
#include "lib/reports/window_events.h"
#include "lib/reports/window_totals.h"

#define REPORT_LIMIT_NS (60 * NS_PER_S)
#define REPORTS_KEPT 16
#define KEPT_BYTES_MAX MIB
#define RESTING_BYTES_MAX (4 * KIB)
#define CHARGED_BYTES_MIN (256 * KIB)
#define SHARER_POLL_NS (10 * NS_PER_MS)
/* A job that records gets less of the processor taken from it, and its watchers wait less. */
#define GIST_LIMIT_NS (3 * NS_PER_S)
#define LIVE_GIST_LIMIT_NS (500 * NS_PER_MS)
#define LIVE_GIST_LIFE_NS (2 * NS_PER_S)
/* A gist does not wait for the steps of more events than this to be counted again. */
#define GIST_RECOUNT_EVENTS 1000000
/* Of more nodes, even a block from each is too much to fetch for a gist. */
#define GIST_MOST_NODES 64

/* All that a text depends on. */
struct report_key {
	struct report report;
	uint64_t first_sequence, end_sequence;
	uint64_t events; /* of all nodes */
	uint64_t texts;	 /* a hash of the argument, and of the name that ends a step */
};

struct kept_report {
	struct report_key key; /* zeroed while the place is free */
	bool is_being_made;
	struct buffer text;
};

struct reports {
	pthread_mutex_t lock; /* guards the rest; no other lock is taken under it */
	struct kept_report kept[REPORTS_KEPT];
	size_t next_replaced;
	struct buffer gist; /* the latest, which is empty if it failed */
	struct report_key gist_key;
	int64_t gist_made_ns; /* CLOCK_MONOTONIC */
};

static const struct report gist_report = {"a gist", report_gist, .window = {INT64_MIN, INT64_MAX},
					  .most_events = gist_most_events};

struct reports *reports_new(void)
{
	struct reports *reports = must_calloc(1, sizeof(*reports));

	pthread_mutex_init(&reports->lock, NULL);
	return reports;
}

void reports_free(struct reports *reports)
{
	for (size_t i = 0; i < REPORTS_KEPT; i++)
		buffer_free(&reports->kept[i].text);
	buffer_free(&reports->gist);
	pthread_mutex_destroy(&reports->lock);
	free(reports);
}

void reports_rest(struct reports *reports)
{
	pthread_mutex_lock(&reports->lock);
	for (struct kept_report *kept = reports->kept; kept < reports->kept + REPORTS_KEPT;
	     kept++) {
		if (kept->text.size > RESTING_BYTES_MAX) {
			buffer_free(&kept->text);
			kept->key = (struct report_key){0};
		}
	}
	pthread_mutex_unlock(&reports->lock);
}

static struct report_key key_now(const struct session *session, const struct report *report,
				 const struct summary *totals)
{
	const struct store_totals store = store_totals(session->store);
	const char *argument = report->argument ?: "", *step = totals->pace.pattern ?: "";

	return (struct report_key){
		*report, store.first_sequence, store.end.sequence, totals->events,
		hash_bytes(argument, strlen(argument),
			   hash_bytes(step, strlen(step), totals->pace.is_told))};
}

static bool keys_are_equal(const struct report_key *a, const struct report_key *b)
{
	return a->report.make == b->report.make && a->report.of_totals == b->report.of_totals &&
	       a->first_sequence == b->first_sequence && a->end_sequence == b->end_sequence &&
	       a->events == b->events && a->texts == b->texts &&
	       windows_are_equal(&a->report.window, &b->report.window) &&
	       window_names_are_equal(&a->report.window_name, &b->report.window_name);
}

static struct kept_report *find(struct reports *reports, const struct report_key *key)
{
	for (struct kept_report *kept = reports->kept; kept < reports->kept + REPORTS_KEPT; kept++)
		if (keys_are_equal(&kept->key, key))
			return kept;
	return NULL;
}

/* Returns the place for a text that the caller is about to make; NULL if the oldest is not free. */
static struct kept_report *claim(struct reports *reports, const struct report_key *key)
{
	struct kept_report *kept = &reports->kept[reports->next_replaced++ % REPORTS_KEPT];

	if (kept->is_being_made)
		return NULL;
	buffer_free(&kept->text);
	*kept = (struct kept_report){*key, .is_being_made = true};
	return kept;
}

static void settle(struct reports *reports, struct kept_report *kept, const struct buffer *text)
{
	pthread_mutex_lock(&reports->lock);
	kept->is_being_made = false;
	if (text && text->size <= KEPT_BYTES_MAX)
		buffer_append(&kept->text, text->data, text->size);
	else
		kept->key = (struct report_key){0};
	pthread_mutex_unlock(&reports->lock);
}

struct making {
	struct session *session;
	const struct report *report;
	struct summary *totals;
	struct window window;
	struct buffer *out;
	int fd; /* of events.zst, which is made if there is no `out` */
	bool is_partial;
	uint64_t charge; /* for the totals, which it holds while it waits for its turn */
};

static void free_totals(const struct making *making)
{
	quota_return(access_get(making->session->access).owner, QUOTA_COPY_BYTES, making->charge);
	summary_free(making->totals);
}

/* Gets the totals, and times that hold the window. The caller frees the totals. */
static int prepare(struct making *making, const struct caller *caller, struct failure *why)
{
	struct session *session = making->session;
	const struct report *report = making->report;
	const unsigned parts = TASK_PARTS | report->parts;
	int error = 0;

	making->totals = nodes_summary(session->nodes, parts);
	making->window = report->window;
	if (steps_are_stale(session, &making->totals->pace) &&
	    (report != &gist_report || making->totals->events < GIST_RECOUNT_EVENTS)) {
		nodes_fetch_events(session->nodes, caller);
		error = steps_recount(session, caller, why);
		summary_free(making->totals);
		making->totals = nodes_summary(session->nodes, parts);
	}

	const uint64_t bytes = summary_bytes(making->totals);

	if (!error && bytes >= CHARGED_BYTES_MIN &&
	    !(error = quota_take(access_get(session->access).owner, QUOTA_COPY_BYTES, bytes, why)))
		making->charge = bytes;
	/* Where all events are read, those that have been fetched once are worth keeping. */
	if (!error && !report->window_name.kind && !report->most_events &&
	    nodes_fetch_events(session->nodes, caller))
		return FAIL(why, ECANCELED, "%s was cancelled", report->name);
	return error ?: window_bracket(making->totals, &report->window_name, &making->window, why);
}

static int make_view(struct task *task, const struct making *making, struct failure *why)
{
	const struct rank_set *ranks = &making->window.ranks;
	SCOPED_BUFFER gist = {0};
	struct summary *summary;
	const int error = window_totals(task, &making->window, &summary);

	if (!error && making->report->has_gist && report_gist(task, &making->window, &gist, why))
		gist.size = 0;
	if (!error)
		making->report->of_totals(
			&(struct view){task->session, summary,
				       ranks->count ? ranks->ranges->first : ALL_RANKS,
				       summary->last_ns, gist_in(&gist)},
			making->out);
	summary_free(summary);
	return error;
}

static int make_located(struct task *task, struct making *making, struct failure *why)
{
	if (!making->out)
		return (making->fd = window_events(task, &making->window)) < 0 ? making->fd : 0;
	return making->report->make ? making->report->make(task, &making->window, making->out, why)
				    : make_view(task, making, why);
}

static int make(struct task *task, void *context, struct failure *why)
{
	struct making *making = context;
	const struct report *report = making->report;
	/* Finding a step's edge takes the events around it. */
	const uint64_t most_events =
		report->most_events && report->window_name.kind != WINDOW_STEP
			? report->most_events(nodes_facts(making->session->nodes).count) * 3 / 2
			: 0;
	struct excerpt excerpt;

	task->argument = report->argument;
	task->totals = making->totals;

	const int error =
		excerpt_open(&excerpt, making->session, task, &making->window, most_events, why)
			?: window_locate(task, &report->window_name, &making->window, why)
			?: make_located(task, making, why);

	making->is_partial = excerpt.is_partial;
	excerpt_close(&excerpt);
	return error;
}

static int make_or_share(const struct task_order *order, struct making *making, struct failure *why)
{
	const struct report_key key = key_now(order->session, making->report, making->totals);
	struct reports *reports = order->session->reports;
	struct kept_report *kept;

	pthread_mutex_lock(&reports->lock);
	while ((kept = find(reports, &key)) && kept->is_being_made) {
		const struct timespec pause = timespec_of(SHARER_POLL_NS);

		pthread_mutex_unlock(&reports->lock);
		if (!task_is_wanted(order, 0))
			return FAIL(why, ECANCELED, "%s was cancelled", order->what);
		nanosleep(&pause, NULL);
		pthread_mutex_lock(&reports->lock);
	}
	if (kept) {
		buffer_append(making->out, kept->text.data, kept->text.size);
		pthread_mutex_unlock(&reports->lock);
		return 0;
	}
	kept = claim(reports, &key);
	pthread_mutex_unlock(&reports->lock);

	const int error = task_run(order, why);

	if (kept)
		settle(reports, kept, error || making->is_partial ? NULL : making->out);
	return error;
}

int report_read(struct session *session, const struct caller *caller, const struct report *report,
		struct buffer *out, struct failure *why)
{
	struct making making = {session, report, .out = out};
	const struct task_order order = {
		session, caller, TASK_READ, report->name, .limit_ns = REPORT_LIMIT_NS,
		make,	 &making};
	const int error = prepare(&making, caller, why) ?: make_or_share(&order, &making, why);

	free_totals(&making);
	return error;
}

int report_events(struct session *session, const struct caller *caller, const struct report *report,
		  struct failure *why)
{
	struct making making = {session, .report = report};
	const struct task_order order = {session,      caller,	     TASK_READ,
					 report->name, .work = make, &making};
	const int error = prepare(&making, caller, why) ?: task_run(&order, why);

	free_totals(&making);
	return error ?: making.fd;
}

/* With a key, only one that was made for it; else any that is recent. */
static bool copy_gist(struct reports *reports, const struct report_key *key, struct buffer *out)
{
	pthread_mutex_lock(&reports->lock);

	const bool is_good = key ? keys_are_equal(&reports->gist_key, key)
				 : reports->gist_made_ns && monotonic_ns() - reports->gist_made_ns <
								    LIVE_GIST_LIFE_NS;

	if (is_good)
		buffer_append(out, reports->gist.data, reports->gist.size);
	pthread_mutex_unlock(&reports->lock);
	return is_good;
}

/* A failure is kept too, so that a file is as long as `stat` said. */
static void make_gist(const struct task_order *order, struct making *making)
{
	const struct report_key key = key_now(order->session, &gist_report, making->totals);
	struct reports *reports = order->session->reports;
	struct failure why;

	if (copy_gist(reports, &key, making->out))
		return;

	const int error = make_or_share(order, making, &why);

	if (error)
		making->out->size = 0;
	if (error == -ECANCELED)
		return;
	pthread_mutex_lock(&reports->lock);
	reports->gist.size = 0;
	buffer_append(&reports->gist, making->out->data, making->out->size);
	reports->gist_key = key;
	reports->gist_made_ns = monotonic_ns();
	pthread_mutex_unlock(&reports->lock);
}

void report_take_gist(struct session *session, const struct caller *caller, struct buffer *out)
{
	const bool records = settings_values(session->settings)->state == SESSION_RECORDING;
	struct making making = {session, &gist_report, .out = out};
	const struct task_order order = {session,
					 caller,
					 TASK_GIST,
					 gist_report.name,
					 .limit_ns = records ? LIVE_GIST_LIMIT_NS : GIST_LIMIT_NS,
					 make,
					 &making};
	struct failure why;
	const struct nodes_survey nodes = nodes_survey(session->nodes);

	if ((nodes.are_asked && nodes.count > GIST_MOST_NODES) ||
	    (records && copy_gist(session->reports, NULL, out)))
		return;
	if (!prepare(&making, caller, &why))
		make_gist(&order, &making);
	free_totals(&making);
}

static struct report_key key_unprepared(struct session *session, const struct report *report)
{
	struct summary *totals = nodes_summary(session->nodes, PART_STEPS);
	const struct report_key key = key_now(session, report, totals);

	summary_free(totals);
	return key;
}

void report_kept_gist(struct session *session, struct buffer *out)
{
	const struct report_key key = key_unprepared(session, &gist_report);

	copy_gist(session->reports, &key, out);
}

size_t report_known_size(struct session *session, const struct report *report)
{
	const struct report_key key = key_unprepared(session, report);

	pthread_mutex_lock(&session->reports->lock);

	const struct kept_report *kept = find(session->reports, &key);
	const size_t size = kept ? kept->text.size : 0;

	pthread_mutex_unlock(&session->reports->lock);
	return size;
}
