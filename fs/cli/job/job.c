#include "fs/cli/job/job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/cli/job/fault_files.h"
#include "lib/base/memory.h"
#include "lib/client/client.h"

#define DEFAULT_PATH "/bin:/usr/bin"

/* Returns 0 or an errno. */
static int check_file(const char *path)
{
	struct stat file;

	if (stat(path, &file))
		return errno;
	return S_ISDIR(file.st_mode) ? EISDIR : access(path, X_OK) ? errno : 0;
}

static int find_program(const char *name)
{
	const char *folders = getenv("PATH") ? getenv("PATH") : DEFAULT_PATH;
	int result = ENOENT;

	if (strchr(name, '/') || !name[0])
		return check_file(name);
	for (const char *at = folders; at && result;
	     at = strchr(at, ':') ? strchr(at, ':') + 1 : NULL) {
		const int length = (int)strcspn(at, ":");
		char *path = must_format("%.*s%s%s", length, at, length ? "/" : "", name);
		const int error = check_file(path);

		if (!error || (error == EACCES && !access(path, F_OK)))
			result = error;
		free(path);
	}
	return result;
}

static int refuse_program(const char *name, int error)
{
	if (error == ENOENT && !strchr(name, '/') && !access(name, F_OK))
		cli_say("cannot run %s: it is not in PATH; write ./%s", name, name);
	else if (error == ENOENT && !access(name, F_OK))
		cli_say("cannot run %s: its interpreter or loader is missing", name);
	else
		cli_say("cannot run %s: %s", name,
			error == ENOENT && !strchr(name, '/') ? "no such program in PATH"
							      : strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int job_check(const struct invocation *invocation, struct job *job)
{
	if (!invocation->argc)
		return cli_usage(invocation, "the program to run is missing");

	const int error = find_program(invocation->argv[0]);

	if (error)
		return refuse_program(invocation->argv[0], error);
	if (environment_check())
		return EXIT_FAILURE;
	return fault_files_read(job->faults_path, &job->fault_lines, &job->has_faults);
}

bool is_launched_as_rank(void)
{
	static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
					    "SLURM_STEP_NUM_TASKS", "LOCAL_WORLD_SIZE"};

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		const char *size = environment_value(sizes[i]);

		if (size)
			return strcmp(size, "1") != 0;
	}
	return false;
}

/* Equal for the ranks of one job. Without a launcher's name for it, their parent has to do. */
static char *job_key(void)
{
	const char *space = environment_value("PMIX_NAMESPACE"),
		   *job = environment_value("SLURM_JOB_ID");
	const char *step = environment_value("SLURM_STEP_ID");

	if (!is_launched_as_rank())
		return must_format("%d", getpid());
	if (space)
		return must_strdup(space);
	return job && step ? must_format("%s.%s", job, step) : must_format("%d", getppid());
}

static int send_fault_lines(const struct invocation *invocation, struct job *job,
			    struct failure *why)
{
	char *key = job_key();
	const int error = client_fetch(
		&invocation->place,
		WORDS("ctl-once", invocation->session, buffer_text(&job->fault_lines), key), NULL,
		why);

	free(key);
	return error;
}

int job_prepare_session(const struct invocation *invocation, struct job *job)
{
	const struct daemon_place *place = &invocation->place;
	struct buffer owner = {0};
	struct failure why;
	int error = client_ensure_daemon(place, &why);

	if (!error)
		error = client_fetch(place, WORDS("ensure", invocation->session), &owner, &why);
	if (!error && strtoul(buffer_text(&owner), NULL, 10) != geteuid())
		cli_say("session '%s' belongs to uid %lu, who will see this job's events",
			invocation->session, strtoul(owner.data, NULL, 10));
	if (!error && job->fault_lines.size)
		error = send_fault_lines(invocation, job, &why);
	if (!error && job->starts_recording)
		error = client_fetch(place, WORDS("ctl", invocation->session, "start"), NULL, &why);
	buffer_free(&owner);
	buffer_free(&job->fault_lines);
	return error ? cli_fail("%s", why.text) : EXIT_SUCCESS;
}

int job_exec(const struct invocation *invocation, const struct job *job)
{
	environment_set(invocation, job->has_faults);
	execvp(invocation->argv[0], invocation->argv);
	return refuse_program(invocation->argv[0], errno);
}
