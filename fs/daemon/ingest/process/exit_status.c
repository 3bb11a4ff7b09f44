#include "fs/daemon/ingest/process/exit_status.h"

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/proc.h"

/* The socket closes with the link thread, which may end a moment before the first thread. */
#define LOOKS 200
#define LOOK_US 1000

/* Linux 6.16 keeps the status of a socket's peer after it is reaped. Older headers lack these. */
#define PEER_PIDFD 77
#define PIDFD_HAS_EXIT 8
struct pidfd_report {
	uint64_t mask, cgroup;
	uint32_t ids[11];
	int32_t exit_status;
};
#define PIDFD_REPORT _IOWR(0xff, 11, struct pidfd_report)

/* Fields of /proc/PID/stat. */
enum {
	STAT_AFTER_NAME = 3,
	STAT_MEMORY = 23,
	STAT_PENDING = 31,
	STAT_EXIT_STATUS = 52
};

enum {
	STATUS_UNKNOWN = -1,
	STILL_RUNS = -2,
	BEING_KILLED = -3
};

static int status_once_reaped(int socket)
{
	struct pidfd_report report = {.mask = PIDFD_HAS_EXIT};
	int pidfd;
	socklen_t size = sizeof(pidfd);

	if (getsockopt(socket, SOL_SOCKET, PEER_PIDFD, &pidfd, &size))
		return STATUS_UNKNOWN;

	const bool is_known = !ioctl(pidfd, PIDFD_REPORT, &report) && report.mask & PIDFD_HAS_EXIT;

	close(pidfd);
	return is_known ? report.exit_status : STATUS_UNKNOWN;
}

static int status_until_reaped(pid_t pid)
{
	struct buffer stat = {0};
	unsigned long fields[STAT_EXIT_STATUS + 1];
	const char *space = strrchr(proc_read(pid, "stat", &stat), ')');
	size_t field = STAT_AFTER_NAME;

	while (space && field <= STAT_EXIT_STATUS && (space = strchr(space + 1, ' ')))
		fields[field++] = strtoul(space, NULL, 10);
	buffer_free(&stat);
	/* Without the right to follow that link, the status reads as 0. */
	if (field <= STAT_EXIT_STATUS || !proc_namespace(pid, "ns/pid"))
		return STATUS_UNKNOWN;
	if (fields[STAT_EXIT_STATUS] || !fields[STAT_MEMORY])
		return (int)(fields[STAT_EXIT_STATUS] & 0xffff);
	return fields[STAT_PENDING] & 1UL << (SIGKILL - 1) ? BEING_KILLED : STILL_RUNS;
}

struct ending ending_by_kernel(int socket, pid_t pid)
{
	int status = STATUS_UNKNOWN;

	for (int look = 0; look < LOOKS; look++) {
		const int unreaped = status_until_reaped(pid);

		/* Second, since the process may be reaped meanwhile, or its pid used again. */
		status = status_once_reaped(socket);
		if (status == STATUS_UNKNOWN)
			status = unreaped;
		if (status >= STATUS_UNKNOWN)
			break;
		usleep(LOOK_US);
	}
	if (status < 0)
		return (struct ending){.is_by_exec = status == STILL_RUNS};
	if (WIFEXITED(status))
		return (struct ending){.has_status = true, .status = (uint8_t)WEXITSTATUS(status)};
	return (struct ending){.signal = (uint8_t)WTERMSIG(status)};
}
