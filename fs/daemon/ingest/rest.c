#include "fs/daemon/ingest/rest.h"

#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/ingest/stacks/sampler.h"
#include "fs/daemon/ingest/totals.h"

bool ingest_rest(struct session *session)
{
	const struct recorder_progress *progress = recorder_progress(session->recorder);

	if (collector_has_work(session->collector))
		return false;
	/* Whatever holds a name of the totals lets go of it before they do. */
	return totals_have_rested(session->totals) ||
	       ((progress->is_final || totals_are_quiet(session->totals)) &&
		!progress->full_error && sampler_rest(session->sampler) &&
		recorder_rest(session->recorder));
}
