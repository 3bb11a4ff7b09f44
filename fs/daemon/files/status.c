#include "fs/daemon/files/status.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/ingest/processes.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/settings.h"
#include "lib/abi/page.h"

#define OR_IF_DEVICE(id, name, traits, ...) | (TRAIT_KERNELS & (traits) ? SOURCE_OF(API_##id) : 0)
#define DEVICE_SOURCES (0 APIS(OR_IF_DEVICE))

/* What the totals do not hold. */
struct facts {
	enum session_state state;
	int64_t epoch_ns;
	uint32_t apis_seen, sources;
	uint64_t untold_loss;
	int full_error;
	int32_t world_size;
	struct nodes_facts others;
};

static struct facts gather(struct session *session)
{
	pthread_mutex_lock(&session->lock);
	struct facts facts = {.state = settings_values(session->settings)->state,
			      .epoch_ns = session->epoch.wall_ns,
			      .apis_seen = settings_values(session->settings)->apis_seen,
			      .sources = settings_values(session->settings)->sources,
			      .untold_loss = recorder_unrecorded_loss(session->recorder),
			      .full_error = recorder_progress(session->recorder)->full_error,
			      .world_size = processes_world_size(session->processes)};

	pthread_mutex_unlock(&session->lock);
	facts.others = nodes_facts(session->nodes);
	facts.untold_loss += facts.others.untold_loss;
	facts.apis_seen |= facts.others.apis_seen;
	return facts;
}

static bool was_ever_recorded(const struct summary *summary)
{
	for (size_t i = 0; i < summary->processes.count; i++) {
		const struct process_row *row = summary->processes.values[i];

		if (row->recorded_ns || row->recorded_since != NOT_RECORDING)
			return true;
	}
	return false;
}

static const char *why_no_kernels(const struct summary *summary, const struct facts *facts)
{
	if (facts->apis_seen & LIMITED_UNTRACED)
		return "a limit (`ulimit`) left a process untraced: `log` says which";
	if (!summary->processes.count)
		return "nothing joined: no process under gputrace's `launch`, `run` or `attach` has "
		       "called a supported runtime; `gputrace doctor` lists those";
	if (facts->state == SESSION_READY)
		return "nothing was started: echo start > ctl";
	if (!was_ever_recorded(summary))
		return "nothing was started while a process ran: `gputrace launch --start` records "
		       "from the first call";
	if (!(facts->apis_seen & DEVICE_SOURCES) && facts->apis_seen & SOURCE_OF(WORLD_API))
		return "the job has called MPI, which is traced, and no GPU runtime";
	if (!(facts->apis_seen & DEVICE_SOURCES))
		return "no supported runtime was seen launching kernels: see `log`, and `gputrace "
		       "doctor`";
	if (!(facts->apis_seen & facts->sources & DEVICE_SOURCES))
		return "the program's runtime is switched off: see the `trace` line of `ctl`";
	return "no kernel has completed while the session recorded";
}

static void put_apis(struct buffer *out, const char *key, uint32_t apis)
{
	const char *separator = " ";

	buffer_puts(out, key);
	for (enum api api = API_MPI; api < API_COUNT; api++) {
		if (apis & SOURCE_OF(api)) {
			buffer_printf(out, "%s%s", separator, api_names[api]);
			separator = ",";
		}
	}
	buffer_puts(out, *separator == ' ' ? " -\n" : "\n");
}

/* Of a job that has ranks on this node. */
static size_t count_absent_ranks(const struct summary *summary, int32_t world_size)
{
	struct map ranks = {0};

	for (size_t i = 0; i < summary->processes.count; i++) {
		const int32_t rank =
			((struct process_row *)summary->processes.values[i])->info.rank;

		if (rank < world_size)
			map_get(&ranks, &rank, sizeof(rank), 1);
	}

	const size_t absent = (size_t)world_size - MIN(ranks.count, (size_t)world_size);

	map_free(&ranks);
	return absent;
}

static void put_count(struct buffer *out, const char *key, uint64_t count)
{
	buffer_printf(out, "%s %" PRIu64 "\n", key, count);
}

void status_render(struct session *session, struct buffer *out)
{
	const bool has_had_kernels = nodes_have_had_kernels(session->nodes);
	struct summary *summary = nodes_summary(
		session->nodes,
		PART_PROCESSES |
			(has_had_kernels ? 0 : PART_TABLE(TABLE_KERNELS) | PART_RANKS_TOGETHER));
	const struct store_totals store = store_totals(session->store);
	const struct facts facts = gather(session);
	uint64_t running = 0;

	for (size_t i = 0; i < summary->processes.count; i++)
		running += ((struct process_row *)summary->processes.values[i])->state ==
			   STATE_RUNNING;
	buffer_printf(out, "state %s\nepoch %" PRId64 "\n", session_state_names[facts.state],
		      facts.epoch_ns);
	put_count(out, "processes", summary->processes.count + summary->processes_unlisted);
	put_count(out, "events", summary->events);
	put_count(out, "lost", summary->lost + facts.untold_loss);
	put_count(out, "bytes", store.bytes);
	put_count(out, "running", running);
	put_count(out, "trimmed", store.first_sequence + facts.others.trimmed);
	put_count(out, "damaged", store.damaged_events + facts.others.damaged);
	put_count(out, "newer", store.newer_events);
	put_count(out, "names_refused", summary->names.refused + summary->rows_refused);
	if (access(session->path, F_OK) && errno == ENOENT)
		buffer_puts(out, "store deleted\n");
	else if (facts.full_error)
		buffer_printf(out, "store full: %s\n", strerror(facts.full_error));
	else
		buffer_puts(out, "store ok\n");
	put_apis(out, "apis", facts.apis_seen);
	if (facts.apis_seen >> UNSEEN_SHIFT & SOURCES_ALL)
		put_apis(out, "unseen", facts.apis_seen >> UNSEEN_SHIFT);
	if (facts.apis_seen & LIMITED_UNTRACED)
		buffer_puts(out, "limited untraced\n");
	else if (facts.apis_seen & LIMITED_RINGS)
		buffer_puts(out, "limited rings\n");

	const size_t absent_ranks = count_absent_ranks(summary, facts.world_size);

	if (absent_ranks)
		put_count(out, "ranks_absent", absent_ranks);
	nodes_add_status(session->nodes, out);
	if (!has_had_kernels && !summary->tables[TABLE_KERNELS].count)
		buffer_printf(out, "hint %s\n", why_no_kernels(summary, &facts));
	summary_free(summary);
}
