/* gputrace: the table of verbs, and the way to one of them. */
#include <stdio.h>
#include <string.h>

#include "fs/cli/batch/orders.h"
#include "fs/cli/verbs.h"
#include "lib/base/memory.h"
#include "lib/ctl/formats.h"

#define FORMAT_WORD(name, result, effort) " " #name

/* clang-format off */
static const struct verb verbs[] = {
	{"launch", "[--start] [--faults FILE] CMD...",
	 "run CMD with the agent; --start records from its first call",
	 .run = verb_launch, .needs_no_daemon = true},
	{"run", "[-o DIR] [-F FORMATS] [--faults FILE] CMD...",
	 "record all of CMD and say why it is slow; -o keeps an archive of all its nodes",
	 .run = verb_run, .needs_no_daemon = true},
	{"attach", "--job JOBID | -p PID... [-o DIR] [-F FORMATS] [--for DURATION]",
	 "record a running process or a launcher's ranks, until ENTER", .run = verb_attach},
	{"new", "[NAME]", "make a session", .run = verb_new},
	{"start", "[for DURATION]", "record", .run = verb_command},
	{"stop", "", "pause recording", .run = verb_command},
	{"exit", "", "stop for good; the job runs on, and the data stays", .run = verb_command},
	{"ctl", "WORDS... | -", "give a command, or those on stdin; `gputrace cat help` lists them",
	 .run = verb_ctl},
	{"rm", "[NAME...]", "delete a session and its data", .run = verb_rm},
	{"ls", "[-l | FOLDER]", "list the sessions, or a folder of one", .run = verb_ls},
	{"cat", "FILE...", "print a session's file, with or without a mount", .run = verb_cat},
	{"export", "[-F FORMATS] [-o DIR] [--from T] [--to T] [--last DURATION] [--ranks LIST]",
	 "write into DIR any of:" EXPORT_FORMATS(FORMAT_WORD), .run = verb_export},
	{"save", "DIR", "write the session as an archive", .run = verb_save},
	{"open", "DIR...",
	 "show an archive, or several nodes' merged, as the session", .run = verb_open},
	{"cluster", "[--hosts A,B | --hostfile F | --job JOBID] [-- MPIRUN-ARGS]",
	 "while it runs, the session here covers all nodes", .run = verb_cluster},
	{"wait", "KIND[,KIND...] [--for DURATION]",
	 "print the first alert of a kind, such as hang or died, once there is one", .run = verb_wait},
	{"whatif", "[--in WINDOW] CHANGE...",
	 "replay the run with changes, such as 'kernel GLOB 2x' or 'network ideal'", .run = verb_whatif},
	{"diff", "A B [--fail-over PCT]",
	 "compare two sessions, archives or windows such as s1/step/0-9", .run = verb_diff},
	{"top", "[-d INTERVAL]", "watch the session on a live screen", .run = verb_top},
	{"counters", "", "list what `count` can sample on this machine", .run = verb_counters,
	 .needs_no_daemon = true},
	{"doctor", "[--here | --job JOBID | --hosts A,B | --hostfile F]",
	 "say what works here and on a job's nodes, and how to fix the rest", .run = verb_doctor},
	{"shutdown", "", "stop the daemon; jobs run on, and sessions are kept",
	 .run = verb_shutdown},
	{STEWARD_VERB, "DUTY WORD", "look after one node of a job", .run = verb_steward,
	 .needs_no_daemon = true, .is_internal = true},
};
/* clang-format on */

static void print_help(FILE *out)
{
	fputs("usage: gputrace [-s|--session NAME] VERB ...\n"
	      "Watch and steer a running GPU + MPI job.\n\n",
	      out);
	for (const struct verb *verb = verbs; verb < verbs + COUNT_OF(verbs); verb++)
		if (!verb->is_internal)
			fprintf(out, "  %s%s%s\n      %s\n", verb->name, verb->usage[0] ? " " : "",
				verb->usage, verb->help);
	fputs("\nThe session is -s, or GPUTRACE_SESSION, or `default`. Its files are under\n"
	      "GPUTRACE_ROOT, which for root is " SYSTEM_ROOT ". Also: --help, --version.\n",
	      out);
}

static const struct verb *find_verb(const char *name)
{
	for (const struct verb *verb = verbs; verb < verbs + COUNT_OF(verbs); verb++)
		if (!strcmp(verb->name, name))
			return verb;
	return NULL;
}

int main(int argc, char **argv)
{
	struct invocation invocation = {
		.session = session_from_environment(),
		.session_is_given = environment_value("GPUTRACE_SESSION") != NULL,
		.print_help = print_help,
		.argc = argc,
		.argv = argv,
	};
	struct failure why;

	cli_option(&invocation, "+", NULL);
	if (!invocation.argc) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(invocation.argv[0], "help")) {
		invocation.verb = invocation.argc > 1 ? find_verb(invocation.argv[1]) : NULL;
		cli_help(&invocation);
		return EXIT_SUCCESS;
	}
	invocation.verb = find_verb(invocation.argv[0]);
	if (!invocation.verb)
		return cli_usage(&invocation,
				 "'%s' is not a verb (a file takes `cat`, and a command `ctl`)",
				 invocation.argv[0]);
	if (!invocation.verb->needs_no_daemon && client_find_place(&invocation.place, &why))
		return cli_fail("%s", why.text);
	return invocation.verb->run(&invocation);
}
