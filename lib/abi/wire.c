#include "lib/abi/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

union fd_control {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

static int close_failed(int fd)
{
	const int error = -errno;

	close(fd);
	return error;
}

/* A path too long for sockaddr_un is reached through a descriptor of its folder. */
static int use_path(int fd, const char *path, bool listens)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	const int room = sizeof(address.sun_path);
	const char *name = strrchr(path, '/');
	int length = snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	int folder = -1, error = -ENAMETOOLONG;

	if (length >= room && name) {
		char parent[PATH_MAX];

		snprintf(parent, sizeof(parent), "%.*s/", (int)(name - path), path);
		folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (folder < 0)
			return -errno;
		length = snprintf(address.sun_path, sizeof(address.sun_path),
				  "/proc/thread-self/fd/%d%s", folder, name);
	}
	if (length < room) {
		const struct sockaddr *generic = (const struct sockaddr *)&address;
		const int failed = listens ? bind(fd, generic, sizeof(address))
					   : connect(fd, generic, sizeof(address));

		error = failed ? -errno : 0;
	}
	if (folder >= 0)
		close(folder);
	return error;
}

static int open_socket(const char *path, int flags, bool listens)
{
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);

	if (fd < 0)
		return -errno;

	const int error = use_path(fd, path, listens);

	if (error)
		close(fd);
	return error ? error : fd;
}

int wire_connect(const char *path, bool blocking)
{
	/* How root looks from a container that maps only the user. */
	const uid_t unmapped = 65534;
	const int fd = open_socket(path, blocking ? 0 : SOCK_NONBLOCK, false);
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (fd < 0)
		return fd;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return close_failed(fd);
	if (peer.uid == 0 || peer.uid == geteuid() ||
	    (peer.uid == unmapped && !strncmp(path, "/run/", 5)))
		return fd;
	close(fd);
	return -EPERM;
}

int wire_listen(const char *path)
{
	const int fd = open_socket(path, SOCK_NONBLOCK, true);

	return fd >= 0 && listen(fd, SOMAXCONN) ? close_failed(fd) : fd;
}

int wire_send(int fd, enum wire_kind kind, int32_t value, const void *payload, size_t size,
	      int passed_fd)
{
	/* It is all that an agent receives, and the oldest accepts only its own version. */
	const uint16_t version = kind == WIRE_WELCOME ? WIRE_OLDEST_AGENT : WIRE_VERSION;
	struct wire_header header = {version, (uint16_t)kind, value};
	struct iovec parts[] = {{&header, sizeof(header)}, {(void *)payload, size}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
	union fd_control control = {.room = {0}};

	if (passed_fd >= 0) {
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(sizeof(passed_fd));
		memcpy(CMSG_DATA(&control.header), &passed_fd, sizeof(passed_fd));
	}
	while (sendmsg(fd, &message, MSG_NOSIGNAL) < 0)
		if (errno != EINTR)
			return -errno;
	return 0;
}

static int received_fd(const struct msghdr *message)
{
	const struct cmsghdr *control = CMSG_FIRSTHDR(message);
	int fd = -1;

	if (control && control->cmsg_level == SOL_SOCKET && control->cmsg_type == SCM_RIGHTS &&
	    control->cmsg_len >= CMSG_LEN(sizeof(fd)))
		memcpy(&fd, CMSG_DATA(control), sizeof(fd));
	return fd;
}

static bool is_understood(const struct wire_header *header)
{
	return header->version <= WIRE_VERSION &&
	       header->version >= (header->kind < WIRE_REQUEST ? WIRE_OLDEST_AGENT : WIRE_VERSION);
}

static ssize_t receive(int fd, int flags, struct wire_header *header, void *payload,
		       size_t capacity, int *passed_fd)
{
	struct iovec parts[] = {{header, sizeof(*header)}, {payload, capacity}};
	union fd_control control;
	/* Room for one descriptor exactly, so that the kernel closes any more. */
	struct msghdr message = {.msg_iov = parts,
				 .msg_iovlen = 2,
				 .msg_control = passed_fd ? &control : NULL,
				 .msg_controllen = passed_fd ? CMSG_LEN(sizeof(int)) : 0};
	ssize_t size;

	if (passed_fd)
		*passed_fd = -1;
	/* A peer that left with unread messages gives ECONNRESET once, before what it had sent. */
	while ((size = recvmsg(fd, &message, MSG_CMSG_CLOEXEC | flags)) < 0)
		if (errno != EINTR && errno != ECONNRESET)
			return -errno;

	const int received = received_fd(&message);

	if (size == 0)
		size = -EPIPE;
	else if (size >= (ssize_t)sizeof(*header) && !is_understood(header))
		size = -EPROTONOSUPPORT;
	else if (size < (ssize_t)sizeof(*header) || (message.msg_flags & MSG_TRUNC))
		size = -EPROTO;
	else
		size -= (ssize_t)sizeof(*header);
	if (size >= 0 && passed_fd)
		*passed_fd = received;
	else if (received >= 0)
		close(received);
	return size;
}

ssize_t wire_receive(int fd, struct wire_header *header, void *payload, size_t capacity,
		     int *passed_fd)
{
	return receive(fd, 0, header, payload, capacity, passed_fd);
}

ssize_t wire_peek(int fd, struct wire_header *header, void *payload, size_t capacity,
		  int *passed_fd)
{
	return receive(fd, MSG_PEEK, header, payload, capacity, passed_fd);
}

const char *limit_behind(int error)
{
	switch (error) {
	case EFBIG:
		return "the file size limit (ulimit -f)";
	case ENOMEM:
		return "the limit on memory (ulimit -v or -d)";
	case ENOLCK:
		return "mlockall and the limit on locked memory (ulimit -l)";
	case EMFILE:
		return "the limit on open files (ulimit -n)";
	case EAGAIN:
		return "the limit on threads (ulimit -u, pids.max) or on their stacks (ulimit -v, -l)";
	default:
		return strerror(error);
	}
}

int wire_make_memory(const char *name, size_t size)
{
	struct rlimit limit;

	/* Passing `ulimit -f` would raise SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur)
		return -EFBIG;

	const int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return -errno;
	if (ftruncate(fd, (off_t)size) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return close_failed(fd);
	return fd;
}
