#include "lib/nodes/hosts.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "lib/abi/limits.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/client/client.h"
#include "lib/client/remote.h"
#include "lib/nodes/piped.h"
#include "lib/text/lines.h"

/* `entry` ends at any of `ends`. */
static int add_host(struct hosts *hosts, const char *entry, const char *ends, struct failure *why)
{
	const size_t length = strspn(entry, SHELL_SAFE "@");
	const char *rest = entry + length;

	if (*rest == ':')
		rest += 1 + strspn(rest + 1, "0123456789");
	if (!length || *entry == '-' || memchr(entry, '/', length) ||
	    (!strchr(ends, *rest) && !blank_size(rest)))
		return FAIL(why, EINVAL, "'%.*s' is not a host's name", (int)strcspn(entry, ends),
			    entry);

	SCOPED char *key = must_have(strndup(entry, length));

	for (char *at = key; *at; at++)
		*at = (char)tolower(*at);
	if (map_find(&hosts->known, key, length))
		return 0;
	if (hosts->count >= LIMIT_NODES)
		return FAIL(why, E2BIG, "a session takes at most %d nodes", LIMIT_NODES);

	char *name = map_add(&hosts->known, key, length, length + 1);

	*ARRAY_PUSH(hosts->names, hosts->count) = memcpy(name, entry, length);
	return 0;
}

int hosts_add_list(struct hosts *hosts, const char *list, struct failure *why)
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

int hosts_add_file(struct hosts *hosts, const char *path, struct failure *why)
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

const char *slurm_job_id(void)
{
	return environment_value("SLURM_JOB_ID") ?: environment_value("SLURM_JOBID");
}

/*
 * It asks the controller, since the variables may be those of a step or of another job. The number
 * of an array stands for all its jobs, and so only the line with that very number counts.
 */
static int add_slurm_job(struct hosts *hosts, const char *job, struct failure *why)
{
	SCOPED_BUFFER jobs = {0}, names = {0};
	SCOPED char *option = must_format("--jobs=%s", job);
	SCOPED char *start = must_format("job %s ", job);
	int error = piped_ask((const char *[]){"squeue", "--noheader", "--states=all",
					       "--format=job %A %T %N", option, NULL},
			      &jobs, why);
	char *rest = strstr(buffer_text(&jobs), start);

	if (!error && !rest)
		error = FAIL(why, ESRCH, "squeue does not list it");
	if (error)
		return FAIL(why, -error, "cannot find Slurm's job %s: %s", job, why->text);
	rest += strlen(start);

	const char *state = strsep(&rest, " \n"), *list = strsep(&rest, "\n");

	if (!list || strcmp(state, "RUNNING") != 0)
		return FAIL(why, ESRCH, "Slurm's job %s is %s, and not running", job, state);
	error = piped_ask((const char *[]){"scontrol", "show", "hostnames", list, NULL}, &names,
			  why);
	return error ? error : hosts_add_list(hosts, buffer_text(&names), why);
}

int hosts_add_allocation(struct hosts *hosts, struct failure *why)
{
	static const char *const files[] = {"PBS_NODEFILE", "LSB_DJOB_HOSTFILE", "PE_HOSTFILE"};

	if (slurm_job_id())
		return add_slurm_job(hosts, slurm_job_id(), why);
	for (size_t i = 0; i < COUNT_OF(files); i++)
		if (environment_value(files[i]))
			return hosts_add_file(hosts, environment_value(files[i]), why);
	return 0;
}

void hosts_free(struct hosts *hosts)
{
	free(hosts->names);
	map_free(&hosts->known);
	*hosts = (struct hosts){0};
}

bool host_names_this_one(const char *name)
{
	struct host_name own = this_host();

	if (!strcasecmp(name, own.text))
		return true;
	*strchrnul(own.text, '.') = '\0';
	return !strcasecmp(name, own.text) || !strcasecmp(name, "localhost");
}

/* The kernel lets a socket take only an address of its own. Nothing is sent or listened for. */
static bool is_own_address(const struct addrinfo *address)
{
	const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	const bool is_own = fd >= 0 && !bind(fd, address->ai_addr, address->ai_addrlen);

	if (fd >= 0)
		close(fd);
	return is_own;
}

bool host_leads_here(const char *name)
{
	const char *user_end = strchr(name, '@');
	const char *host = user_end ? user_end + 1 : name;
	struct addrinfo *found = NULL;
	bool is_own = host_names_this_one(host);

	if (is_own ||
	    getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found))
		return is_own;
	for (const struct addrinfo *address = found; address; address = address->ai_next)
		is_own |= is_own_address(address);
	freeaddrinfo(found);
	return is_own;
}
