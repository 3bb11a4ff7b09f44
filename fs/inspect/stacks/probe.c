#include "fs/inspect/stacks/probe.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/abi/limits.h"

/* A record cannot be larger than this. */
#define RING_BYTES (64 * KIB)
#define STACK_BYTES (RING_BYTES - KIB)
#define DELAY_NS 20000
/* A timer that may not look into the kernel fires again and again until the thread comes out. */
#define UNPRIVILEGED_DELAY_NS 200000

static size_t mapped_bytes(void)
{
	return (size_t)getpagesize() + RING_BYTES;
}

static int open_event(pid_t tid, bool sees_kernel)
{
	struct perf_event_attr event = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(event),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = sees_kernel ? DELAY_NS : UNPRIVILEGED_DELAY_NS,
		.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.disabled = 1,
		.exclude_kernel = !sees_kernel,
		.wakeup_events = 1,
		.sample_regs_user = arch_sampled_registers,
		.sample_stack_user = STACK_BYTES,
	};

	return (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

int probe_open(struct probe *probe, pid_t tid)
{
	int fd = open_event(tid, true);

	if (fd < 0 && (errno == EACCES || errno == EPERM))
		fd = open_event(tid, false);
	if (fd < 0)
		return -errno;

	void *ring = mmap(NULL, mapped_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED) {
		close(fd);
		return -ENOMEM;
	}
	*probe = (struct probe){ring, .fd = fd};
	return 0;
}

void probe_close(struct probe *probe)
{
	if (!probe->ring)
		return;
	munmap(probe->ring, mapped_bytes());
	close(probe->fd);
	*probe = (struct probe){0};
}

void probe_arm(struct probe *probe)
{
	if (!probe->is_armed)
		probe->is_armed = !ioctl(probe->fd, PERF_EVENT_IOC_REFRESH, 1);
}

/* Reads from `*at` in the ring, which wraps, and moves that on. */
static void copy_out(const struct probe *probe, uint64_t *at, void *bytes, size_t size)
{
	const uint8_t *data = (const uint8_t *)probe->ring + getpagesize();
	const size_t start = *at % RING_BYTES, first = MIN(size, RING_BYTES - start);

	memcpy(bytes, data + start, first);
	memcpy((uint8_t *)bytes + first, data, size - first);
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
	static uint8_t joined[STACK_BYTES];
	uint64_t values[64];

	*shot = (struct shot){0};
	if (take_word(probe, &at) != PERF_SAMPLE_REGS_ABI_64)
		return;
	copy_out(probe, &at, values,
		 sizeof(*values) * (size_t)__builtin_popcountll(arch_sampled_registers));
	arch_state_of_sample(values, &shot->state);

	const uint64_t room = take_word(probe, &at);
	const size_t size = room ? MIN(take_word(probe, &(uint64_t){at + room}), STACK_BYTES) : 0;

	shot->copy = (struct stack_copy){joined, size};
	if (at % RING_BYTES + size <= RING_BYTES)
		shot->copy.bytes = (const uint8_t *)probe->ring + getpagesize() + at % RING_BYTES;
	else
		copy_out(probe, &at, joined, size);
}

bool probe_has_shot(const struct probe *probe)
{
	return __atomic_load_n(&probe->ring->data_head, __ATOMIC_RELAXED) != probe->ring->data_tail;
}

bool probe_take(struct probe *probe, struct shot *shot)
{
	/* Acquire: the kernel has written all below the head. */
	const uint64_t head = __atomic_load_n(&probe->ring->data_head, __ATOMIC_ACQUIRE);
	struct perf_event_header header = {.size = 1};
	bool is_found = false;

	for (uint64_t at = probe->ring->data_tail; at < head && header.size; at += header.size) {
		copy_out(probe, &(uint64_t){at}, &header, sizeof(header));
		if (header.type == PERF_RECORD_SAMPLE)
			read_sample(probe, at + sizeof(header), shot);
		is_found |= header.type == PERF_RECORD_SAMPLE;
	}
	/* The room may be handed back before it is read, as nothing comes until the next arming. */
	if (is_found) {
		__atomic_store_n(&probe->ring->data_tail, head, __ATOMIC_RELEASE);
		probe->is_armed = false;
	}
	return is_found;
}
