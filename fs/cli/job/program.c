#include "fs/cli/job/program.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/memory.h"

#define DEFAULT_PATH "/bin:/usr/bin"
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* Returns 0 or an errno. */
static int check_file(const char *path)
{
	struct stat file;

	if (stat(path, &file))
		return errno;
	return S_ISDIR(file.st_mode) ? EISDIR : access(path, X_OK) ? errno : 0;
}

int program_find(const char *name)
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

int program_check(const struct invocation *invocation)
{
	if (!invocation->argc)
		return cli_usage(invocation, "the program to run is missing");

	const int error = program_find(invocation->argv[0]);

	return error ? refuse_program(invocation->argv[0], error) : EXIT_SUCCESS;
}

int program_exec(const struct invocation *invocation)
{
	execvp(invocation->argv[0], invocation->argv);
	return refuse_program(invocation->argv[0], errno);
}
