#include "fs/inspect/stacks/space.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/base/memory.h"

struct placed_image {
	struct image *image; /* NULL until it is needed */
	uint64_t bias;
};

void space_close(struct space *space)
{
	if (space->memory >= 0)
		close(space->memory);
	mappings_free(&space->mappings);
	free(space->images);
	*space = (struct space){.memory = -1};
}

int space_survey(struct space *space, pid_t pid)
{
	/* The kernel checks this as it does ptrace itself. */
	struct space fresh = {pid,
			      .memory = open(proc_path(pid, "mem").text, O_RDONLY | O_CLOEXEC)};
	const int error = fresh.memory < 0 ? -errno : 0;

	if (!error)
		mappings_read(&fresh.mappings, pid);
	if (!fresh.mappings.count && (!error || proc_has_ended(pid))) {
		space_close(&fresh);
		return -ESRCH;
	}
	fresh.images = must_calloc(fresh.mappings.count, sizeof(*fresh.images));
	space_close(space);
	*space = fresh;
	return error;
}

bool space_has_code(const struct space *space, uint64_t address)
{
	const struct mapping *mapping = mapping_at(&space->mappings, address);

	return mapping && mapping->is_code;
}

struct spot *space_spot(struct space *space, uint64_t address)
{
	const struct mapping *mapping = mapping_at(&space->mappings, address);

	if (!mapping || !mapping->is_code) {
		space->has_missed = true;
		return NULL;
	}

	struct placed_image *placed = &space->images[mapping - space->mappings.list];

	if (!placed->image) {
		placed->image = image_of(space->pid, space->memory, &space->mappings, mapping);
		placed->bias = image_bias(placed->image, mapping);
	}
	return placed->image->binary ? image_spot(placed->image, address - placed->bias) : NULL;
}

size_t space_read(const struct space *space, uint64_t address, void *bytes, size_t size)
{
	const struct iovec here = {bytes, size}, there = {(void *)(uintptr_t)address, size};
	ssize_t count = process_vm_readv(space->pid, &here, 1, &there, 1, 0);

	/* Some containers forbid that call, and leave this slower way. */
	if (count < 0 && errno != EFAULT)
		count = pread(space->memory, bytes, size, (off_t)address);
	return count < 0 ? 0 : (size_t)count;
}

size_t space_room_above(const struct space *space, uint64_t address)
{
	const struct mapping *mapping = mapping_at(&space->mappings, address);

	return mapping ? mapping->end - address : SIZE_MAX;
}
