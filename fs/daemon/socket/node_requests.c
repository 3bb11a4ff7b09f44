#include "fs/daemon/socket/node_requests.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fs/daemon/cluster/archive.h"
#include "fs/daemon/cluster/commands.h"
#include "fs/daemon/cluster/excerpt/pages.h"
#include "fs/daemon/cluster/head.h"
#include "fs/daemon/cluster/self.h"
#include "fs/daemon/files/registry.h"
#include "fs/daemon/ingest/mistakes.h"
#include "fs/daemon/ingest/stacks/reading.h"
#include "fs/daemon/session/access.h"
#include "fs/daemon/watch/watcher.h"
#include "lib/client/relay.h"
#include "lib/text/units.h"

int serve_cluster(struct request *request)
{
	watcher_hold(request->session->watcher);

	const int error = head_serve(request->session->nodes, request->socket, &request->why);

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

int serve_node_report(struct request *request)
{
	struct node_record record;

	if (check_origin(request))
		return -ESTALE;
	self_note_head(request->session->nodes);

	const unsigned parts = (unsigned)number_at(request, 1);
	SCOPED_BUFFER notes = {0};
	struct failure ignored;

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
	return archive_send(request->session, request->socket, &request->why);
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
