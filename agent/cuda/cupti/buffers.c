/*
 * CUPTI keeps a buffer back for as long as one of its records is incomplete, which on a busy
 * device is until it is full. So each buffer takes only as many records as the device lately got
 * through in BUFFER_SPAN_NS, and that bounds how late an event can be.
 */
#include "agent/cuda/cupti/buffers.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "lib/abi/clock.h"
#include "lib/abi/limits.h"

#define BUFFER_SPAN_NS (40 * (uint64_t)NS_PER_MS)
#define RECORDS_MAX 2048U
#define RECORD_BYTES 384U /* the largest, a kernel's, is about 230 */
#define BUFFER_BYTES_MIN (32 * KIB)
/* A buffer takes at least this share of the backlog, so that a long backlog needs few. */
#define BACKLOG_SHARE 4

struct buffer {
	TAILQ_ENTRY(buffer) link;
	uint64_t record_limit;
	_Alignas(8) uint8_t records[];
};

/* Protects the three below. CUPTI is never called under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, buffer) lent = TAILQ_HEAD_INITIALIZER(lent); /* oldest first */
static uint64_t room;
static uint64_t next_limit = 4;

static size_t bytes_for(uint64_t record_limit)
{
	return BUFFER_BYTES_MIN + record_limit * RECORD_BYTES;
}

void cuda_buffer_lend(uint8_t **records, size_t *size, size_t *record_limit)
{
	pthread_mutex_lock(&lock);
	const uint64_t wanted =
		room / BACKLOG_SHARE > next_limit ? room / BACKLOG_SHARE : next_limit;
	const uint64_t limit = wanted < RECORDS_MAX ? wanted : RECORDS_MAX;
	/* Zeroed, so that a copy's records end where CUPTI has stopped writing. */
	struct buffer *buffer = calloc(1, sizeof(*buffer) + bytes_for(limit));

	*records = buffer ? buffer->records : NULL;
	*size = buffer ? bytes_for(limit) : 0;
	*record_limit = limit;
	if (buffer) {
		buffer->record_limit = limit;
		room += limit;
		TAILQ_INSERT_TAIL(&lent, buffer, link);
	}
	pthread_mutex_unlock(&lock);
}

/* It falls at once but grows by steps, since a few short kernels say little about the next. */
static void adapt_limit(uint32_t count, uint64_t busy_ns)
{
	uint64_t limit = count * BUFFER_SPAN_NS / busy_ns;

	if (limit > next_limit)
		limit = count * UINT64_C(2) > next_limit ? count * UINT64_C(2) : next_limit;
	next_limit = limit < 1 ? 1 : limit > RECORDS_MAX ? RECORDS_MAX : limit;
}

static struct buffer *buffer_with(const uint8_t *records)
{
	struct buffer *buffer = TAILQ_FIRST(&lent);

	while (buffer && buffer->records != records)
		buffer = TAILQ_NEXT(buffer, link);
	return buffer;
}

bool cuda_buffer_is_ours(const uint8_t *records)
{
	pthread_mutex_lock(&lock);
	const bool is_ours = buffer_with(records);

	pthread_mutex_unlock(&lock);
	return is_ours;
}

void cuda_buffer_return(const uint8_t *records, uint32_t count, uint64_t busy_ns)
{
	pthread_mutex_lock(&lock);
	struct buffer *buffer = buffer_with(records);

	if (buffer) {
		TAILQ_REMOVE(&lent, buffer, link);
		room -= buffer->record_limit;
	}
	if (busy_ns)
		adapt_limit(count, busy_ns);
	pthread_mutex_unlock(&lock);
	free(buffer);
}

uint64_t cuda_buffers_room(void)
{
	pthread_mutex_lock(&lock);
	const uint64_t records = room;

	pthread_mutex_unlock(&lock);
	return records;
}

uint8_t *cuda_buffer_copy(unsigned index, size_t *size)
{
	pthread_mutex_lock(&lock);
	const struct buffer *buffer = TAILQ_FIRST(&lent);

	while (buffer && index--)
		buffer = TAILQ_NEXT(buffer, link);
	*size = buffer ? bytes_for(buffer->record_limit) : 0;
	uint8_t *copy = buffer ? malloc(*size) : NULL;

	if (copy)
		memcpy(copy, buffer->records, *size);
	pthread_mutex_unlock(&lock);
	return copy;
}
