#include "agent/opencl/memory.h"

#include <search.h>
#include <stdlib.h>

#include "agent/core/base/map.h"
#include "agent/core/work.h"

/* An address can be mapped several times at once. An unmap is taken for that of the latest. */
struct mapping {
	size_t written_back;
	struct mapping *earlier;
	unsigned depth;
};
/* A buffer that is released while it is mapped leaves its mapping behind. */
#define MAPPINGS_DEPTH_MAX 64

/* Guards the mappings' lists. */
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct agent_map mappings; /* the latest, by address */

struct allocation {
	uintptr_t start, end;
};

/* Guards the tree of SVM allocations. */
static pthread_mutex_t svm_lock = PTHREAD_MUTEX_INITIALIZER;
static void *svm_tree;

void opencl_copy_made(struct opencl_call *call, enum copy_kind kind, size_t bytes)
{
	struct opencl_command command = {
		.work = {.type = EVENT_COPY, .name = call->name, .kind = kind, .bytes = bytes}};

	call->bytes = (int64_t)bytes;
	opencl_command_follow(call, &command);
}

/* With the lock. NULL if memory ran out. */
static struct mapping *add_mapping(uintptr_t address)
{
	struct mapping *latest = (struct mapping *)agent_map_get(&mappings, address);

	if (latest && latest->depth == MAPPINGS_DEPTH_MAX)
		return latest;

	struct mapping *mapping = malloc(sizeof(*mapping));

	if (mapping)
		*mapping = (struct mapping){.depth = latest ? latest->depth + 1 : 1,
					    .earlier = latest};
	if (mapping && agent_map_set(&mappings, address, (uintptr_t)mapping))
		return mapping;
	free(mapping);
	return NULL;
}

static void push_mapping(const void *pointer, size_t written_back)
{
	pthread_mutex_lock(&mappings_lock);
	struct mapping *mapping = add_mapping((uintptr_t)pointer);

	if (mapping)
		mapping->written_back = written_back;
	else
		agent_count_lost(written_back != 0);
	pthread_mutex_unlock(
		&mappings_lock); /* NOLINT(clang-analyzer-unix.Malloc): the map has it */
}

static size_t pop_mapping(const void *pointer)
{
	pthread_mutex_lock(&mappings_lock);
	struct mapping *mapping = (struct mapping *)agent_map_get(&mappings, (uintptr_t)pointer);
	const size_t written_back = mapping ? mapping->written_back : 0;

	if (mapping && agent_map_set(&mappings, (uintptr_t)pointer, (uintptr_t)mapping->earlier))
		free(mapping);
	pthread_mutex_unlock(&mappings_lock);
	return written_back;
}

void opencl_mapped(struct opencl_call *call, const void *pointer, cl_map_flags flags, size_t bytes)
{
	const bool writes = flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION);

	if (pointer)
		push_mapping(pointer, writes ? bytes : 0);
	if (!(flags & CL_MAP_WRITE_INVALIDATE_REGION))
		opencl_copy_made(call, COPY_D2H, bytes);
}

void opencl_unmapped(struct opencl_call *call, const void *pointer)
{
	const size_t bytes = pointer ? pop_mapping(pointer) : 0;

	if (bytes)
		opencl_copy_made(call, COPY_H2D, bytes);
}

void opencl_migrated(struct opencl_call *call, cl_mem_migration_flags flags, size_t bytes)
{
	if (!(flags & CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED))
		opencl_copy_made(call, flags & CL_MIGRATE_MEM_OBJECT_HOST ? COPY_D2H : COPY_H2D,
				 bytes);
}

size_t opencl_region_bytes(cl_mem image, const size_t *region)
{
	size_t element = 1;

	if (!region || (image && opencl_real()->clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE,
							       sizeof(element), &element, NULL)))
		return 0;
	return element * region[0] * region[1] * region[2];
}

size_t opencl_objects_bytes(cl_uint count, const cl_mem *objects)
{
	size_t total = 0, size;

	for (cl_uint i = 0; i < count; i++)
		if (!opencl_real()->clGetMemObjectInfo(objects[i], CL_MEM_SIZE, sizeof(size), &size,
						       NULL))
			total += size;
	return total;
}

/* Ranges that overlap are equal, so that any address inside an allocation finds it. */
static int compare_ranges(const void *left, const void *right)
{
	const struct allocation *a = left, *b = right;

	return (a->start >= b->end) - (b->start >= a->end);
}

/* The caller holds svm_lock. */
static struct allocation *find_overlap(const void *pointer, size_t size)
{
	const struct allocation range = {(uintptr_t)pointer, (uintptr_t)pointer + size};
	struct allocation **found = tfind(&range, &svm_tree, compare_ranges);

	return found ? *found : NULL;
}

/* The caller holds svm_lock. */
static void forget_overlaps(const void *pointer, size_t size)
{
	struct allocation *allocation;

	while ((allocation = find_overlap(pointer, size))) {
		tdelete(allocation, &svm_tree, compare_ranges);
		free(allocation);
	}
}

void opencl_svm_allocated(const void *pointer, size_t size)
{
	struct allocation *allocation = size ? malloc(sizeof(*allocation)) : NULL;

	if (!allocation)
		return;
	*allocation = (struct allocation){(uintptr_t)pointer, (uintptr_t)pointer + size};
	pthread_mutex_lock(&svm_lock);
	forget_overlaps(pointer, size); /* freed while the agent was detached */
	if (!tsearch(allocation, &svm_tree, compare_ranges))
		free(allocation);
	pthread_mutex_unlock(&svm_lock); /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
}

void opencl_svm_freed(cl_uint count, void *const *pointers)
{
	pthread_mutex_lock(&svm_lock);
	for (cl_uint i = 0; i < count; i++)
		forget_overlaps(pointers[i], 1);
	pthread_mutex_unlock(&svm_lock);
}

/* The size of the allocation that holds an address, or 0. */
static size_t allocation_size(const void *pointer)
{
	pthread_mutex_lock(&svm_lock);
	const struct allocation *allocation = find_overlap(pointer, 1);
	const size_t size = allocation ? allocation->end - allocation->start : 0;
	pthread_mutex_unlock(&svm_lock);
	return size;
}

enum copy_kind opencl_svm_copy_kind(const void *to, const void *from)
{
	return gpu_copy_kind(allocation_size(from), allocation_size(to));
}

size_t opencl_svm_bytes(cl_uint count, const void *const *pointers, const size_t *sizes)
{
	size_t total = 0;

	for (cl_uint i = 0; i < count; i++)
		total += sizes && sizes[i] ? sizes[i] : allocation_size(pointers[i]);
	return total;
}

/* Another thread may have been halfway through a change of the tree. */
void opencl_memory_forked(void)
{
	pthread_mutex_init(&mappings_lock, NULL);
	pthread_mutex_init(&svm_lock, NULL);
	svm_tree = NULL;
}
