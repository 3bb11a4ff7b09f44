#include "fs/daemon/session/rules.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/ingest/process/process.h"
#include "lib/abi/clock.h"
#include "lib/abi/wire.h"
#include "lib/base/memory.h"

int rules_prepare(struct rules *rules)
{
	if (rules->page)
		return 0;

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
	return 0;
}

void rules_free(struct rules *rules)
{
	if (rules->page) {
		munmap(rules->page, sizeof(*rules->page));
		close(rules->fd);
	}
	free(rules->list);
	*rules = (struct rules){.last_number = rules->last_number};
}

/* The sequence is odd meanwhile; its stores order the rules between them. */
static void publish(struct rules *rules, const struct fault_rule *added, int64_t fired)
{
	struct rule_page *page = rules->page;
	const uint32_t odd = (page->sequence + 1) | 1;

	page->sequence = odd;
	atomic_thread_fence(memory_order_release);
	if (added) {
		page->rules[rules->count - 1].rule = *added;
		page->rules[rules->count - 1].fired = fired;
	}
	page->count = (uint32_t)rules->count;
	page->sequence = odd + 1;
}

void rules_restore(struct rules *rules, const struct fault_rule *rule, int64_t fired)
{
	if (rules->count == LIMIT_FAULT_RULES || rules_prepare(rules))
		return;
	*ARRAY_PUSH(rules->list, rules->count) = *rule;
	publish(rules, rule, fired);
}

void rules_add(struct rules *rules, const struct fault_rule *rule)
{
	struct fault_rule issued = *rule;

	issued.number = ++rules->last_number;
	issued.issued_ns = clock_ns(CLOCK_REALTIME);
	rules_restore(rules, &issued, 0);
}

void rules_clear(struct rules *rules)
{
	free(rules->list);
	rules->list = NULL;
	rules->count = 0;
	if (rules->page)
		publish(rules, NULL, 0);
}

int64_t rules_fired(const struct rules *rules, size_t index)
{
	const int64_t fired = rules->page->rules[index].fired, most = rules->list[index].count;

	/* Agents take a ticket before they know whether the rule is spent. */
	return fired < 0 ? 0 : most != FAULT_EVERY_MESSAGE && fired > most ? most : fired;
}

int64_t rules_total_fired(const struct rules *rules)
{
	uint64_t total = 0;

	for (size_t i = 0; i < rules->count; i++)
		total += (uint64_t)rules_fired(rules, i);
	return (int64_t)total;
}

/* What a message delay holds back depends on the thread level that MPI gave each sender. */
static unsigned way_of_delay(const struct session *session, const struct fault_rule *rule)
{
	unsigned holds = 0;

	for (size_t i = 0; i < session->process_count; i++) {
		const struct process *process = session->processes[i];
		const uint32_t flags = process->page->status.flags;

		if ((flags & STATUS_MPI_STARTED) &&
		    (rule->source == FAULT_ANY_RANK || rule->source == process->info.rank))
			holds |= flags & STATUS_SENDS_LATER ? HOLDS_MESSAGE : HOLDS_SENDER;
	}
	return holds;
}

void rules_encode(const struct session *session, struct buffer *out)
{
	const struct rules *rules = &session->rules;
	struct buffer command = {0};

	for (size_t i = 0; i < rules->count; i++) {
		const struct fault_rule *rule = &rules->list[i];
		const unsigned holds = rule->kind == FAULT_DELAY_MESSAGE
					       ? way_of_delay(session, rule)
				       : rule->kind == FAULT_DELAY_KERNEL ? HOLDS_LAUNCH
									  : 0;

		command.size = 0;
		format_rule_command(&command, rule);
		rule_list_put(out, rule->number, (uint64_t)rules_fired(rules, i), holds,
			      buffer_text(&command));
	}
	buffer_free(&command);
}

void rules_render(struct session *session, struct buffer *out)
{
	struct rule_tally tally = {0};
	struct buffer list = {0};

	session_sync(session);
	session_lock(session);
	rules_encode(session, &list);
	session_unlock(session);
	rule_tally_add(&tally, &list);
	nodes_add_rules(session, &tally);
	rule_tally_finish(&tally, out);
	buffer_free(&list);
}
