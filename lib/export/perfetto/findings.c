#include "lib/export/perfetto/findings.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "lib/analysis/spans.h"
#include "lib/text/escape.h"

static const char *const track_names[] = {
	[FINDING_STEP] = "steps", [FINDING_PATH] = "critical path", [FINDING_ALERT] = "alerts"};

struct findings {
	const struct exporting *exporting;
	struct tracks *tracks;
	struct output *output;
	uint32_t next_name;
};

/* Returns its index. */
static uint32_t add_name(struct findings *findings, const char *text)
{
	SCOPED_BUFFER valid = {0};

	escape_utf8(&valid, text);
	packet_name(&findings->output->pending,
		    &(struct name){buffer_text(&valid), (uint32_t)valid.size, findings->next_name});
	return findings->next_name++;
}

/* What began before the export's first event may lie before its time 0. */
static int64_t shifted(const struct findings *findings, int64_t ts)
{
	return MAX(0, ts + findings->exporting->timeline->shift_ns);
}

static void write_slice(struct findings *findings, struct finding *finding, int64_t from_ns,
			int64_t to_ns)
{
	struct buffer *out = &findings->output->pending;

	finding->track = tracks_of_job(findings->tracks, track_names[finding->kind]);
	finding->ts = shifted(findings, from_ns);
	packet_finding(out, finding);
	if (finding->type == TRACK_EVENT_BEGIN)
		packet_end(out, finding->track, shifted(findings, to_ns));
	output_flush_if_full(findings->output);
}

static void write_alerts(struct findings *findings)
{
	const struct ledger *ledger = &findings->exporting->briefing->alerts;

	for (size_t i = 0; i < ledger->count; i++) {
		const struct ledger_row *row = &ledger->rows[i];

		if (!exporting_shows_alert(findings->exporting, row))
			continue;
		write_slice(findings,
			    &(struct finding){TRACK_EVENT_INSTANT, FINDING_ALERT,
					      add_name(findings, alert_kind_names[row->kind]),
					      .details = {{NAMED_RANKS, .text = row->ranks},
							  {NAMED_SITE, .text = row->site},
							  {NAMED_TEXT, .text = row->text}}},
			    row->ts, row->ts);
	}
}

static void write_steps(struct findings *findings, const struct analysed *analysed)
{
	for (size_t i = 0; i < analysed->list.count; i++) {
		const struct step *step = &analysed->list.steps[i];
		const struct step_waiting *waiting = analysed_waiting(analysed, i);
		SCOPED char *name = must_format("step %" PRIu64, step->number);
		struct finding finding = {
			TRACK_EVENT_BEGIN, FINDING_STEP, add_name(findings, name),
			.details = {{NAMED_STEP, .number = (int64_t)step->number}}};

		if (waiting)
			finding.details[1] =
				(struct detail){NAMED_WAIT, .number = waiting->wait_ns};
		if (waiting && waiting->slowest >= 0)
			finding.details[2] =
				(struct detail){NAMED_SLOWEST, .number = waiting->slowest};
		write_slice(findings, &finding, step->start_ns, step->end_ns);
	}
}

struct pieces {
	struct span *items; /* the latest first */
	size_t count;
};

static void add_piece(void *context, const struct span *span)
{
	struct pieces *pieces = context;

	*ARRAY_PUSH(pieces->items, pieces->count) = *span;
}

/* A piece's name has its rank, so that a query by name does not count it as one more call. */
static void write_path(struct findings *findings, const struct analysis *analysis)
{
	struct pieces pieces = {0};
	struct map names = {0};
	SCOPED_BUFFER name = {0};

	analysis_walk_path(analysis, add_piece, &pieces);
	while (pieces.count--) {
		const struct span *piece = &pieces.items[pieces.count];
		const uint32_t key[] = {(uint32_t)piece->rank, piece->activity};
		uint32_t *index = map_get(&names, key, sizeof(key), sizeof(*index));

		name.size = 0;
		buffer_printf(&name, "rank %d: ", piece->rank);

		const struct description about =
			analysis_describe(analysis, piece->activity, &name);

		if (!*index)
			*index = add_name(findings, buffer_text(&name));
		write_slice(findings,
			    &(struct finding){TRACK_EVENT_BEGIN, FINDING_PATH, *index,
					      .details = {{NAMED_RANK, .number = piece->rank},
							  {NAMED_KIND, .text = about.kind},
							  {NAMED_SITE, .text = about.site}}},
			    piece->from_ns, piece->to_ns);
	}
	free(pieces.items);
	map_free(&names);
}

int findings_write(struct exporting *exporting, struct tracks *tracks, struct output *output)
{
	struct findings findings = {exporting, tracks, output,
				    (uint32_t)timeline_name_count(exporting->timeline)};
	const struct analysed *analysed;

	/* An export without the daemon's briefing has only the events. */
	if (!exporting->briefing->totals)
		return 0;
	write_alerts(&findings);

	const int error = exporting_analysed(exporting, &analysed);

	if (error == -ENOMEM) {
		/* The events are worth having all the same. */
		write_slice(&findings,
			    &(struct finding){TRACK_EVENT_INSTANT, FINDING_PATH,
					      .name = add_name(&findings, "too large to analyse")},
			    0, 0);
	} else if (error) {
		return error;
	} else {
		write_steps(&findings, analysed);
		write_path(&findings, analysed->analysis);
	}
	return output->error;
}
