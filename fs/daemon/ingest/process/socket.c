#include "fs/daemon/ingest/process/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/daemon/ingest/process/exit_status.h"
#include "fs/daemon/ingest/process/rings.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/pid.h"
#include "fs/daemon/session/quota.h"

/* More than an honest agent can have waiting, and few enough that a flood cannot hold the lock. */
#define MESSAGES_AT_ONCE (2 * LIMIT_THREADS)

void process_watch_socket(struct process *process, int socket, int epoll_fd)
{
	struct epoll_event watched = {.events = EPOLLIN, .data.ptr = process};

	process_close_socket(process);
	process->socket = socket;
	process->epoll_fd = epoll_fd;
	fcntl(socket, F_SETFL, O_NONBLOCK);
	epoll_ctl(epoll_fd, EPOLL_CTL_ADD, socket, &watched);
}

void process_close_socket(struct process *process)
{
	if (process->socket < 0)
		return;
	epoll_ctl(process->epoll_fd, EPOLL_CTL_DEL, process->socket, NULL);
	close(process->socket);
	process->socket = -1;
	quota_return(process->caller.uid, QUOTA_CONNECTIONS, 1);
}

/* If that fails the process is released: a ring that nobody drains loses events in silence. */
static void take_ring(struct process *process, const struct wire_ring *description, int fd)
{
	struct failure why;

	if (!process_add_ring(process, description, fd, &why) || process->released_ns)
		return;
	failure_set(&why, "it is let go, and its latest events are missing: %s", why.text);
	process_raise_blind(process, "ring", why.text);
	process_release(process);
}

bool ends_with_socket(const struct page *page, pid_t pid)
{
	return (page->status.flags & STATUS_OWN_FILES) || page->status.ending != ENDING_NONE ||
	       pid_is_gone(pid);
}

void process_ask_ending(struct process *process, int socket)
{
	if (!process_is_released(process) && process->page->status.ending != ENDING_EXEC &&
	    !process->page->life.exit_status)
		process->ending = ending_by_kernel(socket, process->caller.pid);
}

void process_take_kept_rings(struct process *process, const struct kept *kept)
{
	struct failure why;

	for (size_t i = 0; i < kept->ring_count; i++)
		process_add_ring(process, &kept->rings[i].description, kept->rings[i].fd, &why);
}

struct agent_news process_listen(struct process *process)
{
	struct agent_news news = {0};

	for (unsigned i = 0; i < MESSAGES_AT_ONCE; i++) {
		struct wire_header header;
		struct wire_ring ring;
		int fd;
		const ssize_t size =
			wire_receive(process->socket, &header, &ring, sizeof(ring), &fd);

		if (size == -EAGAIN)
			break;
		if (size < 0 && size != -EPROTO) {
			news.has_ended = process_is_released(process) ||
					 ends_with_socket(process->page, process->caller.pid);
			if (size == -EPIPE && news.has_ended)
				process_ask_ending(process, process->socket);
			process_close_socket(process);
			break;
		}
		if (size == sizeof(ring) && header.kind == WIRE_RING)
			take_ring(process, &ring, fd);
		else if (!size && !news.command.kind &&
			 (header.kind == WIRE_START || header.kind == WIRE_STOP))
			news.command = header;
		daemon_close_foreign(fd);
	}
	return news;
}

static bool is_filling(const struct wire_ring *ring, int fd)
{
	const size_t bytes = ring_mapping_bytes(ring->capacity);
	struct shared_ring *shared =
		ring->capacity <= RING_BYTES_MAX ? map_shared_memory(fd, bytes, NULL) : NULL;
	const bool fills = !shared || ring_is_filling(shared, shared->tail, ring->capacity);

	if (shared)
		munmap(shared, bytes);
	return fills;
}

/* From an offset of 0 on, each peek gives the next message. At -1, they give the first again. */
static int set_peek_offset(int socket, int offset)
{
	return setsockopt(socket, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof(offset));
}

bool process_announces_filling_ring(const struct process *process)
{
	if (process->socket < 0)
		return false;

	bool may_fill = set_peek_offset(process->socket, 0) != 0;

	for (unsigned i = 0; !may_fill; i++) {
		struct wire_header header;
		struct wire_ring ring;
		int fd;
		const ssize_t size = wire_peek(process->socket, &header, &ring, sizeof(ring), &fd);

		if (size == -EAGAIN || size == -EPIPE)
			break;
		may_fill =
			size < 0 || i == MESSAGES_AT_ONCE ||
			(size == sizeof(ring) && header.kind == WIRE_RING && is_filling(&ring, fd));
		daemon_close_foreign(fd);
	}
	set_peek_offset(process->socket, -1);
	return may_fill;
}
