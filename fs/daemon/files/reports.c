#include "fs/daemon/files/reports.h"

#include <errno.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/control/tasks.h"
#include "lib/abi/hash.h"
#include "lib/base/memory.h"

#define REPORT_LIMIT_NS (60 * NS_PER_S)
#define REPORTS_KEPT 8
#define KEPT_BYTES_MAX MIB
#define SHARER_POLL_NS (10 * NS_PER_MS)

/* All that a text depends on. */
struct report_key {
	struct report report;
	uint64_t first_sequence, end_sequence;
	uint64_t argument_hash;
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
};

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
	pthread_mutex_destroy(&reports->lock);
	free(reports);
}

static struct report_key key_now(const struct session *session, const struct report *report)
{
	const struct store_totals store = store_totals(session->store);
	const char *argument = report->argument ?: "";

	return (struct report_key){*report, store.first_sequence, store.end.sequence,
				   hash_bytes(argument, strlen(argument), 0)};
}

static struct kept_report *find(struct reports *reports, const struct report_key *key)
{
	for (struct kept_report *kept = reports->kept; kept < reports->kept + REPORTS_KEPT; kept++)
		if (kept->key.report.make == key->report.make &&
		    kept->key.first_sequence == key->first_sequence &&
		    kept->key.argument_hash == key->argument_hash &&
		    kept->key.end_sequence == key->end_sequence &&
		    windows_are_equal(&kept->key.report.window, &key->report.window))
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
	struct buffer *out;
};

static int make(struct task *task, void *context, struct failure *why)
{
	const struct making *making = context;
	struct summary *totals = nodes_summary(making->session->nodes, TASK_PARTS);
	const struct nodes_facts nodes = nodes_facts(making->session->nodes);

	task->node_count = nodes.count;
	task->clock_error_ns = nodes.clock_error_ns;
	task->argument = making->report->argument;
	task->totals = totals;

	const int error = making->report->make(task, &making->report->window, making->out, why);

	summary_free(totals);
	return error;
}

int report_read(struct session *session, const struct caller *caller, const struct report *report,
		struct buffer *out, struct failure *why)
{
	const struct task_order order = {session,
					 caller,
					 TASK_READ,
					 report->name,
					 .limit_ns = REPORT_LIMIT_NS,
					 make,
					 &(struct making){session, report, out}};
	const struct report_key key = key_now(session, report);
	struct reports *reports = session->reports;
	struct kept_report *kept;

	pthread_mutex_lock(&reports->lock);
	while ((kept = find(reports, &key)) && kept->is_being_made) {
		const struct timespec pause = timespec_of(SHARER_POLL_NS);

		pthread_mutex_unlock(&reports->lock);
		if (!task_is_wanted(&order, 0))
			return FAIL(why, ECANCELED, "%s was cancelled", report->name);
		nanosleep(&pause, NULL);
		pthread_mutex_lock(&reports->lock);
	}
	if (kept) {
		buffer_append(out, kept->text.data, kept->text.size);
		pthread_mutex_unlock(&reports->lock);
		return 0;
	}
	kept = claim(reports, &key);
	pthread_mutex_unlock(&reports->lock);

	const int error = task_run(&order, why);

	if (kept)
		settle(reports, kept, error ? NULL : out);
	return error;
}

size_t report_known_size(struct session *session, const struct report *report)
{
	const struct report_key key = key_now(session, report);

	pthread_mutex_lock(&session->reports->lock);

	const struct kept_report *kept = find(session->reports, &key);
	const size_t size = kept ? kept->text.size : 0;

	pthread_mutex_unlock(&session->reports->lock);
	return size;
}
