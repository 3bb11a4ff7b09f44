/*
 * Mapping agent_page and agent_rules. They keep one address for ever, so no hook can be left
 * holding a stale pointer.
 */
#pragma once

#include "agent/core/base/state.h"

/* Stands for agent_page->comm_details, since the page is mapped only as far as its slots. */
extern AGENT_LOCAL struct shared_comm_details *agent_comm_details;

/* Likewise for agent_page->place_answers, once there is the above. */
static inline const _Atomic uint32_t *pages_answers(void)
{
	return (const _Atomic uint32_t *)(agent_comm_details + LIMIT_COMMUNICATORS);
}

/* And for agent_page->spellings. */
static inline struct page_spellings *pages_spellings(void)
{
	return (void *)((char *)agent_comm_details + offsetof(struct page, spellings) -
			offsetof(struct page, comm_details));
}

/* On the link thread, while the joining thread holds state_lock. Returns 0 or -errno. */
int pages_share(int page_fd);
void pages_share_rules(int rules_fd);

/* Makes a slot usable, with state_lock held. False if the page has no such slot. */
bool pages_open_slot(uint32_t slot);

/* Puts private zeroed memory in their place. */
void pages_unshare(void);
