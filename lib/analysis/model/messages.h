#pragma once

#include "lib/analysis/model/draft.h"

/* Pairs the sends with the receives, and adds the edges between them. */
void messages_link(struct draft *draft);

/* For a link whose partner is not in the model, though it should be. */
void link_lacks_partner(struct draft *draft, const struct link *link);

/* Groups of links, each in the order in which they were posted. */
struct link_groups {
	uint32_t *first; /* into `links`; a group ends where the next begins */
	const struct link **links;
};

/* `group_of` has each link's group, below `count`, or NONE to leave it out. */
struct link_groups link_groups_of(const struct draft *draft, const struct links *links,
				  const uint32_t *group_of, size_t count);
void link_groups_free(struct link_groups *groups);
