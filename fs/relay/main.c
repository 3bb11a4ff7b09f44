/*
 * One node's link to the rest of a session. `gputrace cluster` starts the head's, and that starts
 * the others with srun or mpirun:
 *   gputrace-relay head SESSION HOST... -- MPIRUN-ARGUMENT...
 *   gputrace-relay node SESSION HEAD'S-ORIGIN PEER[+] WORD
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/relay/relay.h"
#include "lib/archive/node_record.h"
#include "lib/client/client.h"
#include "lib/client/remote.h"

/* Prepares the hello, and returns the session's origin here, or 0. */
static uint64_t meet_daemon(struct relay *relay)
{
	SCOPED_BUFFER answer = {0};
	struct node_record record;
	struct failure why;
	int error = client_find_place(&relay->place, &why);

	if (!error)
		error = client_ensure_daemon(&relay->place, &why);
	if (!error)
		error = client_fetch(&relay->place, WORDS("node-hello", relay->session), &answer,
				     &why);
	put_number(&relay->hello, (uint64_t)-error);
	if (error) {
		buffer_printf(&relay->hello, "%s cannot join: %s", this_host().text, why.text);
		return 0;
	}

	struct reader in = reader_of(answer.data, answer.size);

	/* By way of the wall clock, which the daemon shares even from another time namespace. */
	relay->epoch_monotonic_ns = get_signed(&in) - clock_gap_ns();
	buffer_append(&relay->hello, in.at, reader_left(&in));
	node_record_get(&in, &record);

	const uint64_t origin = record.origin;

	node_record_free(&record);
	return origin;
}

static void be_head(struct relay *relay, char *const *words)
{
	unsigned count = 0;

	while (words[count] && strcmp(words[count], "--") != 0)
		count++;

	const struct launcher launcher = launcher_choose(words[count] ? words + count + 1 : NULL);

	relay->origin = meet_daemon(relay);
	relay_head(relay, &launcher, words, count);
}

static void be_node(struct relay *relay, const char *head_origin, const char *number,
		    const char *word)
{
	SCOPED_BUFFER setup = {0}; /* a relay's is empty */
	unsigned long peer = strtoul(number, NULL, 10);

	/* One of several that a single srun has started. */
	if (strchr(number, '+'))
		peer += strtoul(environment_value("SLURM_PROCID") ?: "0", NULL, 10);
	closefrom(STDERR_FILENO + 1); /* a launcher may leave its own sockets open */
	remote_arrive(word, &setup);
	relay->origin = meet_daemon(relay);
	relay_node(relay, (unsigned)peer,
		   relay->origin && relay->origin == strtoull(head_origin, NULL, 10));
}

int main(int argc, char **argv)
{
	static struct relay relay;
	const bool is_head = argc >= 3 && !strcmp(argv[1], "head");

	if (!is_head && (argc != 6 || strcmp(argv[1], "node") != 0)) {
		fputs("gputrace-relay: this is started by `gputrace cluster`\n", stderr);
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	relay.session = argv[2];
	if (is_head)
		be_head(&relay, argv + 3);
	else
		be_node(&relay, argv[3], argv[4], argv[5]);
	return EXIT_SUCCESS;
}
