#include "fs/daemon/socket/node_requests.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fs/daemon/cluster/archive.h"
#include "fs/daemon/cluster/commands.h"
#include "fs/daemon/cluster/excerpt/pages.h"
#include "fs/daemon/cluster/head.h"
#include "fs/daemon/cluster/self.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/mistakes.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/stacks/reading.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/watch/hang.h"
#include "fs/daemon/watch/watcher.h"
#include "lib/client/relay.h"
#include "lib/text/units.h"

#define HASTY_SETTLE_NS (300 * NS_PER_MS)

int serve_cluster(struct request *request)
{
	watcher_hold(request->session->watcher);

	const bool is_guest = request->arguments[0] && *request->arguments[0] == '1';
	const int error =
		head_serve(request->session->nodes, request->socket, is_guest, &request->why);

	watcher_release(request->session->watcher);
	return error;
}

int serve_relay(struct request *request)
{
	return head_lend_relay(request->session->nodes, request->socket, &request->why);
}

int serve_setup(struct request *request)
{
	self_format_setup(request->session, &request->answer);
	return 0;
}

static uint64_t number_at(const struct request *request, size_t index)
{
	return strtoull(request->arguments[index], NULL, 10);
}

/* The first argument is the origin of the session that the head means, or 0 for any. */
static int check_origin(struct request *request)
{
	if (number_at(request, 0) && number_at(request, 0) != request->session->origin)
		return FAIL(&request->why, ESTALE,
			    "its session has been replaced by a new one: run `cluster` again");
	return 0;
}

int serve_node_hello(struct request *request)
{
	struct node_record record;

	self_describe(request->session, &record, 0, 0, 0);
	put_signed(&request->answer, record.epoch_monotonic_ns + clock_gap_ns());
	node_record_put(&request->answer, &record);
	node_record_free(&record);
	return 0;
}

/* Of this node alone, so it waits for no other. */
int serve_node_glance(struct request *request)
{
	struct session *session = request->session;
	const struct nodes_survey nodes = nodes_survey(session->nodes);

	collector_lock_drained(session->collector);
	buffer_printf(&request->answer, "has_running %d\nhas_head %d\n",
		      processes_glance(session->processes).has_running,
		      nodes.is_member || nodes.are_asked || nodes.is_starting);
	pthread_mutex_unlock(&session->lock);
	return 0;
}

int serve_node_report(struct request *request)
{
	struct node_record record;

	if (check_origin(request))
		return -ESTALE;

	const unsigned parts = (unsigned)number_at(request, 1);
	SCOPED_BUFFER notes = {0};
	struct failure ignored;

	if (!(parts & PART_AS_GUEST))
		self_note_head(request->session->nodes);
	put_number(&request->answer,
		   self_describe(request->session, &record, parts, number_at(request, 2),
				 (unsigned)number_at(request, 3)));
	node_record_put(&request->answer, &record);
	node_record_free(&record);
	/* They are given only once, so a mere reader may not have them. */
	if (parts & PART_NOTES &&
	    !access_check(request->session->access, &request->caller, RIGHT_OWN, &ignored)) {
		mistakes_give_notes(request->session->mistakes, parts & PART_TALLY, &notes);
		put_bytes(&request->answer, buffer_text(&notes), notes.size);
	}
	return 0;
}

int serve_node_blocks(struct request *request)
{
	if (check_origin(request))
		return -ESTALE;

	const int error =
		self_put_blocks(request->session->nodes, number_at(request, 1), &request->answer);

	return error ? FAIL(&request->why, EIO, "cannot read its store: %s", strerror(-error)) : 0;
}

int serve_node_excerpt(struct request *request)
{
	if (check_origin(request))
		return -ESTALE;

	const int error = paging_answer(request->session, request->arguments[1], &request->answer);

	return error ? FAIL(&request->why, EIO, "cannot read its store: %s", strerror(-error)) : 0;
}

int serve_node_stacks(struct request *request)
{
	struct stack_set set = {0};
	struct rank_set ranks;
	const int error =
		check_origin(request) ?: parse_ranks(request->arguments[1], &ranks, &request->why);

	if (error)
		return error;
	stacks_read_here(request->session, &request->caller, &ranks, &set);
	stacks_encode(&set, &request->answer);
	stacks_free(&set);
	return 0;
}

int serve_node_commands(struct request *request)
{
	return check_origin(request)
		       ?: commands_obey(request->session, &request->caller,
					(enum obedience)number_at(request, 1),
					request->arguments[2], &request->why);
}

int serve_save(struct request *request)
{
	watcher_settle(request->session->watcher, NULL, 0);
	return archive_send(request->session, request->socket, SAVE_WHOLE, &(struct scene){0},
			    &request->why);
}

/* The argument is an enum save_scope. */
int serve_save_job(struct request *request)
{
	const enum save_scope scope = (enum save_scope)(number_at(request, 0) % SAVE_SCOPE_COUNT);
	struct scene scene = {0};

	watcher_settle(request->session->watcher, NULL, scope == SAVE_WHOLE ? 0 : HASTY_SETTLE_NS);
	hang_copy_scene(request->session, &scene);

	const int error =
		archive_send(request->session, request->socket, scope, &scene, &request->why);

	buffer_free(&scene.live);
	buffer_free(&scene.stacks);
	return error;
}

int serve_open(struct request *request)
{
	struct failure ignored;
	const int error =
		registry_create(&request->session, request->session_name, &request->caller,
				&request->why)
			?: archive_receive(request->session, request->socket, &request->why);

	if (error == -EEXIST)
		return FAIL(&request->why, EEXIST, "%s: choose another name with -s, or remove it",
			    request->why.text);
	if (error && request->session)
		registry_remove(request->session, &request->caller, &ignored);
	return error;
}
