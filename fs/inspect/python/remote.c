#include "fs/inspect/python/remote.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "lib/base/memory.h"

#define PIECES_IN_A_CALL 256 /* so that a byte can number them */
#define PAGE_BYTES 4096	     /* or a part of a page */

bool remote_read(pid_t pid, uint64_t address, void *bytes, size_t size)
{
	const struct iovec here = {bytes, size}, there = {(void *)address, size};
	const ssize_t done = process_vm_readv(pid, &here, 1, &there, 1, 0);

	if (done >= 0 && (size_t)done != size)
		errno = EFAULT;
	return (size_t)done == size;
}

void batch_add(struct batch *batch, uint64_t address, size_t size)
{
	if (batch->count == batch->capacity) {
		batch->capacity = 2 * batch->capacity + 16;
		batch->pieces = must_realloc(batch->pieces, batch->capacity, sizeof(struct piece));
	}
	batch->pieces[batch->count++] = (struct piece){.address = address, .size = size};
}

/* What is read for one piece, or for several that lie on one page. */
struct span {
	uint64_t start, end;
	const char *bytes; /* NULL if it could not be read */
};

static bool is_on_page(uint64_t start, uint64_t end, uint64_t page)
{
	return start / PAGE_BYTES == page && (end - 1) / PAGE_BYTES == page;
}

/* The kernel takes longer to find a page than to copy it. Returns how many spans there are. */
static size_t join_pieces(const struct piece *pieces, size_t count, struct span *spans,
			  uint8_t *span_of)
{
	uint8_t by_page[PIECES_IN_A_CALL] = {0}; /* a guess */
	size_t span_count = 0;

	for (size_t i = 0; i < count; i++) {
		const uint64_t start = pieces[i].address, end = start + pieces[i].size;
		const uint64_t page = start / PAGE_BYTES;
		uint8_t *guess = &by_page[page % PIECES_IN_A_CALL];
		struct span *span = &spans[*guess];

		if (span_count && is_on_page(start, end, page) &&
		    is_on_page(span->start, span->end, page)) {
			span->start = MIN(span->start, start);
			span->end = MAX(span->end, end);
		} else {
			*guess = (uint8_t)span_count++;
			spans[*guess] = (struct span){start, end, NULL};
		}
		span_of[i] = *guess;
	}
	return span_count;
}

/* Reads them up to one that fails. Returns how many it has dealt with. */
static size_t read_spans(pid_t pid, struct span *spans, size_t count, struct buffer *bytes)
{
	struct iovec here = {bytes->data + bytes->size, 0}, there[PIECES_IN_A_CALL];

	for (size_t i = 0; i < count; i++) {
		there[i] = (struct iovec){(void *)spans[i].start, spans[i].end - spans[i].start};
		here.iov_len += there[i].iov_len;
	}

	const ssize_t done = process_vm_readv(pid, &here, 1, there, count, 0);
	size_t left = done < 0 ? 0 : (size_t)done;

	if (done < 0 && errno != EFAULT)
		return count;
	for (size_t i = 0; i < count; i++) {
		if (left < there[i].iov_len)
			return i + 1;
		spans[i].bytes = bytes->data + bytes->size;
		bytes->size += there[i].iov_len;
		left -= there[i].iov_len;
	}
	return count;
}

static void read_pieces(pid_t pid, struct piece *pieces, size_t count, struct buffer *bytes)
{
	struct span spans[PIECES_IN_A_CALL];
	uint8_t span_of[PIECES_IN_A_CALL];
	const size_t span_count = join_pieces(pieces, count, spans, span_of);

	for (size_t at = 0; at < span_count;)
		at += read_spans(pid, spans + at, span_count - at, bytes);
	for (size_t i = 0; i < count; i++) {
		const struct span *span = &spans[span_of[i]];

		pieces[i].bytes =
			span->bytes ? span->bytes + (pieces[i].address - span->start) : NULL;
	}
}

void batch_read(struct batch *batch, pid_t pid)
{
	size_t most = 0;

	for (size_t i = 0; i < batch->count; i++)
		most += MAX(batch->pieces[i].size, PAGE_BYTES);
	batch->bytes.size = 0;
	buffer_reserve(&batch->bytes, most);
	for (size_t at = 0; at < batch->count; at += PIECES_IN_A_CALL)
		read_pieces(pid, batch->pieces + at, MIN(batch->count - at, PIECES_IN_A_CALL),
			    &batch->bytes);
}

void batch_free(struct batch *batch)
{
	free(batch->pieces);
	buffer_free(&batch->bytes);
}

void trail_begin(struct trail *trail, pid_t pid)
{
	const struct batch spare = trail->ahead;

	*trail = (struct trail){.pid = pid, .ahead = trail->taken, .taken = spare};
	trail->taken.count = 0;
	batch_read(&trail->ahead, pid);
}

bool trail_read(struct trail *trail, uint64_t address, void *bytes, size_t size)
{
	batch_add(&trail->taken, address, size);
	for (size_t i = trail->next; i < trail->ahead.count; i++) {
		const struct piece *piece = &trail->ahead.pieces[i];

		if (piece->address == address && piece->size == size && piece->bytes) {
			memcpy(bytes, piece->bytes, size);
			trail->next = i + 1;
			return true;
		}
	}
	return remote_read(trail->pid, address, bytes, size);
}

void trail_free(struct trail *trail)
{
	batch_free(&trail->ahead);
	batch_free(&trail->taken);
}
