/* What /proc says of a process or a thread. One that has gone gives empty answers. */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"

struct proc_path {
	char text[64];
};
struct proc_path proc_path(pid_t pid, const char *file);

/* Replaces the content of `out`, and returns it as text. */
char *proc_read(pid_t pid, const char *file, struct buffer *out);

/* The value of a line of `status`, cut to fit. */
struct proc_field {
	char text[320];
};
struct proc_field proc_field(pid_t pid, const char *key);
long proc_number(pid_t pid, const char *key);

/* R, S, D, T, t, Z and so on; 0 if it has gone. */
char proc_state(pid_t pid);

#define PID_LEVELS_MAX 33

/* Its ids, from our PID namespace down to its own. Returns how many. */
size_t proc_nested_ids(pid_t pid, pid_t ids[static PID_LEVELS_MAX]);

/* Which namespace a link such as "ns/pid" leads to, or 0. */
ino_t proc_namespace(pid_t pid, const char *file);

/* kernel.yama.ptrace_scope, or 0 where the kernel has no such limit. */
long proc_ptrace_scope(void);
