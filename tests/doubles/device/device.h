/*
 * The simulated devices behind the HIP and CNRT doubles. Each queue is a thread that runs its
 * tasks in order, so work really completes later than its call. A use that the vendors leave
 * undefined ends the process.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "tests/doubles/device/image.h"

#define DEVICE_COUNT 2

enum outcome {
	DONE,
	NOT_READY,
	BAD_HANDLE,
	FAULTED, /* a kernel has failed, and the device is of no use until a reset */
	EXHAUSTED,
	OUTCOME_COUNT
};

struct queue;
struct marker;
struct graph;

extern _Thread_local int current_device;

_Noreturn void device_misused(const char *how);
enum outcome device_wait(void);
void device_reset(void);

void *memory_allocate(size_t bytes);
void memory_free(void *memory);
bool memory_is_on_device(const void *pointer);

/* `handle` stands for the kernel `name` of the image until that is unloaded. */
void kernel_register(const struct device_image *image, const void *handle, const char *name);
void kernel_unload_image(const struct device_image *image);
const char *kernel_name(const void *handle);
enum outcome kernel_launch(const void *handle, void **arguments, struct queue *queue);

struct queue *queue_create(void);
/* The current device's default queue for NULL, and NULL for a handle that is no queue. */
struct queue *queue_find(const void *handle);
int queue_device(const struct queue *queue);
enum outcome queue_destroy(struct queue *queue);
enum outcome queue_query(struct queue *queue);
enum outcome queue_wait(struct queue *queue);
/* With no source it fills with `value`. */
enum outcome queue_copy(struct queue *queue, void *to, const void *from, int value, size_t bytes);

enum outcome capture_begin(struct queue *queue);
bool capture_is_on(const struct queue *queue);
bool capture_is_on_anywhere(void);
struct graph *capture_end(struct queue *queue);
size_t graph_size(const struct graph *graph);
enum outcome graph_launch(const struct graph *graph, struct queue *queue);

/* No more than DOUBLE_MARKER_LIMIT can be made, if that variable is set. */
enum outcome marker_create(struct marker **marker);
int marker_device(const struct marker *marker);
enum outcome marker_place(struct marker *marker, struct queue *queue);
enum outcome marker_query(struct marker *marker);
enum outcome marker_wait(struct marker *marker);
enum outcome marker_distance(struct marker *from, struct marker *to, double unit_ns, float *units);
