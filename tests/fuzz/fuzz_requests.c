/*
 * A command's connection, over a socket pair: a request, and then frames such as `open` and
 * `cluster` send. A frame is a kind, a peer and a body; an archive's get right checksums.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "fs/daemon/socket/requests.h"
#include "lib/client/channel.h"
#include "tests/fuzz/archive_parts.h"
#include "tests/fuzz/every_file.h"
#include "tests/unit/inner_daemon.h"

/* Not the daemon's user, who could shut it down. */
static struct caller caller;

/* In `words`, | stands for NUL. */
static struct buffer request_seed(const char *words)
{
	struct buffer seed = {0};

	put_number(&seed, strlen(words));
	for (; *words; words++)
		buffer_putc(&seed, (char)(*words == '|' ? '\0' : *words));
	return seed;
}

void fuzz_set_up(void)
{
	static const char *const requests[] = {"cat|s|rank/0/calls|",
					       "cat|s|events.zst|",
					       "cat|s|last/1s/rank/0/sites|",
					       "cat|s|time/1ms-2s/why|",
					       "cat|s|step/1-2/profile|",
					       "cat|s|.whatif|kernel k* 2x|",
					       "node-excerpt|s|0|0 9 0 9 9|",
					       "node-stacks|s|0|0-3|",
					       "list|s|export|",
					       "ls|",
					       "info|",
					       "ctl|s|delay 0 1 1s\nkeep 1M\nstop\nattach 9|",
					       "ctl-once|s|heal|key|",
					       "export|s|export ctf|",
					       "rm|s|",
					       "log|s|text|",
					       "new|t|",
					       "ensure|t|",
					       "shutdown|",
					       "save|s|",
					       "cluster|s|",
					       "relay|s|",
					       "setup|s|",
					       "node-hello|t|",
					       "node-report|s|0|9999999|0|0|",
					       "node-blocks|s|0|1|",
					       "node-commands|s|0|0|stop|"};
	struct buffer seed, block = {0};

	caller.uid = geteuid() + 1;
	start_inner_daemon();
	for (size_t i = 0; i < COUNT_OF(requests); i++) {
		seed = request_seed(requests[i]);
		add_seed(&seed);
	}
	seed = request_seed("open|t|");
	put_made_block(&block);
	buffer_append(&seed, (const char[]){ARCHIVE_BLOCKS, 0}, 2);
	put_bytes(&seed, block.data, block.size);
	buffer_append(&seed, (const char[]){ARCHIVE_NODES, 0}, 2);
	put_made_node_list(&seed);
	add_seed(&seed);
	buffer_free(&block);
}

static void send_frames(int socket, struct reader in)
{
	struct channel channel = {.fd = socket};

	while (reader_left(&in)) {
		const unsigned kind = (unsigned)get_number(&in), peer = (unsigned)get_number(&in);
		struct buffer body = {0};
		const struct reader part = get_bytes(&in);

		/* A peer beyond 0 leaves the bytes as they are. */
		add_archive_part(&body, peer ? ARCHIVE_LOG : kind, part);
		channel_put(&channel, kind, peer, buffer_text(&body), body.size);
		buffer_free(&body);
	}
	channel_flush(&channel);
	channel_free(&channel);
}

void fuzz_one(struct reader in)
{
	const struct reader words = get_bytes(&in);
	int ends[2];

	session_release(started_session("s", caller.uid));
	REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
	send_frames(ends[0], in);
	shutdown(ends[0], SHUT_WR);
	request_serve(ends[1], &caller, (const char *)words.at, reader_left(&words));
	close(ends[0]);
	close(ends[1]);

	struct session_list list = registry_list();

	for (size_t i = 0; i < list.count; i++)
		check_every_file(list.sessions[i]);
	session_list_free(&list);
	remove_sessions();
}
