#include "tests/doubles/device/device.h"

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "lib/abi/clock.h"

struct task {
	STAILQ_ENTRY(task) link;
	device_code *code;
	void *argument; /* or where a copy goes */
	const void *from;
	int value;
	size_t bytes;
	struct marker *marker;
	unsigned placing; /* only a marker's latest counts */
};

struct graph {
	STAILQ_HEAD(, task) tasks;
};

struct queue {
	LIST_ENTRY(queue) link;
	int device;
	bool closing;
	struct graph pending;
	struct graph *capture;
	pthread_t thread;
};

struct marker {
	int device;
	unsigned resets; /* of its device, when it was made */
	unsigned placed, reached;
	int64_t stamp;
};

/* A kernel, or a piece of device memory. */
struct entry {
	LIST_ENTRY(entry) link;
	const char *address;
	size_t bytes;
	const struct device_image *image;
	char name[];
};

_Thread_local int current_device;

/* One lock guards everything, and one condition announces every change. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, queue) queues;
static LIST_HEAD(entries, entry) kernels, memories;
static struct {
	struct queue *default_queue;
	bool faulted;
	unsigned resets;
} devices[DEVICE_COUNT];
static int markers_made, captures;

static void unlock(const int *unused)
{
	(void)unused;
	pthread_mutex_unlock(&lock);
}

#define LOCKED __attribute__((cleanup(unlock), unused)) const int held = pthread_mutex_lock(&lock)

void device_misused(const char *how)
{
	fprintf(stderr, "the double was misused: %s\n", how);
	abort();
}

static void *zeroed(size_t bytes)
{
	void *memory = calloc(1, bytes);

	if (!memory)
		abort();
	return memory;
}

static enum outcome health(int device)
{
	return devices[device].faulted ? FAULTED : DONE;
}

static struct entry *add_entry(struct entries *list, const void *address, size_t bytes,
			       const char *name)
{
	struct entry *entry = zeroed(sizeof(*entry) + strlen(name) + 1);

	entry->address = address;
	entry->bytes = bytes;
	memcpy(entry->name, name, strlen(name));
	LIST_INSERT_HEAD(list, entry, link);
	return entry;
}

static struct entry *find_entry(const struct entries *list, const char *address)
{
	struct entry *entry = LIST_FIRST(list);

	while (entry && (uintptr_t)address - (uintptr_t)entry->address >= entry->bytes)
		entry = LIST_NEXT(entry, link);
	return entry;
}

void *memory_allocate(size_t bytes)
{
	LOCKED;
	return (void *)add_entry(&memories, zeroed(bytes), bytes, "")->address;
}

void memory_free(void *memory)
{
	LOCKED;
	struct entry *entry = find_entry(&memories, memory);

	if (entry) {
		LIST_REMOVE(entry, link);
		free(entry);
		free(memory);
	}
}

bool memory_is_on_device(const void *pointer)
{
	LOCKED;
	return find_entry(&memories, pointer);
}

void kernel_register(const struct device_image *image, const void *handle, const char *name)
{
	LOCKED;
	add_entry(&kernels, handle, 1, name)->image = image;
}

void kernel_unload_image(const struct device_image *image)
{
	LOCKED;
	for (struct entry *entry = LIST_FIRST(&kernels); entry; entry = LIST_NEXT(entry, link))
		if (entry->image == image)
			entry->bytes = 0;
}

const char *kernel_name(const void *handle)
{
	LOCKED;
	const struct entry *entry = find_entry(&kernels, handle);

	return entry ? entry->name : NULL;
}

/* Returns whether it faulted. */
static bool run_task(const struct task *task)
{
	if (task->from)
		memmove(task->argument, task->from, task->bytes);
	else if (task->bytes)
		memset(task->argument, task->value, task->bytes);
	return task->code && task->code(task->argument);
}

