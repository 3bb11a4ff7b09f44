#include "lib/mistakes/judge/reports.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/runtime.h"

#define PATIENCE_LOOKS 1

static int by_cause(const struct note *a, const struct note *b)
{
	return ORDER(a->kind, b->kind)		     ?: ORDER(a->flags, b->flags)
	       ?: strcmp(a->site->text, b->site->text) ?: strcmp(a->call->text, b->call->text);
}

static int by_cause_and_rank(const void *left, const void *right)
{
	const struct note *a = left, *b = right;

	return by_cause(a, b) ?: ORDER(a->rank, b->rank);
}

static void word_leak(struct finding *finding, const struct note *first, size_t count)
{
	const char *call = first->call->length ? first->call->text : "a send";
	const size_t ranks = finding_put_ranks(finding);

	buffer_puts(&finding->text, " reached MPI_Finalize without completing ");
	if (count == ranks)
		buffer_printf(&finding->text, "a request of %s.", call);
	else
		buffer_printf(&finding->text, "%s%zu requests of %s.",
			      count >= LEAKS_MAX ? "at least " : "", count, call);
}

static void word_error(struct finding *finding, const struct note *first)
{
	const int64_t code = (int64_t)first->number;
	struct buffer *out = &finding->text;

	finding_put_ranks(finding);
	if (first->flags & NOTE_ABORTED && !strcmp(first->call->text, WORLD_CALL_PREFIX "Abort") &&
	    !first->text->length) {
		buffer_printf(out, " called %s with code %" PRId64 ".", first->call->text, code);
		return;
	}
	if (first->text->length)
		buffer_printf(out, " got %s", first->text->text);
	else
		buffer_printf(out, " got error %" PRId64, code);
	buffer_printf(out, " from %s%s.", first->call->length ? first->call->text : "a call",
		      first->flags & NOTE_ABORTED ? ", which aborted the job" : "");
}

/* Once a rank is gone, the others' calls fail through no fault of theirs. */
static bool is_consequence(const struct trial *trial, const struct note *note,
			   const struct note *first_abort)
{
	if (note->kind != NOTE_ERROR || !api_has(note->api, TRAIT_COMMUNICATES))
		return false;
	if (first_abort && !by_cause(note, first_abort))
		return trial->has_aborted || first_abort->ns > trial->first_death_ns;
	return note->flags & NOTE_ABORTED || note->ns > trial->first_death_ns ||
	       (first_abort && note->ns > first_abort->ns);
}

void judge_reports(const struct hearing *hearing)
{
	struct trial *trial = hearing->trial;
	struct notes *reports = &trial->reports;
	const struct note *first_abort = NULL;
	bool is_due = false;

	ARRAY_SORT(reports->items, reports->count, by_cause_and_rank);
	for (size_t i = 0; i < reports->count; i++) {
		const struct note *note = &reports->items[i];

		is_due |= has_waited(hearing, note, PATIENCE_LOOKS);
		if (note->flags & NOTE_ABORTED && (!first_abort || note->ns < first_abort->ns))
			first_abort = note;
	}
	if (!is_due)
		return;
	for (size_t start = 0, end; start < reports->count; start = end) {
		const struct note *first = &reports->items[start];
		struct finding finding = {0};

		for (end = start; end < reports->count && !by_cause(first, &reports->items[end]);
		     end++)
			if (!is_consequence(trial, &reports->items[end], first_abort))
				finding_add_rank(&finding, reports->items[end].rank);
		if (!finding.rank_count)
			continue;
		if (first->kind == NOTE_LEAK)
			word_leak(&finding, first, end - start);
		else
			word_error(&finding, first);
		finding_raise(&finding, hearing,
			      first->kind == NOTE_LEAK ? ALERT_LEAK : ALERT_ERROR, first->site,
			      alert_key("%s", first->call->text));
	}
	trial->has_aborted |= first_abort != NULL;
	notes_free(reports);
}
