#include "agent/opencl/device/queue.h"

#include <stdlib.h>

#include "agent/core/base/map.h"
#include "agent/core/devices.h"

#define DEVICES_SEARCHED 64
#define DEVICE_PCI_BUS_INFO 0x410F /* of cl_khr_pci_bus_info, which older headers lack */

struct opencl_queue *_Atomic opencl_queues;
_Atomic uint32_t opencl_generation = 1;

static struct agent_map queue_by_handle;

/* Guards `devices`, and additions to the queues. It is never held across the runtime. */
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static struct opencl_device *devices;

/* The device's place in its platform's list; for a sub-device, the length of that list. */
static int64_t place_in_platform(cl_device_id handle)
{
	const cl_icd_dispatch *real = opencl_real();
	cl_device_id listed[DEVICES_SEARCHED];
	cl_platform_id platform;
	cl_uint count;

	if (real->clGetDeviceInfo(handle, CL_DEVICE_PLATFORM, sizeof(platform), &platform, NULL) ||
	    real->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, DEVICES_SEARCHED, listed, &count))
		return 0;
	for (cl_uint i = 0; i < count && i < DEVICES_SEARCHED; i++)
		if (listed[i] == handle)
			return i;
	return count;
}

static bool number_is_taken(int64_t number)
{
	for (const struct opencl_device *device = devices; device; device = device->next)
		if (device->number == number)
			return true;
	return false;
}

/* The caller holds registry_lock. */
static struct opencl_device *device_record(cl_device_id handle, int64_t number)
{
	struct opencl_device *device;

	for (device = devices; device; device = device->next)
		if (device->handle == handle)
			return device;
	while (number_is_taken(number))
		number++;
	device = malloc(sizeof(*device));
	if (device) {
		*device =
			(struct opencl_device){.next = devices, .handle = handle, .number = number};
		devices = device;
	}
	return device;
}

struct opencl_queue *opencl_known_queue(cl_command_queue handle)
{
	return handle ? (struct opencl_queue *)agent_map_get(&queue_by_handle, (uintptr_t)handle)
		      : NULL;
}

/* The caller holds registry_lock. */
static struct opencl_queue *queue_record(cl_command_queue handle)
{
	struct opencl_queue *queue = opencl_known_queue(handle);

	if (queue)
		return queue;
	queue = calloc(1, sizeof(*queue));
	if (!queue)
		return NULL;
	pthread_mutex_init(&queue->lock, NULL);
	pthread_mutex_init(&queue->collector, NULL);
	if (!agent_map_set(&queue_by_handle, (uintptr_t)handle, (uintptr_t)queue)) {
		free(queue);
		return NULL;
	}
	queue->next = opencl_queues;
	opencl_queues = queue;
	return queue;
}

static uint64_t address_of(cl_device_id handle)
{
	const cl_icd_dispatch *real = opencl_real();
	cl_device_type type = 0;
	cl_uint place[4]; /* domain, bus, device and function */

	real->clGetDeviceInfo(handle, CL_DEVICE_TYPE, sizeof(type), &type, NULL);
	if (type & CL_DEVICE_TYPE_CPU)
		return ADDRESS_OF_PROCESSORS;
	return real->clGetDeviceInfo(handle, DEVICE_PCI_BUS_INFO, sizeof(place), place, NULL)
		       ? 0
		       : pci_address(place[0], place[1], place[2]);
}

struct opencl_queue *opencl_add_queue(cl_command_queue handle, cl_device_id id,
				      struct opencl_device **device)
{
	const int64_t place = place_in_platform(id);

	pthread_mutex_lock(&registry_lock);
	*device = device_record(id, place);
	struct opencl_queue *queue = *device ? queue_record(handle) : NULL;
	pthread_mutex_unlock(&registry_lock);
	if (queue && !agent_has_told_device(API_OPENCL, (*device)->number))
		agent_tell_device(API_OPENCL, (*device)->number, address_of(id));
	return queue;
}

struct opencl_queue *opencl_queue_of_event(cl_event event)
{
	cl_command_queue handle;

	if (!event || opencl_real()->clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(handle),
						    &handle, NULL))
		return NULL;
	return opencl_known_queue(handle);
}

/* The lists are leaked, not freed: another thread may have been halfway through growing one. */
void opencl_queues_forked(void)
{
	pthread_mutex_init(&registry_lock, NULL);
	for (struct opencl_queue *queue = opencl_queues; queue; queue = queue->next) {
		pthread_mutex_init(&queue->lock, NULL);
		pthread_mutex_init(&queue->collector, NULL);
		queue->incoming = queue->pending = (struct opencl_commands){0};
		queue->oldest.name = NAME_NONE;
		queue->enqueues_ended = queue->enqueues_begun;
		queue->hold = (struct opencl_hold){0};
	}
}
