#include "fs/daemon/session/caller.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

bool caller_in_group(const struct caller *caller, gid_t group)
{
	for (size_t i = 0; i < caller->group_count; i++)
		if (caller->groups[i] == group)
			return true;
	return caller->gid == group;
}

bool caller_runs_daemon(const struct caller *caller)
{
	return caller->uid == 0 || caller->uid == geteuid();
}

int caller_from_socket(struct caller *caller, int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return -errno;
	*caller = (struct caller){.uid = peer.uid, .gid = peer.gid, .pid = peer.pid};
	size = sizeof(caller->groups);
	if (!getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, caller->groups, &size))
		caller->group_count = size / sizeof(gid_t);
	return 0;
}
