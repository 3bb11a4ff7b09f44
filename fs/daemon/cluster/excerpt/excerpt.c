#include "fs/daemon/cluster/excerpt/excerpt.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "fs/daemon/cluster/excerpt/pages.h"
#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/self.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/control/exports.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/timeline/scan.h"

static void ignore_damage(void *context, const char *text)
{
	(void)context, (void)text;
}

/* It is a draft among the exports, so a new daemon clears away what this one leaves. */
static int open_scratch(struct excerpt *excerpt, const struct session *session, struct failure *why)
{
	SCOPED char *folder = must_format("%s/" EXPORT_FOLDER, session->path);

	excerpt->path = must_format("%s/.excerpt-%jx", folder, (uintmax_t)random_id());
	if ((mkdir(folder, S_IRWXU) && errno != EEXIST) || mkdir(excerpt->path, S_IRWXU))
		return -errno;
	return store_open(&excerpt->scratch, excerpt->path, &(struct store_cursor){0},
			  ignore_damage, NULL, why);
}

/* With the nodes' lock. Notes what each node is to send, and by origin where that begins. */
static void plan(struct head *head, struct paging *paging, const struct task *task,
		 uint64_t most_events, struct map *firsts)
{
	paging->parts = must_calloc(head->relay_count, sizeof(*paging->parts));
	FOR_EACH_RELAY(head) {
		if (!relay_is_linked(head, relay))
			continue;

		const struct node_record *record = record_of(head, relay);
		const double share =
			(double)record->sequence / (double)MAX(task->totals->events, 1);

		paging->parts[relay - head->relays] = (struct node_part){
			.is_wanted = record->sequence > record->fetched,
			.next = record->fetched,
			.end = record->sequence,
			.most_events = most_events
					       ? 1 + (uint64_t)(MIN(share, 1) * (double)most_events)
					       : 0,
		};
		*(uint64_t *)map_get(firsts, &record->origin, sizeof(record->origin),
				     sizeof(uint64_t)) = record->fetched;
	}
}

/* This node's own blocks, and those that it had fetched before the plan was made. */
static int copy_own(const struct session *session, struct task *task, struct paging *paging,
		    uint64_t most_events, const struct map *firsts)
{
	struct store_snapshot snapshot;
	SCOPED_BUFFER block = {0};
	struct block_header header;
	struct scan scan;
	int error = 0;

	store_snapshot(task->store, 0, SIZE_MAX, &snapshot);
	if (most_events)
		error = store_narrow(&snapshot, &paging->held_from_ns, paging->to_ns, most_events);
	store_snapshot_free(&snapshot);
	if (error)
		return error;

	int result = scan_open(&scan, task, paging->held_from_ns, paging->to_ns);

	while (result >= 0 && (result = scan_seek(&scan)) > 0 &&
	       (result = self_next_block(session, &scan.reader, &block)) > 0) {
		const uint64_t *first =
			block_header_read(block.data, &header)
				? NULL
				: map_find(firsts, &header.origin, sizeof(header.origin));

		if (!first || header.origin_sequence < *first)
			result = paging_store(paging, &block);
	}
	scan_close(&scan);
	return MIN(result, 0);
}

static bool awaits_a_node(const struct head *head, const struct paging *paging)
{
	FOR_EACH_RELAY(head)
		if (paging->parts[relay - head->relays].is_wanted && relay_is_linked(head, relay))
			return true;
	return false;
}

/* With the nodes' lock. A head that ends meanwhile has fetched all that it could: -ESTALE. */
static int await_pages(struct nodes *nodes, unsigned generation, struct paging *paging,
		       struct excerpt *excerpt)
{
	struct head *head = nodes->head;
	int error = 0;

	if (generation != nodes->heads_ended)
		return -ESTALE;
	paging_begin(head, paging);
	eventfd_write(head->wake_fd, 1);
	while (!error && awaits_a_node(head, paging)) {
		const struct timespec until =
			timespec_of(clock_ns(CLOCK_REALTIME) + CALLER_POLL_NS);

		pthread_cond_timedwait(&nodes->changed, &nodes->lock, &until);
		if (generation != nodes->heads_ended)
			return -ESTALE;
		error = paging->error ?: task_advance(excerpt->task, 0, 1);
	}
	FOR_EACH_RELAY(head)
		excerpt->is_partial |= paging->parts[relay - head->relays].is_wanted ||
				       (relay->is_member && !relay_is_linked(head, relay));
	paging_end(head, paging);
	return error;
}

static int fetch(struct excerpt *excerpt, struct session *session, const struct window *window,
		 uint64_t most_events, struct failure *why)
{
	struct nodes *nodes = session->nodes;
	struct task *task = excerpt->task;
	struct paging paging = {.store = excerpt->scratch,
				.room = task_room(task),
				.from_ns = window->from_ns,
				.to_ns = window->to_ns,
				.held_from_ns = window->from_ns,
				.why = why};
	struct map firsts = {0};

	pthread_mutex_lock(&nodes->lock);

	const unsigned generation = nodes->heads_ended;
	int error = nodes_running_head(nodes) ? 0 : -ESTALE;

	if (!error)
		plan(nodes->head, &paging, task, most_events, &firsts);
	pthread_mutex_unlock(&nodes->lock);
	error = error ?: copy_own(session, task, &paging, most_events, &firsts);
	pthread_mutex_lock(&nodes->lock);
	error = error ?: await_pages(nodes, generation, &paging, excerpt);
	pthread_mutex_unlock(&nodes->lock);
	if (!error) {
		task->store = excerpt->scratch;
		task->is_cut = paging.held_from_ns > window->from_ns;
		task->held_from_ns = paging.held_from_ns;
		task->clock_error_ns = MAX(task->clock_error_ns, paging.clock_error_ns);
	}
	map_free(&firsts);
	free(paging.parts);
	return error == -ESTALE ? 0 : error;
}

int excerpt_open(struct excerpt *excerpt, struct session *session, struct task *task,
		 const struct window *window, uint64_t most_events, struct failure *why)
{
	const struct nodes_facts facts = nodes_facts(session->nodes);

	*excerpt = (struct excerpt){task, .whole = task->store};
	task->node_count = facts.count;
	task->clock_error_ns = facts.clock_error_ns;
	if (!nodes_hold_events(session->nodes))
		return 0;
	return open_scratch(excerpt, session, why)
		       ?: fetch(excerpt, session, window, most_events, why);
}

void excerpt_close(struct excerpt *excerpt)
{
	excerpt->task->store = excerpt->whole;
	excerpt->task->is_cut = false;
	if (excerpt->scratch)
		store_close(excerpt->scratch);
	if (excerpt->path)
		remove_tree(AT_FDCWD, excerpt->path);
	free(excerpt->path);
}
