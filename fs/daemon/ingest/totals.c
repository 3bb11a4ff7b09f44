#include "fs/daemon/ingest/totals.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "fs/daemon/session/access.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/quota.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/totals/checkpoint.h"

/* Smaller totals stay in memory; and smaller ones than the second are saved with the lock. */
#define RESTING_BYTES (32 * KIB)
#define LARGE_BYTES MIB
/* Long enough for a thread that waits for the lock to wake up and take it. */
#define STEP_PAUSE_NS (50 * NS_PER_US)
#define SAVER_REST_FACTOR 4
/* They rest after this long, and so many times what the last waking took. */
#define QUIET_NS NS_PER_S
#define QUIET_FACTOR 100
/* A session with less than this share of its owner's limit does not suffer for another's greed. */
#define SPARED_SHARE 256

struct running_totals {
	struct session *session;
	struct summary *summary;
	char *path;
	struct store_cursor saved;
	bool has_new_steps;

	bool is_in_file_alone, has_rested;
	int64_t changed_ns; /* CLOCK_MONOTONIC */
	int64_t waking_ns;
	uint64_t charged;
	_Atomic bool is_large;

	uint64_t saves_begun;
	unsigned savers; /* a thread may start the next as it ends */
	bool is_saver_busy, is_closing;
	pthread_cond_t changed;

	pthread_mutex_t file_lock; /* guards the file and the next; no other is taken under it */
	uint64_t latest_written;   /* a save's number: an earlier one must not replace it */
};

/* Replaces all but the names with these parts of the file. Returns 0 or -errno. */
static int load(struct running_totals *totals, unsigned parts)
{
	struct summary *summary = totals->summary;
	SCOPED_BUFFER encoded = {0};
	int error = checkpoint_read(totals->path, parts, &encoded, &totals->saved);

	summary_clear(summary);
	if (!error)
		error = summary_merge(summary, encoded.data, encoded.size, parts, 0);
	totals->is_in_file_alone = !error && parts == PART_AT_REST &&
				   summary_holds(reader_of(encoded.data, encoded.size), parts);
	if (!error)
		return 0;
	if (error != -EPROTONOSUPPORT && (error != -ENOENT || totals->saved.sequence))
		log_line(totals->session->log,
			 "the saved totals cannot be read, so the events are counted again");
	summary_clear(summary);
	totals->saved = (struct store_cursor){0};
	return error;
}

struct running_totals *totals_open(struct session *session, struct store_cursor *counted)
{
	struct running_totals *totals = must_calloc(1, sizeof(*totals));

	*totals = (struct running_totals){
		session, summary_new(), must_format("%s/totals", session->path),
		.changed = PTHREAD_COND_INITIALIZER, .file_lock = PTHREAD_MUTEX_INITIALIZER};

	const int error = load(totals, PART_AT_REST);

	if (error == -EPROTONOSUPPORT) {
		totals_close(totals);
		return NULL;
	}
	if (!error && !totals->is_in_file_alone)
		load(totals, PARTS_ALL);
	totals->is_large = totals->is_in_file_alone; /* for all we know */
	*counted = totals->saved;
	return totals;
}

void totals_stop_saving(struct running_totals *totals)
{
	pthread_mutex_lock(&totals->session->lock);
	totals->is_closing = true;
	pthread_cond_broadcast(&totals->changed);
	while (totals->savers)
		pthread_cond_wait(&totals->changed, &totals->session->lock);
	pthread_mutex_unlock(&totals->session->lock);
}

static uid_t owner_of(const struct running_totals *totals)
{
	return access_get(totals->session->access).owner;
}

void totals_close(struct running_totals *totals)
{
	quota_return(owner_of(totals), QUOTA_TOTALS_BYTES, totals->charged);
	summary_free(totals->summary);
	pthread_cond_destroy(&totals->changed);
	pthread_mutex_destroy(&totals->file_lock);
	free(totals->path);
	free(totals);
}

bool totals_are_large(const struct running_totals *totals)
{
	return totals->is_large;
}