static void *run_queue(void *argument)
{
	struct queue *queue = argument;
	/* Each device's clock has an origin of its own, days from the host's. */
	const int64_t origin = (queue->device + 1) * NS_PER_S * 1000000;
	LOCKED;

	while (!queue->closing) {
		struct task *task = STAILQ_FIRST(&queue->pending.tasks);

		if (!task) {
			pthread_cond_wait(&changed, &lock);
			continue;
		}
		if (task->marker && task->placing == task->marker->placed) {
			task->marker->stamp = origin + monotonic_ns();
			task->marker->reached = task->placing;
		} else {
			pthread_mutex_unlock(&lock);
			const bool faulted = run_task(task);

			pthread_mutex_lock(&lock);
			devices[queue->device].faulted |= faulted;
		}
		STAILQ_REMOVE_HEAD(&queue->pending.tasks, link);
		free(task);
		pthread_cond_broadcast(&changed);
	}
	return NULL;
}

static struct queue *new_queue(void)
{
	struct queue *queue = zeroed(sizeof(*queue));

	queue->device = current_device;
	STAILQ_INIT(&queue->pending.tasks);
	LIST_INSERT_HEAD(&queues, queue, link);
	if (pthread_create(&queue->thread, NULL, run_queue, queue))
		abort();
	return queue;
}

struct queue *queue_create(void)
{
	LOCKED;
	return new_queue();
}

struct queue *queue_find(const void *handle)
{
	LOCKED;
	struct queue *queue = LIST_FIRST(&queues);

	if (!handle && !devices[current_device].default_queue)
		devices[current_device].default_queue = new_queue();
	if (!handle)
		return devices[current_device].default_queue;
	while (queue && queue != handle)
		queue = LIST_NEXT(queue, link);
	return queue;
}

int queue_device(const struct queue *queue)
{
	return queue ? queue->device : -1;
}

static enum outcome submit(struct queue *queue, struct task task)
{
	if (!queue)
		return BAD_HANDLE;
	if (devices[queue->device].faulted)
		return FAULTED;
	struct graph *graph = queue->capture ? queue->capture : &queue->pending;
	struct task *copy = zeroed(sizeof(*copy));

	*copy = task;
	STAILQ_INSERT_TAIL(&graph->tasks, copy, link);
	pthread_cond_broadcast(&changed);
	return DONE;
}

enum outcome kernel_launch(const void *handle, void **arguments, struct queue *queue)
{
	LOCKED;
	const struct entry *kernel = find_entry(&kernels, handle);
	struct task task = {0};

	if (!kernel)
		return BAD_HANDLE;
	if (kernel->image->magic == IMAGE_MAGIC && arguments)
		task = (struct task){.code = kernel->image->code, .argument = *(void **)*arguments};
	return submit(queue, task);
}

enum outcome queue_copy(struct queue *queue, void *to, const void *from, int value, size_t bytes)
{
	LOCKED;
	return submit(queue,
		      (struct task){.argument = to, .from = from, .value = value, .bytes = bytes});
}

static enum outcome state_of(const struct queue *queue)
{
	if (!queue)
		return BAD_HANDLE;
	return STAILQ_EMPTY(&queue->pending.tasks) ? health(queue->device) : NOT_READY;
}

enum outcome queue_query(struct queue *queue)
{
	LOCKED;
	return state_of(queue);
}

enum outcome queue_wait(struct queue *queue)
{
	LOCKED;
	while (state_of(queue) == NOT_READY)
		pthread_cond_wait(&changed, &lock);
	return state_of(queue);
}

enum outcome queue_destroy(struct queue *queue)
{
	if (queue_wait(queue) == BAD_HANDLE)
		return BAD_HANDLE;
	pthread_mutex_lock(&lock);
	LIST_REMOVE(queue, link);
	queue->closing = true;
	pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
	pthread_join(queue->thread, NULL);
	free(queue);
	return DONE;
}

