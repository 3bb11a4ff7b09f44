#include "fs/daemon/files/follow.h"

#include <errno.h>
#include <string.h>
#include <sys/queue.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/files/lifetime.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/daemon.h"
#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/jsonl/json.h"

#define HAS_MORE UINT64_MAX
/* A member that is not traced must not make each read ask all nodes for it. */
#define ANSWERS_STAND_NS NS_PER_S

struct follower {
	struct session *session;
	const struct recorder_progress *progress;
	/* The feeding thread's own. */
	struct store_cursor cursor;
	struct json_writer writer;
	int64_t answers_expire_ns;
	struct buffer text;
	size_t text_sent;
	/* The lock guards the rest. */
	uint64_t caught_up_at; /* the sequence at which it ran out of lines, or HAS_MORE */
	follow_notify_fn *notify;
	void *watch;
	LIST_ENTRY(follower) watched;
};

struct waiting_read {
	struct follower *follower;
	struct follow_request request;
	TAILQ_ENTRY(waiting_read) queue;
};

/* Guards both lists. A session's lock may be held when it is taken, never the other way round. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, waiting_read) reads = TAILQ_HEAD_INITIALIZER(reads);
static LIST_HEAD(, follower) watches = LIST_HEAD_INITIALIZER(watches);

/* Some session's store has grown, or become final. */
static void wake(void)
{
	pthread_mutex_lock(&lock);
	pthread_cond_signal(&news);
	pthread_mutex_unlock(&lock);
}

struct follower *follow_open(struct session *session)
{
	struct follower *follower = must_calloc(1, sizeof(*follower));

	nodes_fetch_events(session->nodes, NULL);
	follower->session = session_hold(session);
	follower->writer.roster.source = session->roster;
	follower->progress = recorder_progress(session->recorder);
	pthread_mutex_lock(&session->lock);
	follower->cursor = store_totals(session->store).end;
	follower->caught_up_at = follower->cursor.sequence;
	recorder_follow(session->recorder, wake);
	collector_wake(session->collector);
	pthread_mutex_unlock(&session->lock);
	return follower;
}

static void end_watch(struct follower *follower, bool is_ready)
{
	if (!follower->watch)
		return;
	LIST_REMOVE(follower, watched);
	follower->notify(follower->watch, is_ready);
	follower->watch = NULL;
}

void follow_close(struct follower *follower)
{
	pthread_mutex_lock(&lock);
	end_watch(follower, false);
	pthread_mutex_unlock(&lock);
	recorder_unfollow(follower->session->recorder);
	session_release(follower->session);
	json_writer_free(&follower->writer);
	buffer_free(&follower->text);
	free(follower);
}

static bool is_ready(const struct follower *follower)
{
	return follower->caught_up_at != follower->progress->sequence ||
	       follower->progress->is_final;
}

int follow_read(struct follower *follower, const struct follow_request *request)
{
	int error = 0;

	pthread_mutex_lock(&lock);
	if (request->is_cancelled && request->is_cancelled(request->context)) {
		error = -EINTR;
	} else if (!request->may_wait && !is_ready(follower)) {
		error = -EAGAIN;
	} else {
		struct waiting_read *read = must_calloc(1, sizeof(*read));

		read->follower = follower;
		read->request = *request;
		TAILQ_INSERT_TAIL(&reads, read, queue);
		pthread_cond_signal(&news);
	}
	pthread_mutex_unlock(&lock);
	return error;
}

bool follow_cancel(const void *context)
{
	struct waiting_read *read;

	pthread_mutex_lock(&lock);
	for (read = TAILQ_FIRST(&reads); read && read->request.context != context;)
		read = TAILQ_NEXT(read, queue);
	if (read)
		TAILQ_REMOVE(&reads, read, queue);
	pthread_mutex_unlock(&lock);

	const bool was_waiting = read != NULL;

	free(read);
	return was_waiting;
}

