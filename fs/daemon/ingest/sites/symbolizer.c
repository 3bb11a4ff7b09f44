#include "fs/daemon/ingest/sites/symbolizer.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/helper.h"
#include "lib/abi/hash.h"
#include "lib/abi/wire.h"
#include "lib/base/io.h"
#include "lib/base/map.h"
#include "lib/base/memory.h"

/* Less than an agent waits to be admitted, since a reader waits with the session's lock. */
#define LATE_NS (2 * NS_PER_S)
#define STUCK_MS 30000
/* Then the program ends, and gives its memory back. */
#define IDLE_NS (60 * NS_PER_S)
#define FAILURES_MAX 4
#define HELD_BYTES_MAX (64 * MIB)
#define NOTES_MAX 16

struct question {
	struct answer guess, answer;
	_Atomic bool is_answered; /* publishes `answer` */

	/* Until then. */
	STAILQ_ENTRY(question) link;
	int64_t asked_ns;
	struct subject *subject;
	struct buffer frames;
	uint64_t binary; /* the identity behind the guess */
};

struct symbolizer {
	pthread_mutex_t lock; /* guards all the rest; only the log's is taken under it */
	pthread_cond_t changed;
	struct map questions; /* by a hash, with this seed */
	uint64_t seed;
	size_t held_bytes;
	STAILQ_HEAD(, question) open; /* the first is being asked */
	uint64_t failed_binaries[FAILURES_MAX];
	size_t failures;
	struct map notes;
	struct log *log; /* NULL once the session has let go: the thread then frees it all */
	int wake_fd;
	int socket; /* the program's, or -1 */
	bool has_thread, is_resting;
};

struct symbolizer *symbolizer_new(struct log *log)
{
	struct symbolizer *symbolizer = must_calloc(1, sizeof(*symbolizer));

	*symbolizer = (struct symbolizer){.lock = PTHREAD_MUTEX_INITIALIZER,
					  .changed = PTHREAD_COND_INITIALIZER,
					  .seed = random_id(),
					  .log = log,
					  .wake_fd = -1,
					  .socket = -1};
	STAILQ_INIT(&symbolizer->open);
	return symbolizer;
}

static void unlock_or_free(struct symbolizer *symbolizer)
{
	const bool is_used = symbolizer->log || symbolizer->has_thread;

	pthread_mutex_unlock(&symbolizer->lock);
	if (is_used)
		return;
	for (size_t i = 0; i < symbolizer->questions.count; i++) {
		struct question *question = symbolizer->questions.values[i];

		buffer_free(&question->guess.words);
		buffer_free(&question->answer.words);
		buffer_free(&question->frames);
		subject_release(question->subject);
	}
	map_free(&symbolizer->questions);
	map_free(&symbolizer->notes);
	free(symbolizer);
}

void symbolizer_free(struct symbolizer *symbolizer)
{
	pthread_mutex_lock(&symbolizer->lock);
	symbolizer->log = NULL;
	symbolizer->wake_fd = -1;
	if (symbolizer->socket >= 0)
		shutdown(symbolizer->socket, SHUT_RDWR);
	pthread_cond_broadcast(&symbolizer->changed);
	unlock_or_free(symbolizer);
}

/* Answers are kept for the next job, unless they are many or could be better then. */
struct symbolizer *symbolizer_rest(struct symbolizer *symbolizer)
{
	struct symbolizer *next = symbolizer;

	pthread_mutex_lock(&symbolizer->lock);
	if (symbolizer->notes.count || symbolizer->held_bytes > HELD_BYTES_MAX / 8) {
		next = symbolizer_new(symbolizer->log);
		next->wake_fd = symbolizer->wake_fd;
	}
	symbolizer->is_resting = true;
	pthread_cond_broadcast(&symbolizer->changed);
	pthread_mutex_unlock(&symbolizer->lock);
	if (next != symbolizer)
		symbolizer_free(symbolizer);
	return next;
}

size_t symbolizer_bytes(struct symbolizer *symbolizer)
{
	pthread_mutex_lock(&symbolizer->lock);
	const size_t bytes = symbolizer->held_bytes;
	pthread_mutex_unlock(&symbolizer->lock);
	return bytes;
}

void symbolizer_wake_by(struct symbolizer *symbolizer, int wake_fd)
{
	pthread_mutex_lock(&symbolizer->lock);
	symbolizer->wake_fd = wake_fd;
	pthread_mutex_unlock(&symbolizer->lock);
}

static void note(struct symbolizer *symbolizer, const char *text)
{
	struct map *notes = &symbolizer->notes;

	if (!symbolizer->log || notes->count == NOTES_MAX || map_find(notes, text, strlen(text)))
		return;
	map_add(notes, text, strlen(text), 1);
	log_line(symbolizer->log, "sites: %s", text);
}

