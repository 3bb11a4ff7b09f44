/*
 * Messages between relays. Nothing here blocks: MPI's blocking calls spin, and a collective would
 * never end once a node has died.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>

#include "lib/base/buffer.h"
#include "lib/client/relay.h"

struct letter {
	enum relay_message kind;
	int peer;
	struct buffer body;
};

/* It copies the body. */
void mail_send(int peer, enum relay_message kind, const void *body, size_t size);

/* False if none has arrived whole. The caller frees the body. */
bool mail_receive(struct letter *letter);

/* Waits on descriptors until it is time to look for mail: longer, the quieter it has been. */
void mail_pause(struct pollfd *fds, size_t count);
