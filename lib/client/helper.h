/*
 * Between the daemon and a program that acts for a user: a SOCK_SEQPACKET socket, which is that
 * program's standard input. The first message says whose rights it is to take.
 */
#pragma once

#include <sys/types.h>

#define HELPER_GROUPS 256
#define INSPECTOR_PATH "libexec/gputrace-inspect"

struct helper_user {
	uid_t uid;
	gid_t gid;
	pid_t pid; /* a process of theirs, whose capabilities and namespaces count */
	size_t group_count;
	gid_t groups[HELPER_GROUPS];
};