static bool await_change(struct symbolizer *symbolizer, int64_t deadline_ns)
{
	const struct timespec deadline = timespec_of(deadline_ns);

	return !pthread_cond_clockwait(&symbolizer->changed, &symbolizer->lock, CLOCK_MONOTONIC,
				       &deadline);
}

/* What the thread alone touches. */
struct talk {
	struct helper helper;
	struct caller user;
	struct failure why;
	struct wire_header header;
	size_t size;
	char reply[WIRE_PAYLOAD_MAX + 1];
};

/* These three open the lock while they wait. */
static void end_program(struct symbolizer *symbolizer, struct talk *talk)
{
	symbolizer->socket = -1;
	pthread_mutex_unlock(&symbolizer->lock);
	if (talk->helper.pid)
		helper_end(&talk->helper, true);
	pthread_mutex_lock(&symbolizer->lock);
}

static bool start_program(struct symbolizer *symbolizer, struct talk *talk,
			  const struct caller *user)
{
	if (talk->helper.pid && talk->user.uid == user->uid && talk->user.gid == user->gid)
		return true;
	end_program(symbolizer, talk);
	talk->user = *user;
	pthread_mutex_unlock(&symbolizer->lock);

	const int error = helper_start(&talk->helper, INSPECTOR_PATH, SITES_MODE, user, &talk->why);

	pthread_mutex_lock(&symbolizer->lock);
	symbolizer->socket = error ? -1 : talk->helper.socket;
	return !error;
}

static bool exchange(struct symbolizer *symbolizer, struct talk *talk,
		     const struct question *question)
{
	const struct subject *subject = question->subject;
	struct pollfd readable = {.fd = talk->helper.socket, .events = POLLIN};

	pthread_mutex_unlock(&symbolizer->lock);
	for (int file = 0; file < SITES_FILES; file++)
		if (subject->files[file] >= 0)
			wire_send(readable.fd, WIRE_DATA, file, NULL, 0, subject->files[file]);
	wire_send(readable.fd, WIRE_REQUEST, subject->caller.pid, question->frames.data,
		  question->frames.size, -1);

	const bool is_stuck = poll(&readable, 1, STUCK_MS) <= 0;
	const ssize_t size = is_stuck ? -1
				      : wire_receive(readable.fd, &talk->header, talk->reply,
						     WIRE_PAYLOAD_MAX, NULL);

	pthread_mutex_lock(&symbolizer->lock);
	talk->size = size < 0 ? 0 : (size_t)size;
	talk->reply[talk->size] = '\0';
	if (size < 0)
		failure_set(&talk->why, "gputrace-inspect %s, so some sites are addresses",
			    is_stuck ? "was stuck" : "has failed");
	return size >= 0;
}

static bool has_failed_before(const struct symbolizer *symbolizer, uint64_t binary)
{
	for (size_t i = 0; i < symbolizer->failures; i++)
		if (symbolizer->failed_binaries[i] == binary)
			return true;
	return symbolizer->failures == FAILURES_MAX;
}

static void close_question(struct symbolizer *symbolizer, struct question *question, uint32_t depth,
			   const char *words, size_t size)
{
	question->answer.depth = depth;
	buffer_append(&question->answer.words, words, size);
	symbolizer->held_bytes += question->answer.words.capacity - question->frames.capacity;
	buffer_free(&question->frames);
	subject_release(question->subject);
	question->subject = NULL;
	question->is_answered = true;
}

static void close_with_guess(struct symbolizer *symbolizer, struct question *question)
{
	const struct answer *guess = &question->guess;

	close_question(symbolizer, question, guess->depth, guess->words.data, guess->words.size);
}

static void settle(struct symbolizer *symbolizer, struct talk *talk, struct question *question)
{
	if (has_failed_before(symbolizer, question->binary)) {
		close_with_guess(symbolizer, question);
	} else if (start_program(symbolizer, talk, &question->subject->caller) &&
		   exchange(symbolizer, talk, question)) {
		const size_t line = strlen(talk->reply), skipped = line + (line < talk->size);

		if (line)
			note(symbolizer, talk->reply);
		close_question(symbolizer, question, (uint32_t)talk->header.value,
			       talk->reply + skipped, talk->size - skipped);
	} else {
		note(symbolizer, talk->why.text);
		symbolizer->failed_binaries[symbolizer->failures++] = question->binary;
		close_with_guess(symbolizer, question);
		end_program(symbolizer, talk);
	}
}

