#include "fs/daemon/watch/mistakes.h"

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/ingest/mistakes.h"
#include "lib/client/relay.h"

static int look_for_mistakes(void **state, const struct look *look)
{
	(void)state;
	/* A head takes its nodes' notes with their records, and judges them all together. */
	if (!look->is_member)
		mistakes_look(look->session->mistakes, look->is_final);
	return 0;
}

const struct check mistakes_check = {
	.name = "mistakes", .is_timed = true, .look = look_for_mistakes};

void session_unreceived(struct session *session, struct unreceived *out)
{
	const uint64_t mark = mistakes_tally(session->mistakes);

	nodes_refresh(session->nodes, PART_TALLY);
	mistakes_unreceived(session->mistakes, mark, out);
}
