#include "fs/daemon/files/files.h"

#include "fs/daemon/cluster/nodes.h"
#include "fs/daemon/cluster/view.h"
#include "fs/daemon/files/status.h"
#include "fs/daemon/ingest/collector.h"
#include "fs/daemon/ingest/meters/meters.h"
#include "fs/daemon/ingest/recorder.h"
#include "fs/daemon/session/alerts.h"
#include "fs/daemon/session/log.h"
#include "fs/daemon/session/settings.h"
#include "fs/daemon/watch/hang.h"
#include "lib/base/memory.h"
#include "lib/reports/analysed.h"
#include "lib/reports/costs.h"
#include "lib/reports/gist.h"
#include "lib/stacks/profile.h"

static void render_settings(struct session *session, struct buffer *out)
{
	pthread_mutex_lock(&session->lock);
	settings_format(session->settings, out);
	pthread_mutex_unlock(&session->lock);
}

static void render_log(struct session *session, struct buffer *out)
{
	collector_sync(session->collector);
	log_read(session->log, out);
}

static void render_alerts(struct session *session, struct buffer *out)
{
	ledger_render(alerts_lock(session->alerts), out);
	alerts_unlock(session->alerts);
}

static void render_postmortem(struct session *session, struct buffer *out)
{
	const struct buffer *text = &alerts_lock(session->alerts)->postmortem;

	buffer_append(out, text->data, text->size);
	alerts_unlock(session->alerts);
}

static void render_faults(struct session *session, struct buffer *out)
{
	nodes_render_rules(session->nodes, out);
}

static void render_nodes(struct session *session, struct buffer *out)
{
	nodes_render(session->nodes, out);
}

static void render_help(struct session *session, struct buffer *out)
{
	(void)session;
	buffer_puts(out, "Files:\n");
	for (size_t i = 0; i < session_file_count; i++)
		if (session_files[i].help)
			buffer_printf(out, "  %-11s %s\n", session_files[i].name,
				      session_files[i].help);
	buffer_puts(out, "\nCommands, as in `echo start > ctl`:\n");
	commands_help(out);
	buffer_puts(out, "\nDurations take ns, us, ms, s, m or h; sizes take K, M or G.\n"
			 "A refused command fails the write, and `log` says why.\n");
}

/* clang-format off */
#define ANALYSED_BY(report) \
	.kind = FILE_REPORT, .of_events = (report), .most_events = analysis_most_events

