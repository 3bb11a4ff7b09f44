/*
 * Mapping agent_page and agent_rules. They keep one address for ever, so no hook can be left
 * holding a stale pointer.
 */
#pragma once

/* On the link thread, while the joining thread holds state_lock. Returns 0 or -errno. */
int pages_share(int page_fd);
void pages_share_rules(int rules_fd);

/* Puts private zeroed memory in their place. */
void pages_unshare(void);
