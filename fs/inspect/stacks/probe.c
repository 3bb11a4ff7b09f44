#include "fs/inspect/stacks/probe.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A record cannot be larger than the first. The second is room for all but its stack. */
#define RECORD_BYTES_MAX (64 * KIB)
#define RECORD_HEAD_BYTES KIB
#define DELAY_NS 20000
/* A timer that may not look into the kernel fires again and again until the thread comes out. */
#define UNPRIVILEGED_DELAY_NS 200000

static int open_event(const struct perf_event_attr *event, pid_t tid)
{
	return (int)syscall(SYS_perf_event_open, event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* A `period_ns` of 0 is for single shots. */
static int open_probe(struct probe *probe, pid_t tid, int64_t period_ns, size_t stack_bytes,
		      size_t ring_bytes)
{
	struct perf_event_attr event = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(event),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = (uint64_t)(period_ns ?: DELAY_NS),
		.sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.disabled = 1,
		.watermark = 1,
		.use_clockid = 1,
		.wakeup_watermark = period_ns ? (uint32_t)ring_bytes : 1,
		.sample_regs_user = arch_sampled_registers,
		.sample_stack_user = (uint32_t)stack_bytes,
		.clockid = CLOCK_MONOTONIC,
	};
	int fd = open_event(&event, tid);

	if (fd < 0 && (errno == EACCES || errno == EPERM)) {
		event.exclude_kernel = 1;
		event.sample_period = (uint64_t)(period_ns ?: UNPRIVILEGED_DELAY_NS);
		fd = open_event(&event, tid);
	}
	if (fd < 0)
		return -errno;

	void *ring = mmap(NULL, (size_t)getpagesize() + ring_bytes, PROT_READ | PROT_WRITE,
			  MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED) {
		close(fd);
		return -ENOMEM;
	}
	*probe = (struct probe){ring, ring_bytes, .fd = fd};
	return 0;
}

int probe_open(struct probe *probe, pid_t tid)
{
	return open_probe(probe, tid, 0, RECORD_BYTES_MAX - RECORD_HEAD_BYTES, RECORD_BYTES_MAX);
}

int probe_open_stream(struct probe *probe, pid_t tid, int64_t period_ns, size_t stack_bytes)
{
	size_t ring_bytes = RECORD_BYTES_MAX;

	while (ring_bytes < STREAM_SHOTS * (stack_bytes + RECORD_HEAD_BYTES))
		ring_bytes *= 2;

	const int error = open_probe(probe, tid, period_ns, stack_bytes & ~(size_t)7, ring_bytes);

	if (!error)
		ioctl(probe->fd, PERF_EVENT_IOC_ENABLE, 0);
	return error;
}

void probe_close(struct probe *probe)
{
	if (!probe->ring)
		return;
	munmap(probe->ring, (size_t)getpagesize() + probe->ring_bytes);
	close(probe->fd);
	*probe = (struct probe){0};
}

static void hand_back(struct probe *probe)
{
	/* Release: we have finished with these bytes before the kernel may write over them. */
	__atomic_store_n(&probe->ring->data_tail, probe->taken, __ATOMIC_RELEASE);
}

void probe_arm(struct probe *probe)
{
	hand_back(probe);
	if (!probe->is_armed)
		probe->is_armed = !ioctl(probe->fd, PERF_EVENT_IOC_REFRESH, 1);
}

static const uint8_t *place_of(const struct probe *probe, uint64_t at)
{
	return (const uint8_t *)probe->ring + getpagesize() + at % probe->ring_bytes;
}

/* Reads from `*at` in the ring, which wraps, and moves that on. */
static void copy_out(const struct probe *probe, uint64_t *at, void *bytes, size_t size)
{
	const size_t first = MIN(size, probe->ring_bytes - *at % probe->ring_bytes);

	memcpy(bytes, place_of(probe, *at), first);
	memcpy((uint8_t *)bytes + first, place_of(probe, 0), size - first);
	*at += size;
}

static uint64_t take_word(const struct probe *probe, uint64_t *at)
{
	uint64_t word;

	copy_out(probe, at, &word, sizeof(word));
	return word;
}

/* A 32-bit program, or a thread that is ending, gives a state that leads nowhere. */
static void read_sample(const struct probe *probe, uint64_t at, struct shot *shot)
{
	static uint8_t joined[RECORD_BYTES_MAX];
	uint64_t values[64];

	*shot = (struct shot){.time_ns = (int64_t)take_word(probe, &at)};
	if (take_word(probe, &at) != PERF_SAMPLE_REGS_ABI_64)
		return;
	copy_out(probe, &at, values,
		 sizeof(*values) * (size_t)__builtin_popcountll(arch_sampled_registers));
	arch_state_of_sample(values, &shot->state);

	/* The room for the stack is followed by how much of it is used. */
	const uint64_t room = take_word(probe, &at);
	const uint64_t used = room ? take_word(probe, &(uint64_t){at + room}) : 0;

	shot->copy = (struct stack_copy){joined, .size = MIN(used, sizeof(joined))};
	if (at % probe->ring_bytes + shot->copy.size <= probe->ring_bytes)
		shot->copy.bytes = place_of(probe, at);
	else
		copy_out(probe, &at, joined, shot->copy.size);
}

bool probe_has_shot(const struct probe *probe)
{
	/* Acquire: the kernel has written all below the head. */
	return __atomic_load_n(&probe->ring->data_head, __ATOMIC_ACQUIRE) > probe->taken;
}

bool probe_take(struct probe *probe, struct shot *shot)
{
	struct perf_event_header header;

	hand_back(probe);
	while (probe_has_shot(probe)) {
		uint64_t at = probe->taken;

		copy_out(probe, &at, &header, sizeof(header));
		probe->taken += MAX(header.size, sizeof(header));
		if (header.type == PERF_RECORD_SAMPLE) {
			read_sample(probe, at, shot);
			probe->is_armed = false;
			return true;
		}
	}
	return false;
}