enum outcome device_wait(void)
{
	LOCKED;
	for (struct queue *queue = LIST_FIRST(&queues); queue;) {
		if (queue->device == current_device && state_of(queue) == NOT_READY) {
			pthread_cond_wait(&changed, &lock);
			queue = LIST_FIRST(&queues);
		} else {
			queue = LIST_NEXT(queue, link);
		}
	}
	return health(current_device);
}

void device_reset(void)
{
	device_wait();
	LOCKED;
	devices[current_device].faulted = false;
	devices[current_device].resets++;
}

enum outcome capture_begin(struct queue *queue)
{
	LOCKED;
	if (!queue || queue->capture)
		return BAD_HANDLE;
	queue->capture = zeroed(sizeof(*queue->capture));
	STAILQ_INIT(&queue->capture->tasks);
	captures++;
	return DONE;
}

bool capture_is_on(const struct queue *queue)
{
	LOCKED;
	return queue && queue->capture;
}

bool capture_is_on_anywhere(void)
{
	LOCKED;
	return captures;
}

struct graph *capture_end(struct queue *queue)
{
	LOCKED;
	struct graph *graph = queue ? queue->capture : NULL;

	if (graph) {
		queue->capture = NULL;
		captures--;
	}
	return graph;
}

size_t graph_size(const struct graph *graph)
{
	size_t size = 0;

	for (struct task *task = STAILQ_FIRST(&graph->tasks); task; task = STAILQ_NEXT(task, link))
		size++;
	return size;
}

enum outcome graph_launch(const struct graph *graph, struct queue *queue)
{
	LOCKED;
	enum outcome outcome = graph ? DONE : BAD_HANDLE;

	for (struct task *task = graph ? STAILQ_FIRST(&graph->tasks) : NULL; task && !outcome;
	     task = STAILQ_NEXT(task, link))
		outcome = submit(queue, *task);
	return outcome;
}

enum outcome marker_create(struct marker **marker)
{
	LOCKED;
	const char *limit = getenv("DOUBLE_MARKER_LIMIT");

	if (limit && markers_made >= strtol(limit, NULL, 10))
		return EXHAUSTED;
	markers_made++;
	*marker = zeroed(sizeof(**marker));
	(*marker)->device = current_device;
	(*marker)->resets = devices[current_device].resets;
	return DONE;
}

int double_markers_made(void)
{
	LOCKED;
	return markers_made;
}

int marker_device(const struct marker *marker)
{
	return marker ? marker->device : -1;
}

static enum outcome progress_of(const struct marker *marker)
{
	if (!marker)
		return BAD_HANDLE;
	if (marker->resets != devices[marker->device].resets)
		device_misused("a marker from before a reset");
	return marker->reached == marker->placed ? health(marker->device) : NOT_READY;
}

enum outcome marker_place(struct marker *marker, struct queue *queue)
{
	LOCKED;
	if (progress_of(marker) == BAD_HANDLE || queue_device(queue) != marker->device)
		return BAD_HANDLE;
	const enum outcome outcome =
		submit(queue, (struct task){.marker = marker, .placing = marker->placed + 1});

	marker->placed += outcome == DONE;
	return outcome;
}

enum outcome marker_query(struct marker *marker)
{
	LOCKED;
	return progress_of(marker);
}

enum outcome marker_wait(struct marker *marker)
{
	LOCKED;
	while (progress_of(marker) == NOT_READY)
		pthread_cond_wait(&changed, &lock);
	return progress_of(marker);
}

enum outcome marker_distance(struct marker *from, struct marker *to, double unit_ns, float *units)
{
	LOCKED;
	if (!from || !to || !from->placed || !to->placed || from->device != to->device)
		return BAD_HANDLE;
	const enum outcome outcome = progress_of(from) ? progress_of(from) : progress_of(to);

	if (outcome == DONE)
		*units = (float)((double)(to->stamp - from->stamp) / unit_ns);
	return outcome;
}
