/* What the command's verbs share. */
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>

#include "lib/abi/paths.h"
#include "lib/base/buffer.h"
#include "lib/base/failure.h"

#define EXIT_USAGE 2

struct invocation {
	const struct verb *verb;
	const char *session;
	bool session_is_given; /* by -s or GPUTRACE_SESSION */
	struct daemon_place place;
	void (*print_help)(FILE *out); /* of all verbs */
	/* The verb and its words. Once cli_option has returned -1, the operands alone. */
	int argc;
	char **argv;
};

struct verb {
	const char *name;
	const char *usage;
	const char *help;
	int (*run)(struct invocation *invocation); /* returns the exit status */
};

/*
 * getopt_long for a verb; `long_options` may be NULL, and `short_options` starts with + if the
 * first operand ends the options. It deals with -s, --help and mistakes itself.
 */
int cli_option(struct invocation *invocation, const char *short_options,
	       const struct option *long_options);

/* On stdout: the verb's help or, without one, that of all. */
void cli_help(const struct invocation *invocation);

/* One escaped line on stderr. */
void cli_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Each says its line and returns the exit status. */
int cli_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int cli_usage(const struct invocation *invocation, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

int verb_launch(struct invocation *invocation);
int verb_run(struct invocation *invocation);
int verb_new(struct invocation *invocation);
int verb_command(struct invocation *invocation);
int verb_ctl(struct invocation *invocation);
int verb_rm(struct invocation *invocation);
int verb_ls(struct invocation *invocation);
int verb_cat(struct invocation *invocation);
int verb_shutdown(struct invocation *invocation);
int verb_attach(struct invocation *invocation);
int verb_export(struct invocation *invocation);
int verb_save(struct invocation *invocation);
int verb_open(struct invocation *invocation);
int verb_cluster(struct invocation *invocation);
int verb_top(struct invocation *invocation);
int verb_doctor(struct invocation *invocation);

/* Prints the session's totals on stderr, in readable units. */
void print_summary(const struct invocation *invocation);

#define DEFAULT_FORMAT "perfetto"
#define DEFAULT_OUTPUT "gputrace-output"

/*
 * Exports (`format_list` is a comma list; `window` is the rest of the command, or "") and copies
 * the results into `folder`, which it makes. Returns the exit status, having said what went wrong.
 */
int export_to_folder(const struct invocation *invocation, const char *format_list,
		     const char *window, const char *folder);

/* Makes the folder, and refuses as that would a list or a folder that will not do. */
int export_check(const struct invocation *invocation, const char *format_list, const char *folder);