static void *serve(void *argument)
{
	struct symbolizer *symbolizer = argument;
	SCOPED struct talk *talk = must_calloc(1, sizeof(*talk));

	pthread_setname_np(pthread_self(), "symbolizer");
	pthread_mutex_lock(&symbolizer->lock);
	while (talk->helper.pid || (symbolizer->log && !STAILQ_EMPTY(&symbolizer->open))) {
		struct question *question =
			symbolizer->log ? STAILQ_FIRST(&symbolizer->open) : NULL;

		if (question) {
			settle(symbolizer, talk, question);
			STAILQ_REMOVE_HEAD(&symbolizer->open, link);
			pthread_cond_broadcast(&symbolizer->changed);
			if (STAILQ_EMPTY(&symbolizer->open) && symbolizer->wake_fd >= 0)
				eventfd_write(symbolizer->wake_fd, 1);
		} else if (!symbolizer->log || symbolizer->is_resting ||
			   !await_change(symbolizer, monotonic_ns() + IDLE_NS)) {
			end_program(symbolizer, talk);
		}
	}
	symbolizer->has_thread = false;
	unlock_or_free(symbolizer);
	return NULL;
}

/* Without where the files are loaded, which differs from rank to rank. */
static uint64_t hash_of(const struct buffer *frames, uint64_t hash)
{
	struct place_frame frame;

	for (const char *at = frames->data;
	     place_frame_next(&at, frames->data + frames->size, &frame);)
		hash = hash_bytes((uint64_t[]){frame.address, frame.identity}, 2 * sizeof(uint64_t),
				  hash_bytes(frame.path, strlen(frame.path), hash));
	return hash;
}

/* False if no frame can be the program's. */
static bool make_guess(struct question *question, const struct buffer *frames)
{
	struct place_frame frame;

	for (const char *at = frames->data;
	     place_frame_next(&at, frames->data + frames->size, &frame); question->guess.depth++) {
		if (!is_runtimes_file(frame.path)) {
			place_frame_append(&question->guess.words, &frame);
			question->binary = frame.identity;
			return true;
		}
	}
	return false;
}

static void open_question(struct symbolizer *symbolizer, struct question *question,
			  struct subject *subject, const struct buffer *frames)
{
	const bool needs_symbols = make_guess(question, frames);

	if (needs_symbols && !symbolizer->has_thread)
		symbolizer->has_thread = !daemon_spawn(serve, symbolizer);
	question->asked_ns = monotonic_ns();
	question->subject = subject_hold(subject);
	buffer_append(&question->frames, frames->data, frames->size);
	symbolizer->held_bytes +=
		sizeof(*question) + question->guess.words.capacity + question->frames.capacity;
	if (needs_symbols && symbolizer->has_thread)
		STAILQ_INSERT_TAIL(&symbolizer->open, question, link);
	else
		close_with_guess(symbolizer, question);
	pthread_cond_broadcast(&symbolizer->changed);
}

struct question *symbolizer_ask(struct symbolizer *symbolizer, struct subject *subject,
				const struct buffer *frames)
{
	const uint64_t key[] = {hash_of(frames, symbolizer->seed), subject->caller.uid};

	pthread_mutex_lock(&symbolizer->lock);

	struct question *question = map_find(&symbolizer->questions, key, sizeof(key));

	symbolizer->is_resting = false;
	if (!question && symbolizer->held_bytes < HELD_BYTES_MAX) {
		question = map_add(&symbolizer->questions, key, sizeof(key), sizeof(*question));
		open_question(symbolizer, question, subject, frames);
	} else if (!question) {
		note(symbolizer, "there are too many, so calls from new ones have none");
	}
	pthread_mutex_unlock(&symbolizer->lock);
	return question;
}

const struct answer *symbolizer_answer(struct symbolizer *symbolizer,
				       const struct question *question, int64_t patience_ns)
{
	if (patience_ns && !question->is_answered) {
		const int64_t deadline_ns = monotonic_ns() + patience_ns;

		pthread_mutex_lock(&symbolizer->lock);
		while (!question->is_answered && await_change(symbolizer, deadline_ns))
			continue;
		pthread_mutex_unlock(&symbolizer->lock);
	}
	return question->is_answered ? &question->answer : NULL;
}

const struct answer *symbolizer_guess(const struct question *question)
{
	return &question->guess;
}

bool symbolizer_is_late(struct symbolizer *symbolizer)
{
	pthread_mutex_lock(&symbolizer->lock);

	const struct question *oldest = STAILQ_FIRST(&symbolizer->open);
	const bool is_late = oldest && monotonic_ns() - oldest->asked_ns > LATE_NS;

	if (is_late)
		note(symbolizer,
		     "the symbols take long to read, so until then new sites are addresses");
	pthread_mutex_unlock(&symbolizer->lock);
	return is_late;
}
