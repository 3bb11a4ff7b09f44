#include "agent/core/session/pages.h"

#include "agent/core/base/identity.h"
#include "agent/core/base/memory.h"
#include "agent/core/base/names.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

struct shared_comm_details *agent_comm_details;

/* Of agent_page. Slots are inaccessible until they are used, so that mlockall passes them over. */
static size_t reserved_bytes, open_bytes;

static size_t to_page_end(size_t size)
{
	const size_t page_bytes = (size_t)getpagesize();

	return (size + page_bytes - 1) / page_bytes * page_bytes;
}

/* It takes fewer slots than the file has if the process is close to a limit. */
static bool reserve_page(void)
{
	for (uint32_t slots = page_slots(); !agent_page && slots >= PAGE_SLOTS_MIN; slots /= 2) {
		reserved_bytes = to_page_end(page_log_offset(slots));
		open_bytes = to_page_end(page_log_offset(0));
		agent_page = map_memory(NULL, reserved_bytes, PROT_NONE, -1, 0);
	}
	return agent_page;
}

static bool map_comm_details(int fd)
{
	const size_t end = page_file_bytes(page_slots()),
		     offset = page_details_offset(page_slots());
	const size_t lead = offset % (size_t)getpagesize();
	char *at = agent_comm_details ? (char *)agent_comm_details - lead : NULL;

	at = map_memory(at, lead + end - offset, READ_WRITE, fd, fd < 0 ? 0 : offset - lead);
	if (at)
		agent_comm_details = (struct shared_comm_details *)(at + lead);
	return at;
}

/* With an `fd` of -1 it maps zeros. */
static bool map_page(int fd)
{
	return map_memory(agent_page, open_bytes, READ_WRITE, fd, 0) && map_comm_details(fd) &&
	       (open_bytes == reserved_bytes ||
		map_memory((char *)agent_page + open_bytes, reserved_bytes - open_bytes, PROT_NONE,
			   fd, fd < 0 ? 0 : open_bytes));
}

int pages_share(int page_fd)
{
	if (!agent_rules)
		agent_rules = map_sparse(sizeof(*agent_rules));
	if (!agent_rules || !reserve_page() || !map_page(page_fd) || !names_share(page_fd))
		return errno == EAGAIN ? -ENOLCK : -ENOMEM;
	agent_control = &agent_page->control;
	identity_publish(agent_page);
	return 0;
}

void pages_share_rules(int rules_fd)
{
	map_memory(agent_rules, sizeof(*agent_rules), READ_WRITE, rules_fd, 0);
}

bool pages_open_slot(uint32_t slot)
{
	const size_t needed = to_page_end(page_log_offset(slot + 1));

	if (slot >= page_slots() || needed > reserved_bytes ||
	    (needed > open_bytes &&
	     mprotect((char *)agent_page + open_bytes, needed - open_bytes, READ_WRITE)))
		return false;
	open_bytes = needed > open_bytes ? needed : open_bytes;
	return true;
}

void pages_unshare(void)
{
	names_unshare();
	if (agent_page)
		map_page(-1);
	if (agent_rules)
		pages_share_rules(-1);
}
