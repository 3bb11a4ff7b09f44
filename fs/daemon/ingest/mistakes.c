#include "fs/daemon/ingest/mistakes.h"

#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/process/audited.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/session/alerts.h"
#include "lib/base/memory.h"
#include "lib/mistakes/audit.h"

struct mistakes {
	struct session *session;
	unsigned skips_told; /* enum audit_skip; the session's lock guards it */

	pthread_mutex_t lock; /* guards the rest; only the alerts' and the log's nest within it */
	struct judge *judge;
	bool has_told_overload;
};

struct mistakes *mistakes_new(struct session *session)
{
	struct mistakes *mistakes = must_calloc(1, sizeof(*mistakes));

	mistakes->session = session;
	pthread_mutex_init(&mistakes->lock, NULL);
	mistakes->judge = judge_new();
	return mistakes;
}

void mistakes_free(struct mistakes *mistakes)
{
	judge_free(mistakes->judge);
	pthread_mutex_destroy(&mistakes->lock);
	free(mistakes);
}

static void tell_skips(struct mistakes *mistakes, unsigned skipped)
{
	const unsigned news = skipped & ~mistakes->skips_told;
	struct log *log = mistakes->session->log;

	mistakes->skips_told = skipped;
	if (news & SKIPPED_STEPS)
		log_line(log, "the job communicates so often that `unsafe`, and `mismatch` between "
			      "nodes, are looked for in a sample of its calls");
	if (news & SKIPPED_ENVELOPES)
		log_line(log,
			 "a job's messages have too many different tags and peers to be counted, "
			 "so `unreceived` and `unsafe` are no longer looked for in it");
	if (news & SKIPPED_COLLECTIVES)
		log_line(log, "some collectives were not checked for a `mismatch`, as a member was "
			      "far behind, or the job has had too many communicators");
}

static struct audit *lock_audit(struct session *session)
{
	collector_lock_drained(session->collector);
	for (struct process *it = processes_first(session->processes); it; it = it->next)
		process_show_audit(it);
	return processes_audit(session->processes);
}

void mistakes_give_notes(struct mistakes *mistakes, bool with_tally, struct buffer *out)
{
	struct audit *audit = lock_audit(mistakes->session);

	audit_take_notes(audit, out);
	if (with_tally)
		audit_tally(audit, out);
	tell_skips(mistakes, audit->skipped);
	pthread_mutex_unlock(&mistakes->session->lock);
}

void mistakes_take_notes(struct mistakes *mistakes, struct note_source source, const void *notes,
			 size_t size)
{
	pthread_mutex_lock(&mistakes->lock);
	if (!judge_take(mistakes->judge, source, notes, size))
		log_line(mistakes->session->log,
			 "a node's notes on mistakes cannot be read, so some may be missed");
	pthread_mutex_unlock(&mistakes->lock);
}

void mistakes_look(struct mistakes *mistakes, bool is_final)
{
	struct session *session = mistakes->session;
	SCOPED_BUFFER notes = {0};

	mistakes_give_notes(mistakes, false, &notes);
	mistakes_take_notes(mistakes, (struct note_source){.node = session->origin}, notes.data,
			    notes.size);
	pthread_mutex_lock(&mistakes->lock);
	judge_look(mistakes->judge, is_final, alerts_sink(session->alerts));
	if (judge_has_skipped(mistakes->judge) && !mistakes->has_told_overload) {
		mistakes->has_told_overload = true;
		log_line(session->log,
			 "the search for mistakes has fallen behind, and may miss some");
	}
	pthread_mutex_unlock(&mistakes->lock);
}

uint64_t mistakes_tally(struct mistakes *mistakes)
{
	SCOPED_BUFFER tally = {0};

	pthread_mutex_lock(&mistakes->lock);
	const uint64_t mark = judge_mark(mistakes->judge);
	pthread_mutex_unlock(&mistakes->lock);

	/* The other notes stay, as they may be a head's. */
	audit_tally(lock_audit(mistakes->session), &tally);
	pthread_mutex_unlock(&mistakes->session->lock);
	mistakes_take_notes(mistakes, (struct note_source){.node = mistakes->session->origin},
			    tally.data, tally.size);
	return mark;
}

void mistakes_unreceived(struct mistakes *mistakes, uint64_t mark, struct unreceived *out)
{
	pthread_mutex_lock(&mistakes->lock);
	judge_unreceived(mistakes->judge, mark, out);
	pthread_mutex_unlock(&mistakes->lock);
}
