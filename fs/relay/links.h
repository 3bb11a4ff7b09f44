/* The launchers that the head's relay runs, each of which leads to some of the nodes. */
#pragma once

#include "fs/relay/mail.h"
#include "fs/relay/relay.h"

struct link {
	struct piped launcher; /* its descriptors have gone to the mail */
	struct mail mail;
};

struct links {
	struct link *items;
	unsigned count, peers_each;
};

/* Starts a relay on each host, as peers 1 and up. 0, or -errno; links_end follows either. */
int links_start(struct links *links, const struct relay *relay, const struct launcher *launcher,
		char *const *hosts, unsigned host_count, struct failure *why);

static inline struct mail *links_mail(const struct links *links, unsigned peer)
{
	return &links->items[(peer - 1) / links->peers_each].mail;
}

/* Tells the relays to end, and ends the launchers that then do not. */
void links_end(struct links *links);
