/* The verbs that stand in for mkdir, echo, cat, ls and rmdir. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/cli/verbs.h"
#include "lib/abi/limits.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/text/lines.h"
#include "lib/text/table.h"

static int ask(const struct invocation *invocation, const char *const *words)
{
	struct failure why;

	return client_copy(&invocation->place, words, STDOUT_FILENO, &why)
		       ? cli_fail("%s", why.text)
		       : EXIT_SUCCESS;
}

static int refuse_operand(const struct invocation *invocation, int index)
{
	return cli_usage(invocation, "'%s' does not belong here", invocation->argv[index]);
}

int verb_new(struct invocation *invocation)
{
	struct failure why;

	cli_option(invocation, "", NULL);
	if (invocation->argc > 1)
		return refuse_operand(invocation, 1);
	if (client_ensure_daemon(&invocation->place, &why))
		return cli_fail("%s", why.text);
	return ask(invocation,
		   WORDS("new", invocation->argc ? invocation->argv[0] : invocation->session));
}

int verb_rm(struct invocation *invocation)
{
	int status = EXIT_SUCCESS;

	cli_option(invocation, "", NULL);
	if (!invocation->argc)
		return ask(invocation, WORDS("rm", invocation->session));
	for (int i = 0; i < invocation->argc; i++)
		status |= ask(invocation, WORDS("rm", invocation->argv[i]));
	return status;
}

static int send_line(const struct invocation *invocation, const char *first_word)
{
	SCOPED_BUFFER line = {0};

	buffer_puts(&line, first_word);
	for (int i = 0; i < invocation->argc; i++)
		buffer_printf(&line, "%s%s", line.size ? " " : "", invocation->argv[i]);

	return ask(invocation, WORDS("ctl", invocation->session, buffer_text(&line)));
}

int verb_command(struct invocation *invocation)
{
	cli_option(invocation, "", NULL);
	if (invocation->argc && !invocation->verb->usage[0])
		return refuse_operand(invocation, 0);
	return send_line(invocation, invocation->verb->name);
}

static int send_input(const struct invocation *invocation)
{
	SCOPED_BUFFER bytes = {0};
	struct failure why;
	struct lines lines = {0};
	ssize_t count;
	int status;

	while ((count = read(STDIN_FILENO, buffer_reserve(&bytes, KIB), KIB)) > 0 &&
	       bytes.size <= LIMIT_COMMAND_BYTES)
		bytes.size += (size_t)count;
	if (count < 0)
		status = cli_fail("cannot read the commands: %s", strerror(errno));
	else if (bytes.size > LIMIT_COMMAND_BYTES)
		status = cli_fail("commands take at most %d bytes at a time",
				  (int)LIMIT_COMMAND_BYTES);
	else if (lines_open(&lines, bytes.data, bytes.size, &why))
		status = cli_fail("%s", why.text);
	else
		status = ask(invocation,
			     WORDS("ctl", invocation->session, buffer_text(&lines.text)));
	lines_close(&lines);
	return status;
}

int verb_ctl(struct invocation *invocation)
{
	cli_option(invocation, "+", NULL);
	if (!invocation->argc)
		return cli_usage(invocation, "the command is missing");
	if (invocation->argc == 1 && !strcmp(invocation->argv[0], "-"))
		return send_input(invocation);
	return send_line(invocation, "");
}

int verb_cat(struct invocation *invocation)
{
	int status = EXIT_SUCCESS;

	cli_option(invocation, "", NULL);
	if (!invocation->argc)
		return cli_usage(invocation, "the file is missing; `gputrace cat help` lists them");
	for (int i = 0; i < invocation->argc; i++)
		status |= ask(invocation, WORDS("cat", invocation->session, invocation->argv[i]));
	return status;
}

static void add_session_row(const struct invocation *invocation, struct table *table,
			    const char *name)
{
	static const char *const counts[] = {"processes", "events", "lost", "bytes"};
	SCOPED_BUFFER status = {0};
	struct failure why;
	const bool is_readable =
		!client_fetch(&invocation->place, WORDS("cat", name, "status"), &status, &why);
	SCOPED char *state = is_readable ? status_value(buffer_text(&status), "state") : NULL;

	table_text(table, state ? state : "private");
	for (size_t i = 0; i < COUNT_OF(counts); i++) {
		SCOPED char *count = status_value(buffer_text(&status), counts[i]);

		table_figure(table, "%s", count ? count : "-");
	}
	table_text(table, name);
}

static int list_in_full(const struct invocation *invocation)
{
	struct buffer names = {0}, out = {0};
	struct failure why;
	struct table table;
	char *rest;

	if (client_fetch(&invocation->place, WORDS("ls"), &names, &why))
		return cli_fail("%s", why.text);
	table_begin(&table, "STATE PROCESSES EVENTS LOST BYTES SESSION");
	for (char *name = strtok_r(buffer_text(&names), "\n", &rest); name;
	     name = strtok_r(NULL, "\n", &rest))
		add_session_row(invocation, &table, name);
	table_finish(&table, &out);

	const int error = write_all(STDOUT_FILENO, out.data, out.size);

	buffer_free(&names);
	buffer_free(&out);
	return error ? cli_fail("cannot write the output: %s", strerror(-error)) : EXIT_SUCCESS;
}

int verb_ls(struct invocation *invocation)
{
	bool is_full = false;

	while (cli_option(invocation, "l", NULL) != -1)
		is_full = true;
	if (invocation->argc > (is_full ? 0 : 1))
		return refuse_operand(invocation, invocation->argc - 1);
	if (invocation->argc)
		return ask(invocation, WORDS("list", invocation->session, invocation->argv[0]));
	return is_full ? list_in_full(invocation) : ask(invocation, WORDS("ls"));
}

int verb_shutdown(struct invocation *invocation)
{
	struct failure why;

	cli_option(invocation, "", NULL);
	if (invocation->argc)
		return refuse_operand(invocation, 0);
	return client_fetch(&invocation->place, WORDS("shutdown"), NULL, &why)
		       ? cli_fail("%s", why.text)
		       : EXIT_SUCCESS;
}
