#include "agent/core/session/pages.h"

#include <sys/mman.h>

#include "agent/core/base/identity.h"
#include "agent/core/base/memory.h"
#include "agent/core/base/names.h"

int pages_share(int page_fd)
{
	if (!agent_rules)
		agent_rules = map_sparse(NULL, sizeof(*agent_rules));
	if (!agent_page)
		agent_page = map_sparse(NULL, sizeof(*agent_page));
	if (!agent_rules || !agent_page ||
	    mmap(agent_page, sizeof(*agent_page), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		 page_fd, 0) == MAP_FAILED)
		return -ENOMEM;
	madvise(agent_page, sizeof(*agent_page), MADV_DONTDUMP);
	agent_control = &agent_page->control;
	identity_publish(&agent_page->status);
	names_publish_to(agent_page);
	return 0;
}

void pages_share_rules(int rules_fd)
{
	(void)mmap(agent_rules, sizeof(*agent_rules), PROT_READ | PROT_WRITE,
		   MAP_SHARED | MAP_FIXED, rules_fd, 0);
}

void pages_unshare(void)
{
	names_publish_to(NULL);
	if (agent_page)
		map_sparse(agent_page, sizeof(*agent_page));
	if (agent_rules)
		map_sparse(agent_rules, sizeof(*agent_rules));
}
