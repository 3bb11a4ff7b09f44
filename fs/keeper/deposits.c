#include "fs/keeper/deposits.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/daemon.h"
#include "fs/daemon/session/quota.h"
#include "lib/abi/ring.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"

#define KEPT_NS (24 * 3600 * NS_PER_S)
/* More than honest agents can have waiting, and few enough that a flood cannot stall a daemon. */
#define MESSAGES_AT_ONCE (2 * LIMIT_THREADS)
#define CONNECTIONS_AT_ONCE 4096

struct held_ring {
	struct wire_ring description;
	int fd;
};

struct deposit {
	struct deposit *next;
	int socket, page; /* the page is -1 until the HELLO */
	uid_t user;
	pid_t pid;
	struct wire_hello hello;
	struct held_ring *rings;
	size_t ring_count;
	int64_t ended_ns; /* CLOCK_MONOTONIC, or 0 */
};

static struct deposit *deposits; /* the newest first */
static int watcher, listener, new_daemon = -1;

int deposits_open(int listening)
{
	listener = listening;
	watcher = epoll_create1(EPOLL_CLOEXEC);
	/* By the edge, so that it does not spin while it is out of descriptors. */
	return epoll_ctl(watcher, EPOLL_CTL_ADD, listener,
			 &(struct epoll_event){.events = EPOLLIN | EPOLLET})
		       ? -1
		       : watcher;
}

static void let_go(const struct deposit *deposit, int memory)
{
	close(memory);
	quota_return(deposit->user, QUOTA_MAPPINGS, 1);
}

/* Returns its socket. */
static int remove_deposit(struct deposit *deposit)
{
	const int socket = deposit->socket;
	struct deposit **link = &deposits;

	while (*link != deposit)
		link = &(*link)->next;
	*link = deposit->next;
	epoll_ctl(watcher, EPOLL_CTL_DEL, socket, NULL);
	quota_return(deposit->user, QUOTA_CONNECTIONS, 1);
	if (deposit->page >= 0)
		let_go(deposit, deposit->page);
	for (size_t i = 0; i < deposit->ring_count; i++)
		let_go(deposit, deposit->rings[i].fd);
	free(deposit->rings);
	free(deposit);
	return socket;
}

static bool is_spent(const struct held_ring *ring)
{
	struct shared_ring shared;

	return !read_all_at(ring->fd, &shared, sizeof(shared), 0) && shared.retired &&
	       shared.head == shared.tail;
}

/* Only `buffer` gives a thread another ring, and so makes an older one needless. */
static void add_ring(struct deposit *deposit, struct held_ring ring)
{
	size_t kept = 0;

	for (size_t i = 0; i < deposit->ring_count; i++) {
		const struct held_ring old = deposit->rings[i];

		if (old.description.thread == ring.description.thread && is_spent(&old))
			let_go(deposit, old.fd);
		else
			deposit->rings[kept++] = old;
	}
	deposit->ring_count = kept;
	*ARRAY_PUSH(deposit->rings, deposit->ring_count) = ring;
}

static bool may_hold(const struct deposit *deposit, int memory)
{
	struct failure why;

	return fcntl(memory, F_GET_SEALS) >= 0 &&
	       !quota_take(deposit->user, QUOTA_MAPPINGS, 1, &why);
}

/* False if there is nothing more for now. The deposit may be gone then. */
static bool take_message(struct deposit *deposit)
{
	union {
		struct wire_hello hello;
		struct wire_ring ring;
	} message;
	struct wire_header header;
	int fd;
	const ssize_t size = wire_receive(deposit->socket, &header, &message, sizeof(message), &fd);
	const bool has_page = deposit->page >= 0;

	if (size == sizeof(message.hello) && header.kind == WIRE_HELLO && !has_page &&
	    may_hold(deposit, fd)) {
		deposit->hello = message.hello;
		deposit->page = fd;
		return true;
	}
	if (size == sizeof(message.ring) && header.kind == WIRE_RING && may_hold(deposit, fd)) {
		add_ring(deposit, (struct held_ring){message.ring, fd});
		return true;
	}
	daemon_close_foreign(fd);
	if (size == -EPIPE && has_page) {
		deposit->ended_ns = monotonic_ns();
		epoll_ctl(watcher, EPOLL_CTL_DEL, deposit->socket, NULL);
	} else if (!size && header.kind == WIRE_REQUEST && deposit->user == geteuid()) {
		close(new_daemon);
		new_daemon = remove_deposit(deposit);
	} else if (size != -EAGAIN && !(size > 0 && header.kind == WIRE_RING)) {
		close(remove_deposit(deposit));
	}
	return false;
}

static void take_connection(int socket)
{
	struct caller caller;
	struct failure why;

	if (caller_from_socket(&caller, socket) ||
	    quota_take(caller.uid, QUOTA_CONNECTIONS, 1, &why)) {
		close(socket);
		return;
	}

	struct deposit *deposit = must_calloc(1, sizeof(*deposit));

	*deposit = (struct deposit){.next = deposits,
				    .socket = socket,
				    .page = -1,
				    .user = caller.uid,
				    .pid = caller.pid};
	deposits = deposit;
	epoll_ctl(watcher, EPOLL_CTL_ADD, socket,
		  &(struct epoll_event){.events = EPOLLIN, .data.ptr = deposit});
}

int deposits_listen(void)
{
	static struct epoll_event ready[LIMIT_CONNECTIONS_PER_USER];
	int socket;

	new_daemon = -1;
	for (int i = 0; i < CONNECTIONS_AT_ONCE &&
			(socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;
	     i++)
		take_connection(socket);
	for (int i = 0, count = epoll_wait(watcher, ready, COUNT_OF(ready), 0); i < count; i++)
		for (int left = MESSAGES_AT_ONCE;
		     ready[i].data.ptr && left && take_message(ready[i].data.ptr);)
			left--;
	return new_daemon;
}

/* The kernel vouches for the pid, so nobody can stand in for another's process by its key. */
static struct deposit *find(const struct wire_process *process)
{
	struct deposit *deposit = deposits;

	while (deposit && (deposit->page < 0 || deposit->hello.key != process->key ||
			   (deposit->pid ?: deposit->hello.pid) != process->pid))
		deposit = deposit->next;
	return deposit;
}

int deposits_hand_over(int daemon, const struct wire_process *process, bool even_if_running)
{
	const struct deposit *deposit = find(process);

	if (!deposit)
		return 0;

	int error = wire_send(daemon, WIRE_DATA, 0, &deposit->ended_ns, sizeof(deposit->ended_ns),
			      deposit->socket);

	if (error || (!deposit->ended_ns && !even_if_running))
		return error;
	error = wire_send(daemon, WIRE_HELLO, 0, &deposit->hello, sizeof(deposit->hello),
			  deposit->page);
	for (size_t i = 0; i < deposit->ring_count && !error; i++)
		error = wire_send(daemon, WIRE_RING, 0, &deposit->rings[i].description,
				  sizeof(struct wire_ring), deposit->rings[i].fd);
	return error;
}

void deposits_forget(const struct wire_process *process)
{
	for (struct deposit *deposit; (deposit = find(process));)
		close(remove_deposit(deposit));
}

bool deposits_expire(void)
{
	const int64_t now = monotonic_ns();

	for (struct deposit *next, *deposit = deposits; deposit; deposit = next) {
		next = deposit->next;
		if (deposit->ended_ns && now - deposit->ended_ns > KEPT_NS)
			close(remove_deposit(deposit));
	}
	return deposits;
}