bool follow_poll(struct follower *follower, follow_notify_fn *notify, void *context)
{
	pthread_mutex_lock(&lock);
	const bool ready = is_ready(follower);

	if (context) {
		end_watch(follower, false);
		follower->notify = notify;
		follower->watch = context;
		LIST_INSERT_HEAD(&watches, follower, watched);
	}
	pthread_mutex_unlock(&lock);
	return ready;
}

/* The events about to be read may name members that have come since the roster was loaded. */
static void age_roster(struct follower *follower)
{
	const int64_t now = monotonic_ns();

	follower->writer.roster.is_behind = true;
	if (now < follower->answers_expire_ns)
		return;
	map_free(&follower->writer.roster.answers);
	follower->answers_expire_ns = now + ANSWERS_STAND_NS;
}

/* Renders until `size` bytes wait or the store ends. Returns 0 or -errno. */
static int render(struct follower *follower, size_t size)
{
	struct buffer *text = &follower->text;
	struct store_snapshot snapshot;
	struct store_reader reader;
	int result = 1;

	if (text->size - follower->text_sent >= size)
		return 0;
	buffer_drop(text, follower->text_sent);
	follower->text_sent = 0;
	store_snapshot(follower->session->store, follower->cursor.sequence, 2, &snapshot);
	store_reader_open(&reader, &snapshot, follower->cursor);
	age_roster(follower);
	while (result > 0 && text->size < size)
		result = json_write(&follower->writer, &reader, size, text);
	follower->cursor = reader.cursor;
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	return result < 0 && !text->size ? result : 0;
}

/*
 * With the lock, which it lets go of meanwhile. The follower may be closed before its reply
 * returns, so the reply is sent from `copy`.
 */
static void serve(struct waiting_read *read, struct buffer *copy)
{
	struct follower *follower = read->follower;
	const struct follow_request *request = &read->request;
	/* Both are read before the rendering, so a block that comes meanwhile is not missed. */
	const bool is_final = follower->progress->is_final;
	const uint64_t stored_sequence = follower->progress->sequence;

	TAILQ_REMOVE(&reads, read, queue);
	pthread_mutex_unlock(&lock);
	ssize_t size = render(follower, request->size);
	const size_t waiting = follower->text.size - follower->text_sent;

	if (!size)
		size = (ssize_t)(waiting < request->size ? waiting : request->size);
	copy->size = 0;
	buffer_append(copy, buffer_text(&follower->text) + follower->text_sent,
		      size > 0 ? (size_t)size : 0);
	follower->text_sent += copy->size;
	pthread_mutex_lock(&lock);
	if (follower->text_sent < follower->text.size || json_is_mid_block(&follower->writer))
		follower->caught_up_at = HAS_MORE;
	else
		follower->caught_up_at = size || follower->cursor.sequence > stored_sequence
						 ? follower->cursor.sequence
						 : stored_sequence;
	if (!size && !is_final) {
		const bool is_cancelled =
			request->is_cancelled && request->is_cancelled(request->context);

		if (request->may_wait && !is_cancelled) {
			TAILQ_INSERT_TAIL(&reads, read, queue);
			return;
		}
		size = is_cancelled ? -EINTR : -EAGAIN;
	}
	pthread_mutex_unlock(&lock);
	request->reply(request->context, buffer_text(copy), size);
	free(read);
	pthread_mutex_lock(&lock);
}

static void *feed(void *unused)
{
	struct buffer copy = {0};

	pthread_setname_np(pthread_self(), "follow");
	pthread_mutex_lock(&lock);
	for (;;) {
		struct waiting_read *read = TAILQ_FIRST(&reads);

		for (struct follower *next, *one = LIST_FIRST(&watches); one; one = next) {
			next = LIST_NEXT(one, watched);
			if (is_ready(one))
				end_watch(one, true);
		}
		while (read && !is_ready(read->follower))
			read = TAILQ_NEXT(read, queue);
		if (read)
			serve(read, &copy);
		else
			pthread_cond_wait(&news, &lock);
	}
	return unused;
}

int follow_start(void)
{
	return daemon_spawn(feed, NULL);
}
