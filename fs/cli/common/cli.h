/* What the command's verbs share. */
#pragma once

#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>

#include "lib/client/client.h"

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

/* Returns the exit status. */
typedef int verb_fn(struct invocation *invocation);

struct verb {
	const char *name;
	const char *usage;
	const char *help;
	verb_fn *run;
	bool needs_no_daemon; /* so it finds `place` itself, and goes on if there is none */
	bool is_internal;     /* so it is not listed */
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

/* client_fetch, for a request about the invocation's session. `argument` may be NULL. */
int cli_ask(const struct invocation *invocation, const char *request, const char *argument,
	    struct buffer *out, struct failure *why);

/* The local time, as a part of a session's name. */
struct name_time {
	char text[20];
};
struct name_time time_for_name(void);

/* A training script's own functions are no calls, so only samples can tell `why` which is slow. */
void cli_sample_training(const struct invocation *invocation);
