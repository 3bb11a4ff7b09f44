#include "fs/cli/job/fault_files.h"

#include <fcntl.h>
#include <string.h>

#include "fs/cli/common/cli.h"
#include "lib/abi/limits.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/ctl/command.h"
#include "lib/ctl/smash.h"
#include "lib/text/lines.h"

#define LARGEST_FILE MIB

struct fault_file {
	const char *named_by;
	const char *path;
	smash_parser *parse; /* NULL for `ctl` lines */
};

/* These two return the number of rules that they added, or -errno. */

static int add_ctl_line(const char *line, struct buffer *out, struct failure *why)
{
	struct command_list list;
	const int error = commands_parse(line, strlen(line), &list, why);
	int rules = 0;

	for (size_t i = 0; i < list.count; i++) {
		buffer_printf(out, "%s\n", list.commands[i].text);
		rules += list.commands[i].kind == COMMAND_DELAY ||
			 list.commands[i].kind == COMMAND_FAIL;
	}
	commands_free(&list);
	return error ? error : rules;
}

static int add_smash_line(smash_parser *parse, char *line, struct buffer *out, struct failure *why)
{
	struct fault_rule rule;
	const int rules = parse(line, &rule, why);

	if (rules > 0) {
		format_rule_command(out, &rule);
		buffer_putc(out, '\n');
	}
	return rules;
}

static int add_lines(const struct fault_file *file, struct lines *lines, struct buffer *out,
		     int *rule_count)
{
	struct failure why;

	lines->gives_comments = file->parse;
	for (char *line; (line = lines_next(lines));) {
		const int rules = file->parse ? add_smash_line(file->parse, line, out, &why)
					      : add_ctl_line(line, out, &why);

		if (rules < 0)
			return cli_fail("%s:%u: %s", file->path, lines->number, why.text);
		*rule_count += rules;
		if (*rule_count > LIMIT_FAULT_RULES)
			return cli_fail("%s:%u: a session takes at most %d rules", file->path,
					lines->number, LIMIT_FAULT_RULES);
	}
	return EXIT_SUCCESS;
}

static int add_file(const struct fault_file *file, struct buffer *out, int *rule_count)
{
	SCOPED_BUFFER bytes = {0};
	struct lines lines;
	struct failure why;
	const int error = read_file(AT_FDCWD, file->path, LARGEST_FILE, &bytes);
	int status;

	if (error) {
		status = cli_fail("cannot read %s, which %s names: %s", file->path, file->named_by,
				  strerror(-error));
	} else if (lines_open(&lines, buffer_text(&bytes), bytes.size, &why)) {
		status = cli_fail("%s: %s", file->path, why.text);
	} else {
		status = add_lines(file, &lines, out, rule_count);
		lines_close(&lines);
	}
	return status;
}

int fault_files_read(const char *faults_path, struct buffer *ctl_lines, bool *any_given)
{
	const struct fault_file files[] = {
		{"--faults", faults_path, NULL},
		{"SMASH_MPI_DELAY", environment_value("SMASH_MPI_DELAY"), smash_parse_delay},
		{"SMASH_MPI_FAILURE", environment_value("SMASH_MPI_FAILURE"), smash_parse_failure},
	};
	int status = EXIT_SUCCESS, rule_count = 0;

	*any_given = false;
	for (size_t i = 0; i < COUNT_OF(files) && status == EXIT_SUCCESS; i++) {
		if (!files[i].path)
			continue;
		*any_given = true;
		status = add_file(&files[i], ctl_lines, &rule_count);
	}
	if (status != EXIT_SUCCESS)
		buffer_free(ctl_lines);
	return status;
}