int totals_charge(struct running_totals *totals, size_t other_bytes, struct failure *why)
{
	const uint64_t before = totals->charged, own = summary_bytes(totals->summary);

	if (!totals->is_in_file_alone)
		totals->is_large = own >= LARGE_BYTES;
	totals->charged = own + other_bytes;
	quota_change(owner_of(totals), QUOTA_TOTALS_BYTES, before, totals->charged);
	if (totals->charged <= before ||
	    totals->charged < quota_limit(QUOTA_TOTALS_BYTES) / SPARED_SHARE)
		return 0;
	return quota_take(owner_of(totals), QUOTA_TOTALS_BYTES, 0, why);
}

static bool is_own(const void *unused, const struct block_header *header)
{
	(void)unused;
	return !(header->flags & BLOCK_IMPORTED);
}

static int count_later_blocks(struct running_totals *totals)
{
	struct block_decoder decoder = {0};
	struct store_snapshot snapshot;
	struct store_reader reader;
	struct failure ignored;
	int item;

	store_snapshot(totals->session->store, totals->saved.sequence, SIZE_MAX, &snapshot);
	store_reader_open(&reader, &snapshot, totals->saved);
	reader.wants = is_own;
	while ((item = store_decode_next(&reader, &decoder)) > STORE_END) {
		if (item == STORE_BLOCK)
			summary_add_block(totals->summary, &decoder);
		else if (item != STORE_SKIPPED)
			log_line(totals->session->log,
				 "the tables lack %" PRIu64 " events that are %s", reader.missing,
				 store_gap_name((enum store_item)item));
	}
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	block_decoder_free(&decoder);
	totals_charge(totals, 0, &ignored);
	return item;
}

static bool are_saved(const struct running_totals *totals)
{
	return store_totals(totals->session->store).end.sequence == totals->saved.sequence &&
	       !totals->has_new_steps;
}

int totals_catch_up(struct running_totals *totals)
{
	if (totals->is_in_file_alone && !are_saved(totals))
		load(totals, PARTS_ALL);
	return count_later_blocks(totals);
}

void totals_wake(struct running_totals *totals)
{
	totals->has_rested = false;
	totals->changed_ns = monotonic_ns();
	if (!totals->is_in_file_alone)
		return;

	const int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	load(totals, PARTS_ALL);
	if (count_later_blocks(totals))
		log_line(totals->session->log,
			 "the store cannot be read, so the tables lack events");
	totals->waking_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}

static void finish_and_unlock(struct running_totals *totals, struct summary_copy *copy,
			      struct buffer *out)
{
	const struct timespec pause = timespec_of(STEP_PAUSE_NS);

	while (!summary_copy_step(copy)) {
		pthread_mutex_unlock(&totals->session->lock);
		nanosleep(&pause, NULL);
		pthread_mutex_lock(&totals->session->lock);
	}
	pthread_mutex_unlock(&totals->session->lock);
	summary_copy_end(copy, out);
}

void totals_copy_and_unlock(struct running_totals *totals, unsigned parts, int32_t rank,
			    struct buffer *out)
{
	struct store_cursor end;

	if (totals->is_in_file_alone && parts) {
		pthread_mutex_unlock(&totals->session->lock);
		if (!checkpoint_read(totals->path, parts, out, &end))
			return;
		pthread_mutex_lock(&totals->session->lock);
		totals_wake(totals);
	}
	finish_and_unlock(totals, summary_copy_begin(totals->summary, parts, rank), out);
}

struct save {
	struct running_totals *totals;
	uint64_t number;
	struct store_cursor end;
	struct summary_copy *copy;
	void (*saved)(void *context);
	void *context;
};

static struct save begin_save(struct running_totals *totals)
{
	const struct map *processes = &totals->summary->processes;
	unsigned parts = PARTS_ALL | PART_AT_REST;

	if (totals->is_in_file_alone)
		totals_wake(totals);
	for (size_t i = 0; i < processes->count; i++)
		if (((const struct process_row *)processes->values[i])->state == STATE_RUNNING)
			parts = PARTS_ALL;
	totals->has_new_steps = false;
	return (struct save){totals, ++totals->saves_begun,
			     store_totals(totals->session->store).end,
			     .copy = summary_copy_begin(totals->summary, parts, ALL_RANKS)};
}

/* It needs no lock, and frees `encoded`. Returns 0 or -errno. */
static int write_save(const struct save *save, struct buffer *encoded)
{
	struct running_totals *totals = save->totals;
	int error = 0;

	pthread_mutex_lock(&totals->file_lock);
	if (save->number > totals->latest_written &&
	    !(error = checkpoint_write(totals->path, encoded, save->end)))
		totals->latest_written = save->number;
	pthread_mutex_unlock(&totals->file_lock);
	buffer_free(encoded);
	return error;
}

