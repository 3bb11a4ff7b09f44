#include "fs/daemon/session/rules.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/abi/page.h"
#include "lib/abi/wire.h"
#include "lib/base/memory.h"

struct rules {
	struct fault_rule *list;
	size_t count, reserved;
	/* NULL until it is needed. Agents can write to it, so only `fired` is ever read back. */
	struct rule_page *page;
	int fd;
};

struct rules *rules_new(void)
{
	return must_calloc(1, sizeof(struct rules));
}

int rules_share(struct rules *rules)
{
	if (rules->page)
		return rules->fd;

	const int fd = wire_make_memory("gputrace-rules", sizeof(*rules->page));

	if (fd < 0)
		return fd;

	void *page = mmap(NULL, sizeof(*rules->page), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (page == MAP_FAILED) {
		close(fd);
		return -ENOMEM;
	}
	rules->page = page;
	rules->fd = fd;
	return fd;
}

void rules_free(struct rules *rules)
{
	if (rules->page) {
		munmap(rules->page, sizeof(*rules->page));
		close(rules->fd);
	}
	free(rules->list);
	free(rules);
}

/* A seqlock: agents read the rules again if `sequence` was odd, or has changed meanwhile. */
static void publish(struct rules *rules, const struct fault_rule *added, int64_t fired)
{
	struct rule_page *page = rules->page;
	const uint32_t odd = (page->sequence + 1) | 1;

	page->sequence = odd;
	atomic_thread_fence(memory_order_release); /* no rule changes before it is odd */
	if (added) {
		page->rules[rules->count - 1].rule = *added;
		page->rules[rules->count - 1].fired = fired;
	}
	page->count = (uint32_t)rules->count;
	page->sequence = odd + 1;
}

void rules_add(struct rules *rules, const struct fault_rule *rule, int64_t fired)
{
	if (rules->count == LIMIT_FAULT_RULES || rules_share(rules) < 0)
		return;
	*ARRAY_PUSH(rules->list, rules->count) = *rule;
	publish(rules, rule, fired);
}

void rules_clear(struct rules *rules)
{
	free(rules->list);
	rules->list = NULL;
	rules->count = 0;
	if (rules->page)
		publish(rules, NULL, 0);
}

size_t rules_reserved(const struct rules *rules)
{
	return rules->reserved;
}

void rules_reserve(struct rules *rules, ptrdiff_t change)
{
	rules->reserved += (size_t)change;
}

size_t rules_count(const struct rules *rules)
{
	return rules->count;
}

const struct fault_rule *rules_at(const struct rules *rules, size_t index)
{
	return &rules->list[index];
}

int64_t rules_fired(const struct rules *rules, size_t index)
{
	const int64_t fired = rules->page->rules[index].fired, most = rules->list[index].count;

	/* An agent adds 1 before it compares with the rule's count, so the sum can pass that. */
	return fired < 0 ? 0 : most != FAULT_EVERY_MESSAGE && fired > most ? most : fired;
}
