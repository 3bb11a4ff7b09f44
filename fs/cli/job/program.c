#include "fs/cli/job/program.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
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

/* As program_find. The caller frees `*path`, the last file that was tried. */
static int find_file(const char *name, char **path)
{
	const char *folders = getenv("PATH") ? getenv("PATH") : DEFAULT_PATH;
	int result = ENOENT;

	*path = must_strdup(name);
	if (strchr(name, '/') || !name[0])
		return check_file(name);
	for (const char *at = folders; at && result;
	     at = strchr(at, ':') ? strchr(at, ':') + 1 : NULL) {
		const int length = (int)strcspn(at, ":");

		free(*path);
		*path = must_format("%.*s%s%s", length, at, length ? "/" : "", name);

		const int error = check_file(*path);

		if (!error || (error == EACCES && !access(*path, F_OK)))
			result = error;
	}
	return result;
}

int program_find(const char *name)
{
	char *path;
	const int error = find_file(name, &path);

	free(path);
	return error;
}

/* Why the agent cannot get into the program that is open as `fd`, or NULL. */
static const char *why_closed_to_agent(int fd)
{
	char loader[PATH_MAX] = "";
	bool may_be_library = false;
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	if (read(fd, &header, sizeof(header)) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return NULL;
	if (header.e_ident[EI_CLASS] != ELFCLASS64)
		return "is a 32-bit program";
	for (size_t i = 0; i < header.e_phnum; i++) {
		if (pread(fd, &segment, sizeof(segment),
			  (off_t)(header.e_phoff + i * sizeof(segment))) != sizeof(segment))
			return NULL;
		if (segment.p_type == PT_INTERP &&
		    pread(fd, loader, sizeof(loader) - 1, (off_t)segment.p_offset) > 0)
			return strstr(loader, "ld-musl") ? "uses musl" : NULL;
		may_be_library |= segment.p_type == PT_DYNAMIC;
	}
	return may_be_library ? NULL : "is statically linked";
}

void program_log_untraceable(const struct invocation *invocation)
{
	/* Any word may be the program, after a launcher's own. */
	for (int i = 0; i < invocation->argc; i++) {
		char *path;
		struct stat file;
		const int fd = find_file(invocation->argv[i], &path) || stat(path, &file) ||
					       !S_ISREG(file.st_mode)
				       ? -1
				       : open(path, O_RDONLY | O_CLOEXEC);
		const char *reason = fd < 0 ? NULL : why_closed_to_agent(fd);
		struct failure note, why;

		if (reason) {
			failure_set(&note, "unseen: %s %s, so its own calls cannot be traced", path,
				    reason);
			cli_ask(invocation, "log", note.text, NULL, &why);
		}
		if (fd >= 0)
			close(fd);
		free(path);
	}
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
