#include "lib/base/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/abi/limits.h"
#include "lib/base/io.h"

#define PROC_FILE_BYTES_MAX (256 * MIB)

struct proc_path proc_path(pid_t pid, const char *file)
{
	struct proc_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, file);
	return path;
}

char *proc_read(pid_t pid, const char *file, struct buffer *out)
{
	out->size = 0;
	if (read_file(AT_FDCWD, proc_path(pid, file).text, PROC_FILE_BYTES_MAX, out))
		out->size = 0;
	return buffer_text(out);
}

struct proc_field proc_field(pid_t pid, const char *key)
{
	struct proc_field field = {""};
	SCOPED_BUFFER status = {0};
	const size_t length = strlen(key);
	char *rest = proc_read(pid, "status", &status);

	for (const char *line; (line = strsep(&rest, "\n"));)
		if (!strncmp(line, key, length) && line[length] == ':' && line[length + 1])
			snprintf(field.text, sizeof(field.text), "%s", line + length + 2);
	return field;
}

long proc_number(pid_t pid, const char *key)
{
	return strtol(proc_field(pid, key).text, NULL, 10);
}

char proc_state(pid_t pid)
{
	return proc_field(pid, "State").text[0];
}

size_t proc_nested_ids(pid_t pid, pid_t ids[static PID_LEVELS_MAX])
{
	struct proc_field field = proc_field(pid, "NSpid");
	char *at = field.text;
	size_t count = 0;

	while (count < PID_LEVELS_MAX && (ids[count] = (pid_t)strtol(at, &at, 10)) > 0)
		count++;
	if (!count) /* a kernel without PID namespaces */
		ids[count++] = pid;
	return count;
}

ino_t proc_namespace(pid_t pid, const char *file)
{
	struct stat link;

	return stat(proc_path(pid, file).text, &link) ? 0 : link.st_ino;
}

long proc_ptrace_scope(void)
{
	SCOPED_BUFFER text = {0};

	read_file(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", 64, &text);

	return strtol(buffer_text(&text), NULL, 10);
}
