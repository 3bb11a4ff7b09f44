/*
 * CUPTI keeps a buffer back for as long as one of its records is incomplete, which on a busy
 * device is until it is full. So each buffer takes only as many records as the device lately got
 * through in BUFFER_SPAN_NS, and that bounds how late an event can be.
 */
#include "agent/cuda/buffers.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "lib/abi/clock.h"
#include "lib/abi/limits.h"

#define BUFFER_SPAN_NS (40 * (uint64_t)NS_PER_MS)
#define RECORDS_MAX 2048U
#define RECORD_BYTES 384U /* the largest, a kernel's, is about 230 */
#define BUFFER_BYTES_MIN (32 * KIB)

struct buffer {
	LIST_ENTRY(buffer) link;
	uint64_t record_limit;
	_Alignas(8) uint8_t records[];
};

/* Protects the three below. CUPTI is never called under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, buffer) lent;
static uint64_t room;
static uint64_t next_limit = 4;

void cuda_buffer_lend(uint8_t **records, size_t *size, size_t *record_limit)
{
	pthread_mutex_lock(&lock);
	const size_t bytes = BUFFER_BYTES_MIN + next_limit * RECORD_BYTES;
	struct buffer *buffer = malloc(sizeof(*buffer) + bytes);

	*records = buffer ? buffer->records : NULL;
	*size = buffer ? bytes : 0;
	*record_limit = next_limit;
	if (buffer) {
		buffer->record_limit = next_limit;
		room += next_limit;
		LIST_INSERT_HEAD(&lent, buffer, link);
	}
	pthread_mutex_unlock(&lock);
}

/* It falls at once but grows by steps, since a few short kernels say little about the next. */
static void adapt_limit(uint32_t count, uint64_t span_ns)
{
	uint64_t limit = count * BUFFER_SPAN_NS / span_ns;

	if (limit > next_limit)
		limit = count * UINT64_C(2) > next_limit ? count * UINT64_C(2) : next_limit;
	next_limit = limit < 1 ? 1 : limit > RECORDS_MAX ? RECORDS_MAX : limit;
}

void cuda_buffer_return(const uint8_t *records, uint32_t count, uint64_t span_ns)
{
	struct buffer *buffer;

	pthread_mutex_lock(&lock);
	buffer = LIST_FIRST(&lent);
	while (buffer && buffer->records != records)
		buffer = LIST_NEXT(buffer, link);
	if (buffer) {
		LIST_REMOVE(buffer, link);
		room -= buffer->record_limit;
	}
	if (span_ns)
		adapt_limit(count, span_ns);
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
