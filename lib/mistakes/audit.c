/* The audit's processes and jobs, and their tallies. */
#include "lib/mistakes/audit.h"

#include "lib/abi/page.h"
#include "lib/base/memory.h"

/* What nobody takes must not grow for ever. */
#define NOTES_MAX_BYTES (3 * AUDIT_NOTES_BYTES)
/* A tally for `hang` is left out if it would be longer. */
#define INTERIM_ENVELOPES_MAX 16384

void auditee_note(struct auditee *auditee, struct note *note)
{
	note->job = auditee->job->id;
	note->rank = auditee->rank;
	note->size = note->size ? note->size : auditee->world_size;
	if (auditee->audit->notes.size < NOTES_MAX_BYTES)
		note_put(&auditee->audit->notes, note);
}

void audited_job_forget_comms(struct audited_job *job)
{
	agreements_free(&job->agreements);
	for (struct auditee *member = job->members; member; member = member->next)
		for (size_t i = 0; i < RECENT_SEATS; i++)
			member->recent_seats[i] = NULL;
}

void audited_job_stop_counting(struct audited_job *job)
{
	balances_free(&job->balances);
	for (struct auditee *member = job->members; member; member = member->next)
		member->is_counted = false;
}

static void join_job(struct auditee *auditee, uint64_t id)
{
	struct audit *audit = auditee->audit;
	struct audited_job *job = NULL;

	for (size_t i = 0; i < audit->job_count; i++)
		job = audit->jobs[i]->id == id ? audit->jobs[i] : job;
	if (!job) {
		job = must_calloc(1, sizeof(*job));
		job->id = id;
		*ARRAY_PUSH(audit->jobs, audit->job_count) = job;
	}
	auditee->job = job;
	auditee->next = job->members;
	job->members = auditee;
}

static void leave_job(struct auditee *auditee)
{
	struct audit *audit = auditee->audit;
	struct audited_job *job = auditee->job;
	struct auditee **link = &job->members;
	size_t at = 0;

	while (*link != auditee)
		link = &(*link)->next;
	*link = auditee->next;
	if (job->members)
		return;
	while (audit->jobs[at] != job)
		at++;
	audit->jobs[at] = audit->jobs[--audit->job_count];
	balances_free(&job->balances);
	agreements_free(&job->agreements);
	free(job);
}

static void free_auditee(struct auditee *auditee)
{
	leave_job(auditee);
	map_free(&auditee->reported);
	free(auditee);
}

struct auditee *audit_process(struct audit *audit, const struct process_info *info,
			      int32_t world_size, unsigned status)
{
	struct auditee **entry =
		map_get(&audit->running, &info->key, sizeof(info->key), sizeof(struct auditee *));
	struct auditee *auditee = *entry;

	if (!auditee) {
		*entry = auditee = must_calloc(1, sizeof(*auditee));
		*auditee = (struct auditee){.audit = audit,
					    .finished_ns = INT64_MAX,
					    .stopped_ns = INT64_MAX,
					    .renewal_ns = INT64_MIN,
					    .position = 1};
		join_job(auditee, info->job);
	} else if (auditee->job->id != info->job || auditee->rank != info->rank) {
		leave_job(auditee);
		join_job(auditee, info->job);
		auditee->is_counted = auditee->is_announced = false;
		for (size_t i = 0; i < RECENT_SEATS; i++)
			auditee->recent_seats[i] = NULL;
	}
	auditee->rank = info->rank;
	auditee->world_size = world_size;
	auditee->status = status;
	auditee->is_counted &= (status & STATUS_MPI_COMPARABLE) != 0;
	return auditee;
}

void audit_stop(struct auditee *auditee, int64_t ts)
{
	auditee->stopped_ns = ts < auditee->stopped_ns ? ts : auditee->stopped_ns;
}

/* The one datatype of all the messages, if they have one. */
static enum datatype only_datatype(unsigned bits)
{
	return bits && !(bits & (bits - 1)) ? (enum datatype)__builtin_ctz(bits) : DATATYPE_UNKNOWN;
}

static bool is_notable(const struct balance *balance)
{
	const enum datatype sent = only_datatype(balance->datatypes[SIDE_SENDER]);
	const enum datatype received = only_datatype(balance->datatypes[SIDE_RECEIVER]);

	return balance->counts[SIDE_SENDER] != balance->counts[SIDE_RECEIVER] ||
	       (sent && received && sent != received);
}

static void tally_balance(const struct audited_job *job, const struct balance *balance,
			  unsigned flags, struct buffer *out)
{
	for (enum side side = 0; side < SIDES; side++)
		if (balance_count(balance, side))
			note_put(out,
				 &(struct note){.kind = side == SIDE_SENDER ? NOTE_SENT
									    : NOTE_RECEIVED,
						.flags = flags,
						.job = job->id,
						.rank = balance->ranks[side],
						.peer = balance->ranks[!side],
						.comm = balance->comm,
						.tag = balance->tag,
						.number = balance_count(balance, side),
						.hints = only_datatype(balance->datatypes[side]),
						.site = balance->sites[side]});
}

