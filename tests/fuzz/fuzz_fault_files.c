/* A file as --faults, SMASH_MPI_DELAY and SMASH_MPI_FAILURE. The daemon must take the result. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fs/cli/job/fault_files.h"
#include "lib/ctl/command.h"
#include "tests/fuzz/fuzz.h"

static int file;
static char path[32];

void fuzz_set_up(void)
{
	file = memfd_create("faults", 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	unsetenv("SMASH_MPI_DELAY");
	unsetenv("SMASH_MPI_FAILURE");
	add_text_seed("# rules\r\ndelay 0 1 5ms count 2\r\nfail 3 after 1s kill");
	add_text_seed("\357\273\2770;1;500;-1\n\"2\"; 3 ;1;4;; # note\n;;;\n");
	add_text_seed("1;2000\r2;0");
}

static void read_as(const char *variable)
{
	struct buffer lines = {0};
	struct command_list list = {0};
	struct failure why;
	bool is_given;

	if (variable)
		setenv(variable, path, true);
	if (!fault_files_read(variable ? NULL : path, &lines, &is_given)) {
		const int error = commands_parse(buffer_text(&lines), lines.size, &list, &why);

		REQUIRE(!error || error == -E2BIG);
	}
	if (variable)
		unsetenv(variable);
	commands_free(&list);
	buffer_free(&lines);
}

void fuzz_one(struct reader in)
{
	REQUIRE(!ftruncate(file, 0) && !write_all_at(file, in.at, reader_left(&in), 0));
	read_as(NULL);
	read_as("SMASH_MPI_DELAY");
	read_as("SMASH_MPI_FAILURE");
}