static void end_save(const struct save *save, int error)
{
	struct running_totals *totals = save->totals;

	totals->has_new_steps |= error != 0; /* it may have had some */
	if (!error && save->end.sequence >= totals->saved.sequence)
		totals->saved = save->end;
}

static void finish_save(const struct save *save)
{
	struct buffer encoded = {0};

	while (!summary_copy_step(save->copy))
		continue;
	summary_copy_end(save->copy, &encoded);
	end_save(save, write_save(save, &encoded));
}

void totals_save_now(struct running_totals *totals)
{
	if (are_saved(totals))
		return;

	const struct save save = begin_save(totals);

	finish_save(&save);
}

static void *save_apart(void *argument)
{
	SCOPED struct save *save = argument;
	struct running_totals *totals = save->totals;
	pthread_mutex_t *lock = &totals->session->lock;
	struct buffer encoded = {0};

	pthread_setname_np(pthread_self(), "saver");
	pthread_mutex_lock(lock);
	finish_and_unlock(totals, save->copy, &encoded);

	const int error = write_save(save, &encoded);
	const struct timespec until =
		timespec_of(monotonic_ns() + SAVER_REST_FACTOR * clock_ns(CLOCK_THREAD_CPUTIME_ID));

	pthread_mutex_lock(lock);
	end_save(save, error);
	/* After a failure, nobody should wait for the next to do better. */
	if (!totals->is_closing)
		save->saved(save->context);
	while (!totals->is_closing &&
	       !pthread_cond_clockwait(&totals->changed, lock, CLOCK_MONOTONIC, &until))
		continue;
	totals->is_saver_busy = false;
	if (!totals->is_closing && !error)
		save->saved(save->context);
	totals->savers--;
	pthread_cond_broadcast(&totals->changed);
	pthread_mutex_unlock(lock);
	return NULL;
}

void totals_save(struct running_totals *totals, void (*saved)(void *context), void *context)
{
	if (totals->is_saver_busy || totals->is_closing || are_saved(totals))
		return;

	struct save *save = must_calloc(1, sizeof(*save));

	*save = begin_save(totals);
	save->saved = saved;
	save->context = context;
	if (summary_bytes(totals->summary) >= LARGE_BYTES && !daemon_spawn(save_apart, save)) {
		totals->savers++;
		totals->is_saver_busy = true;
		return;
	}
	finish_save(save);
	free(save);
}

bool totals_have_rested(const struct running_totals *totals)
{
	return totals->has_rested;
}

bool totals_are_quiet(const struct running_totals *totals)
{
	struct failure ignored;

	return monotonic_ns() - totals->changed_ns >= QUIET_NS + QUIET_FACTOR * totals->waking_ns ||
	       quota_take(owner_of(totals), QUOTA_TOTALS_BYTES, 0, &ignored);
}

bool totals_may_rest(const struct running_totals *totals)
{
	return are_saved(totals) && !totals->summary->copies;
}

void totals_rest(struct running_totals *totals)
{
	struct summary *summary = totals->summary;
	struct failure ignored;

	if (summary_bytes(summary) >= RESTING_BYTES && totals->saved.sequence) {
		const uint64_t refused = summary->names.refused;

		summary_drop_parts(summary);
		name_pool_free(&summary->names);
		summary->names.refused = refused;
		totals->is_in_file_alone = true;
	}
	totals->has_rested = true;
	totals_charge(totals, 0, &ignored);
}

/* Through the stored form, which holds no name of the other's pool. */
void totals_replace_steps(struct running_totals *totals, const struct pace *pace)
{
	SCOPED_BUFFER bytes = {0};

	totals_wake(totals);
	pace_put(&bytes, pace);

	struct reader in = reader_of(bytes.data, bytes.size);

	pace_free(&totals->summary->pace);
	pace_merge(&totals->summary->pace, &in, 0);
	totals->has_new_steps = true;
}

uint64_t totals_saved_sequence(const struct running_totals *totals)
{
	return totals->saved.sequence;
}

struct summary *totals_summary(struct running_totals *totals)
{
	return totals->summary;
}
