#include "fs/inspect/python/remote.h"

#include <errno.h>
#include <sys/uio.h>

#include "lib/base/memory.h"

#define PIECES_IN_A_CALL 256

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

/* Reads the first few, up to one that fails. Returns how many it has dealt with. */
static size_t read_some(pid_t pid, struct piece *pieces, size_t count, struct buffer *bytes)
{
	struct iovec here = {bytes->data + bytes->size, 0}, there[PIECES_IN_A_CALL];
	const size_t asked = count < PIECES_IN_A_CALL ? count : PIECES_IN_A_CALL;

	for (size_t i = 0; i < asked; i++) {
		there[i] = (struct iovec){(void *)pieces[i].address, pieces[i].size};
		here.iov_len += pieces[i].size;
	}

	const ssize_t done = process_vm_readv(pid, &here, 1, there, asked, 0);
	size_t left = done < 0 ? 0 : (size_t)done;

	if (done < 0 && errno != EFAULT)
		return count;
	for (size_t i = 0; i < asked; i++) {
		if (left < pieces[i].size)
			return i + 1;
		pieces[i].bytes = bytes->data + bytes->size;
		bytes->size += pieces[i].size;
		left -= pieces[i].size;
	}
	return asked;
}

void batch_read(struct batch *batch, pid_t pid)
{
	size_t total = 0;

	for (size_t i = 0; i < batch->count; i++) {
		batch->pieces[i].bytes = NULL;
		total += batch->pieces[i].size;
	}
	batch->bytes.size = 0;
	buffer_reserve(&batch->bytes, total);
	for (size_t at = 0; at < batch->count;)
		at += read_some(pid, batch->pieces + at, batch->count - at, &batch->bytes);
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