const struct session_file session_files[] = {
	{"ctl", "write commands; read the settings",
	 .kind = FILE_CONTROL, .of_session = render_settings},
	{"status", "state and counts", .of_session = status_render},
	{"kernels", "device time by kernel",
	 .of_totals = render_kernels, .parts = KERNELS_PARTS, .is_per_rank = true},
	{"calls", "host time by API call",
	 .of_totals = render_calls, .parts = CALLS_PARTS, .is_per_rank = true},
	{"ranges", "time by the program's own ranges",
	 .of_totals = render_ranges, .parts = RANGES_PARTS, .is_per_rank = true},
	{"copies", "time and bytes by kind of copy",
	 .of_totals = render_copies, .parts = COPIES_PARTS, .is_per_rank = true},
	{"sites", "host time by API call and line of source",
	 .of_totals = render_sites, .parts = SITES_PARTS, .is_per_rank = true},
	{"messages", "sends by pair of ranks", .of_totals = render_messages, .parts = MESSAGES_PARTS},
	{"comms", "communicators, their members and their collectives",
	 .of_totals = render_comms, .parts = COMMS_PARTS},
	{"devices", "each GPU's use, clock, power, temperature and errors",
	 .of_totals = render_devices, .parts = DEVICES_PARTS},
	{"counters", "the samples of `count` and of the program's own counters",
	 .of_totals = render_counters, .parts = COUNTERS_PARTS},
	{"graph.dot", "who talks to whom, for Graphviz",
	 .of_totals = render_graph, .parts = GRAPH_PARTS, .has_gist = true},
	{"events.zst", "every event so far, as compressed JSON Lines", .kind = FILE_EVENTS},
	{"follow", "the same lines from now on; it blocks, and ends at exit", .kind = FILE_FOLLOW},
	{"ranks", "the traced processes", .of_totals = render_ranks, .parts = RANKS_PARTS},
	{"rank", "N/kernels, calls, ranges, copies, sites and profile of one rank", .kind = FILE_RANK_FOLDER},
	{"waits", "the calls in flight now, and whom they wait for", .of_live = render_waits},
	{"waits.dot", "the same, for Graphviz", .of_live = render_waits_dot},
	{"hang", "none, or who holds the job up and why", .of_session = hang_render},
	{"stacks", "where every thread is now; equal stacks once", .kind = FILE_STACKS},
	{"profile", "what `sample` has found, as folded stacks",
	 .kind = FILE_REPORT, .of_events = profile_report, .is_per_rank = true,
	 .of_each_rank = profile_of_each_rank},
	{"alerts", "what gputrace noticed by itself: hangs, deaths, mistakes",
	 .of_session = render_alerts, .grows = true, .awaits_watcher = true},
	{"postmortem", "the latest hang and its stacks, or the first death",
	 .of_session = render_postmortem, .awaits_watcher = true},
	{"why", "what makes the job slow, where, and what mending it would gain",
	 ANALYSED_BY(report_why)},
	{"causes", "what to mend, by the time that it would gain",
	 ANALYSED_BY(report_causes)},
	{"path", "the critical path through hosts, devices and messages",
	 ANALYSED_BY(report_path)},
	{"efficiency", "load balance, communication and more, from 0 to 1",
	 ANALYSED_BY(report_efficiency)},
	{"steps", "each step's time, its waiting and its slowest rank",
	 ANALYSED_BY(report_steps)},
	{"stragglers", "with whom the waiting began",
	 ANALYSED_BY(report_stragglers)},
	{"faults", "the delay and fail rules, and how often each fired", .of_session = render_faults},
	{"nodes", "the job's hosts, and their clocks", .of_session = render_nodes},
	{"metrics", "the totals, for Prometheus", .of_totals = render_metrics, .parts = METRICS_PARTS,
	 .has_gist = true, .is_for_whole_session = true},
	{"log", "what happened, and why a command was refused",
	 .of_session = render_log, .grows = true},
	{"help", "this text", .of_session = render_help},
	{"export", "finished exports; rm deletes one", .kind = FILE_EXPORT_FOLDER},
	{"last", "30s/kernels: a table or report, for the latest work; not listed",
	 .kind = FILE_WINDOW_FOLDER, .is_unlisted = true},
	{"time", "10s-20s/kernels: the same, by `ts`", .kind = FILE_WINDOW_FOLDER, .is_unlisted = true},
	{"step", "40-59/kernels or 7/kernels: the same, by steps",
	 .kind = FILE_WINDOW_FOLDER, .is_unlisted = true},
	{".gist", .of_totals = render_gist, .has_gist = true, .is_unlisted = true},
	{".whatif", ANALYSED_BY(report_whatif), .is_unlisted = true},
	{".costs", .kind = FILE_REPORT, .of_events = report_costs, .parts = COSTS_PARTS,
	 .is_unlisted = true},
};
/* clang-format on */
const size_t session_file_count = COUNT_OF(session_files);

bool file_is_in_windows(const struct session_file *file)
{
	return !file->is_for_whole_session &&
	       (file->of_totals || file->of_events || file->kind == FILE_EVENTS ||
		file->kind == FILE_RANK_FOLDER);
}

void file_render_totals(const struct session_file *file, const struct session *session,
			struct view view, struct buffer *out)
{
	view.session = session->name;
	/* An opened archive's present is its last event. */
	view.now_ns = recorder_progress(session->recorder)->is_final ? view.summary->last_ns
								     : ts_now(&session->epoch);
	file->of_totals(&view, out);
}

void file_render(const struct session_file *file, struct session *session, int32_t rank,
		 const struct gist *gist, struct buffer *out)
{
	if (file->of_session) {
		file->of_session(session, out);
	} else if (file->of_live) {
		struct live_state state = {0};

		nodes_live(session->nodes, &state);
		file->of_live(&state, out);
		live_free(&state);
	} else {
		if (file->parts == DEVICES_PARTS)
			meters_sync_devices(session->meters);

		const bool adds_up_ranks = file->is_per_rank && rank == ALL_RANKS;
		struct summary *summary = nodes_summary_of_rank(
			session->nodes, file->parts | (adds_up_ranks ? PART_RANKS_TOGETHER : 0),
			rank);

		file_render_totals(file, session,
				   (struct view){.summary = summary, rank, .gist = gist}, out);
		summary_free(summary);
	}
}
