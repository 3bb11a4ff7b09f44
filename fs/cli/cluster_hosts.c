#include "fs/cli/cluster_hosts.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "lib/abi/limits.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/client/remote.h"
#include "lib/text/lines.h"

static bool has_host(struct buffer *hosts, const char *name, size_t length)
{
	for (const char *at = buffer_text(hosts); at; at = strchr(at, ',')) {
		at += *at == ',';
		if (!strncasecmp(at, name, length) && (at[length] == ',' || !at[length]))
			return true;
	}
	return false;
}

/* `entry` ends at any of `ends`. */
static int add_host(struct buffer *hosts, const char *entry, const char *ends, struct failure *why)
{
	const size_t length = strspn(entry, SHELL_SAFE "@");
	const char *rest = entry + length;

	if (*rest == ':')
		rest += 1 + strspn(rest + 1, "0123456789");
	if (!length || *entry == '-' || memchr(entry, '/', length) ||
	    (!strchr(ends, *rest) && !blank_size(rest)))
		return FAIL(why, EINVAL, "'%.*s' is not a host's name", (int)strcspn(entry, ends),
			    entry);
	if (!hosts->size)
		buffer_puts(hosts, "localhost");
	if (!has_host(hosts, entry, length))
		buffer_printf(hosts, ",%.*s", (int)length, entry);
	return 0;
}

int hosts_add_list(struct buffer *hosts, const char *list, struct failure *why)
{
	static const char separators[] = ", \t\r\n";
	int error = FAIL(why, EINVAL, "--hosts names no host");

	for (bool is_first = true; *(list += strspn(list, separators)) && (is_first || !error);
	     is_first = false) {
		error = add_host(hosts, list, separators, why);
		list += strcspn(list, separators);
	}
	return error;
}

int hosts_add_file(struct buffer *hosts, const char *path, struct failure *why)
{
	SCOPED_BUFFER text = {0};
	struct lines lines = {0};
	size_t count = 0;
	int error = read_file(AT_FDCWD, path, 64 * MIB, &text);

	if (error)
		failure_set(why, "%s", strerror(-error));
	else
		error = lines_open(&lines, buffer_text(&text), text.size, why);
	for (const char *line; !error && (line = lines_next(&lines)); count++)
		if ((error = add_host(hosts, line, " \t#", why)))
			failure_set(why, "line %u: %s", lines.number, why->text);
	if (!error && !count)
		error = FAIL(why, EINVAL, "it names no host");
	if (error)
		failure_set(why, "cannot use the hostfile %s: %s", path, why->text);
	lines_close(&lines);
	return error;
}

bool hosts_are_allocated(void)
{
	static const char *const variables[] = {"SLURM_JOB_ID", "SLURM_JOBID", "PBS_JOBID",
						"LSB_JOBID", "PE_HOSTFILE"};

	for (size_t i = 0; i < COUNT_OF(variables); i++)
		if (environment_value(variables[i]))
			return true;
	return false;
}