static void tally_rank(const struct auditee *member, unsigned flags, struct buffer *out)
{
	const bool has_finished = member->finished_ns != INT64_MAX;
	const bool was_recorded = has_finished ? member->finished_ns < member->stopped_ns
					       : member->stopped_ns == INT64_MAX;

	if (!member->is_counted || !was_recorded || member->open_cancels > 0)
		return;
	flags |= has_finished ? NOTE_FINISHED : 0;
	flags |= member->open_receives > (member->has_ended ? 0 : member->awaited_receives)
			 ? NOTE_RECEIVING
			 : 0;
	note_put(out, &(struct note){.kind = NOTE_RANK,
				     .flags = flags,
				     .job = member->job->id,
				     .rank = member->rank,
				     .size = member->world_size});
}

/* The ranks come last, so that a tally that is cut short vouches for nothing. */
static void tally(struct audit *audit, struct audited_job *job, unsigned flags, struct buffer *out)
{
	const struct balances *balances = &job->balances;
	const size_t start = out->size;
	size_t count = 0;

	for (size_t i = 0; balances->slots && i <= balances->mask; i++) {
		if (!is_notable(&balances->slots[i]))
			continue;
		if (out->size >= NOTES_MAX_BYTES ||
		    (!(flags & NOTE_FINAL) && ++count > INTERIM_ENVELOPES_MAX)) {
			out->size = start;
			audit->skipped |= flags & NOTE_FINAL ? SKIPPED_ENVELOPES : 0;
			return;
		}
		tally_balance(job, &balances->slots[i], flags, out);
	}
	if (flags & NOTE_FINAL && !job->has_forgotten)
		agreements_tally(&job->agreements, job->id, out);
	for (struct auditee *member = job->members; member; member = member->next)
		tally_rank(member, flags, out);
}

void audit_tally(struct audit *audit, struct buffer *out)
{
	for (size_t i = 0; i < audit->job_count; i++)
		tally(audit, audit->jobs[i], 0, out);
}

/* A map cannot lose a key, so it is made anew once most of its processes have ended. */
static void forget_process(struct audit *audit, const struct auditee *ended)
{
	struct map old = audit->running;
	size_t left = 0;

	for (size_t i = 0; i < old.count; i++) {
		struct auditee **entry = old.values[i];

		*entry = *entry == ended ? NULL : *entry;
		left += *entry != NULL;
	}
	if (2 * left >= old.count)
		return;
	audit->running = (struct map){0};
	for (size_t i = 0; i < old.count; i++) {
		struct auditee **entry = old.values[i];

		if (*entry)
			*(struct auditee **)map_add(&audit->running, map_key(entry),
						    sizeof(uint64_t), sizeof(struct auditee *)) =
				*entry;
	}
	map_free(&old);
}

static bool is_rank(const struct auditee *auditee)
{
	return auditee->has_begun || auditee->is_seated || auditee->status & STATUS_MPI_STARTED;
}

void audit_end(struct auditee *auditee, bool has_died, int64_t ts)
{
	struct audit *audit = auditee->audit;
	struct audited_job *job = auditee->job;

	forget_process(audit, auditee);
	auditee->has_ended = true;
	if (has_died && is_rank(auditee))
		auditee_note(auditee, &(struct note){.kind = NOTE_DEATH, .ns = ts});
	if (!is_rank(auditee)) {
		free_auditee(auditee);
		return;
	}
	for (const struct auditee *member = job->members; member; member = member->next)
		if (is_rank(member) && !member->has_ended)
			return;
	tally(audit, job, NOTE_FINAL, &audit->notes);
	audited_job_stop_counting(job);
	audited_job_forget_comms(job);
	job->has_forgotten = job->is_ambiguous = false;
	for (struct auditee *member = job->members, *next; member; member = next) {
		next = member->next;
		if (member->has_ended)
			free_auditee(member);
	}
}

void audit_take_notes(struct audit *audit, struct buffer *out)
{
	if (audit->notes.size)
		buffer_append(out, audit->notes.data, audit->notes.size);
	buffer_free(&audit->notes);
	audit->notes = (struct buffer){0};
}

void audit_free(struct audit *audit)
{
	for (size_t i = audit->job_count; i--;) {
		for (struct auditee *member = audit->jobs[i]->members, *next; member;
		     member = next) {
			next = member->next;
			free_auditee(member);
		}
	}
	free(audit->jobs);
	free(audit->roles);
	map_free(&audit->running);
	buffer_free(&audit->notes);
}

void audit_forget_names(struct audit *audit)
{
	struct audit fresh = {audit->epoch_ns, .skipped = audit->skipped};

	audit_take_notes(audit, &fresh.notes);
	audit_free(audit);
	*audit = fresh;
}

size_t audit_bytes(const struct audit *audit)
{
	size_t bytes = audit->notes.capacity + map_bytes(&audit->running, sizeof(struct auditee));

	for (size_t i = 0; i < audit->job_count; i++)
		bytes += audit->jobs[i]->balances.mask * sizeof(struct balance);
	return bytes;
}
