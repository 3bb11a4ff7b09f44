#include "fs/relay/links.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "lib/base/memory.h"
#include "lib/client/client.h"
#include "lib/client/remote.h"

/* A launcher can wait for ever for a node that has died. */
#define END_PATIENCE_NS (2 * NS_PER_S)

static void allow_many_descriptors(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static char *word_for_nodes(const struct relay *relay)
{
	const char *given = environment_value(NODES_PLACE_VARIABLE);

	if (!given)
		return remote_word(&relay->place, "");
	/* srun would take them to the nodes, where they count for more than the word. */
	unsetenv("GPUTRACE_ROOT");
	unsetenv("GPUTRACE_STORE");
	return must_strdup(given);
}

int links_start(struct links *links, const struct relay *relay, const struct launcher *launcher,
		char *const *hosts, unsigned host_count, struct failure *why)
{
	SCOPED char *program = installed_path(RELAY_PROGRAM);
	SCOPED char *origin = must_format("%" PRIu64, relay->origin);
	const char *session = environment_value(NODES_SESSION_VARIABLE) ?: relay->session;
	SCOPED char *word = word_for_nodes(relay);
	int error = 0;

	/* A launcher for each node is best, since a silent node holds up its launcher's stdin. */
	links->peers_each = launcher_takes_many(launcher)
				    ? (unsigned)howmany(host_count, launchers_at_most())
				    : 1;
	links->items = must_calloc(host_count, sizeof(*links->items));
	allow_many_descriptors();
	for (unsigned at = 0; at < host_count && !error; at += links->peers_each) {
		const unsigned count = MIN(links->peers_each, host_count - at);
		SCOPED char *peer = must_format("%u%s", at + 1, count > 1 ? "+" : "");
		struct link *link = &links->items[links->count++];

		error = launcher_start(launcher, hosts + at, count,
				       WORDS(program, "node", session, origin, peer, word), false,
				       &link->launcher, why);
		link->mail = (struct mail){link->launcher.output, link->launcher.input,
					   .first_peer = at + 1, .peer_count = count};
		link->launcher.input = link->launcher.output = -1;
	}
	return error;
}

void links_end(struct links *links)
{
	const int64_t deadline_ns = monotonic_ns() + END_PATIENCE_NS;
	struct link *const end = links->items + links->count;

	for (struct link *link = links->items; link < end; link++) {
		for (unsigned i = 0; i < link->mail.peer_count; i++)
			mail_send(&link->mail, link->mail.first_peer + i, RELAY_QUIT, "", 0);
		piped_close(&link->mail.to);
	}
	for (struct link *link = links->items; link < end; link++) {
		piped_end(&link->launcher, deadline_ns);
		piped_close(&link->mail.from);
		mail_free(&link->mail);
	}
	free(links->items);
}
