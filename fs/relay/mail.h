/*
 * Messages between relays, over a launcher's stdin and stdout. A launcher may hold output back
 * until a line ends, label each line, mix the lines of several nodes, and add its own. So a letter
 * goes as short lines, each with a mark and the node's number, and ends with a checksum.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>

#include "lib/base/buffer.h"
#include "lib/client/relay.h"

struct letter {
	enum relay_message kind;
	unsigned peer; /* the node that it is from, or for */
	struct buffer body;
};

/* Zeroed but for the descriptors, which do not block, and the peers. */
struct mail {
	int from, to;			 /* -1 once ended */
	unsigned first_peer, peer_count; /* letters of other nodes are passed over */
	struct buffer in, out;
	size_t in_taken, out_sent;
	struct buffer *unfinished; /* by peer */
};

/* Writes what it can at once, and keeps the rest for mail_exchange. */
void mail_send(struct mail *mail, unsigned peer, enum relay_message kind, const void *body,
	       size_t size);

/* Fills two entries for poll. Afterwards mail_exchange reads and writes what they allow. */
void mail_watch(const struct mail *mail, struct pollfd watched[2]);
void mail_exchange(struct mail *mail, const struct pollfd watched[2]);

/* False if none has arrived whole. The caller frees the body. Other lines go to stderr. */
bool mail_receive(struct mail *mail, struct letter *letter);

void mail_free(struct mail *mail);
