#include "fs/cli/common/cli.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/text/escape.h"

#define LONG_OPTIONS_MAX 16
#define OPTION_VERSION 0x1000

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments,
						      const char *ending)
{
	SCOPED_BUFFER text = {0}, line = {0};

	buffer_vprintf(&text, format, arguments);
	buffer_puts(&line, "gputrace: ");
	escape_plain(&line, buffer_text(&text));
	buffer_printf(&line, "%s\n", ending);
	write_all(STDERR_FILENO, line.data, line.size);
}

void cli_say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments, "");
	va_end(arguments);
}

int cli_fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments, "");
	va_end(arguments);
	return EXIT_FAILURE;
}

int cli_usage(const struct invocation *invocation, const char *format, ...)
{
	const struct verb *verb = invocation->verb;
	SCOPED char *ending = verb ? must_format(" (usage: gputrace %s%s%s)", verb->name,
						 verb->usage[0] ? " " : "", verb->usage)
				   : must_strdup(": `gputrace --help` lists what there is");
	va_list arguments;

	va_start(arguments, format);
	say(format, arguments, ending);
	va_end(arguments);
	return EXIT_USAGE;
}

void cli_help(const struct invocation *invocation)
{
	const struct verb *verb = invocation->verb;

	if (verb)
		printf("usage: gputrace [-s NAME] %s%s%s\n  %s\n", verb->name,
		       verb->usage[0] ? " " : "", verb->usage, verb->help);
	else
		invocation->print_help(stdout);
}

static int next_option(struct invocation *invocation, const char *short_options,
		       const struct option *long_options)
{
	struct option known[LONG_OPTIONS_MAX + 1] = {
		{"session", required_argument, NULL, 's'},
		{"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, OPTION_VERSION}};
	const bool stops_at_operand = short_options[0] == '+';
	char letters[64];

	for (size_t count = 3; long_options && long_options->name && count < LONG_OPTIONS_MAX;)
		known[count++] = *long_options++;
	snprintf(letters, sizeof(letters), "%s:s:h%s", stops_at_operand ? "+" : "",
		 short_options + stops_at_operand);
	opterr = 0;
	return getopt_long(invocation->argc, invocation->argv, letters, known, NULL);
}

static int refuse_option(const struct invocation *invocation, int option)
{
	const char *word = invocation->argv[optind - 1];

	if (option == ':')
		return cli_usage(invocation, "%s needs a value", word);
	if (optopt > 0 && optopt < 0x80 && strncmp(word, "--", 2) != 0)
		return cli_usage(invocation, "-%c is not an option", optopt);
	return cli_usage(invocation, "%s is not an option", word);
}

static void keep_operands(struct invocation *invocation)
{
	invocation->argc -= optind;
	invocation->argv += optind;
	optind = 0; /* getopt starts afresh */
	if (invocation->verb && !session_name_is_valid(invocation->session))
		exit(cli_usage(invocation, "'%s' is not a session name: use " SESSION_NAME_RULE,
			       invocation->session));
}

int cli_option(struct invocation *invocation, const char *short_options,
	       const struct option *long_options)
{
	int option;

	while ((option = next_option(invocation, short_options, long_options)) == 's') {
		invocation->session = optarg;
		invocation->session_is_given = true;
	}
	if (option == '?' || option == ':')
		exit(refuse_option(invocation, option));
	if (option == 'h')
		cli_help(invocation);
	if (option == OPTION_VERSION)
		puts("gputrace " GPUTRACE_VERSION);
	if (option == 'h' || option == OPTION_VERSION)
		exit(EXIT_SUCCESS);
	if (option == -1)
		keep_operands(invocation);
	return option;
}

int cli_ask(const struct invocation *invocation, const char *request, const char *argument,
	    struct buffer *out, struct failure *why)
{
	return client_fetch(&invocation->place, WORDS(request, invocation->session, argument), out,
			    why);
}

struct name_time time_for_name(void)
{
	const time_t now = time(NULL);
	struct name_time name;

	strftime(name.text, sizeof(name.text), "%Y%m%d-%H%M%S", localtime(&now));
	return name;
}

void cli_sample_training(const struct invocation *invocation)
{
	struct failure why;

	if (cli_ask(invocation, "ctl", "sample 20", NULL, &why))
		cli_say("stacks are not sampled: %s", why.text);
}
