/* OTF2: what each event becomes. */
#include <inttypes.h>

#include "lib/export/otf2/messages.h"
#include "lib/export/writer.h"

/* A thread's latest call, in which nested events lie. */
struct latest_call {
	uint64_t location; /* or 0 */
	int64_t end_ns;
};

struct otf2 {
	struct otf2_archive archive;
	struct terms terms;
	struct locations locations;
	struct communicators communicators;
	struct records records;
	struct messages messages;
	struct placing placing;
	struct latest_call *calls; /* by a thread's index */
	uint64_t lost;
};

static uint64_t open_location(void *otf2, const struct new_track *track)
{
	return locations_add(&((struct otf2 *)otf2)->locations, track);
}

static void leave(void *otf2, uint64_t location, int64_t ts)
{
	records_add(&((struct otf2 *)otf2)->records, location, ts, RECORD_LEAVE, NULL, 0);
}

static uint64_t enter(struct otf2 *otf2, const struct event *event,
		      const struct timeline_thread *thread)
{
	const uint64_t location = placing_span(&otf2->placing, event, thread);
	uint64_t numbers[RECORD_NUMBERS_MAX];

	numbers[0] = terms_region(&otf2->terms, event)->self;
	records_add(&otf2->records, location, event->ts, RECORD_ENTER, numbers,
		    1 + terms_attributes(&otf2->terms, event, numbers + 1));
	return location;
}

static void add_call(struct otf2 *otf2, const struct event *event,
		     const struct timeline_thread *thread)
{
	struct latest_call *call = &otf2->calls[thread->index];
	const int64_t end_ns = event->ts + event->dur;

	if (event->type != EVENT_REQUEST && !(event->flags & EVENT_NESTED))
		*call = (struct latest_call){enter(otf2, event, thread), end_ns};
	messages_add(&otf2->messages, event, thread,
		     call->location && end_ns <= call->end_ns
			     ? call->location
			     : placing_thread(&otf2->placing, thread));
}

static void add_readings(struct otf2 *otf2, const struct event *event,
			 const struct timeline_process *process)
{
	struct reading readings[READINGS_MAX];
	const size_t count = readings_of(event, readings);

	for (const struct reading *reading = readings; reading < readings + count; reading++) {
		const uint64_t numbers[] = {
			terms_metric(&otf2->terms, reading),
			(uint64_t)(union field){.real = reading->value}.integer};

		records_add(&otf2->records, locations_of_metrics(&otf2->locations, process),
			    event->ts, RECORD_METRIC, numbers, COUNT_OF(numbers));
	}
}

static void mark(struct otf2 *otf2, enum noted marker, const struct event *event)
{
	SCOPED_BUFFER text = {0};

	if (event->process->rank >= 0)
		buffer_printf(&text, "rank %d%s", event->process->rank,
			      marker == NOTED_LOSS || event->name->length ? ": " : "");
	if (marker == NOTED_LOSS)
		buffer_printf(&text, "%" PRId64 " events%s", event->field[LOST_COUNT].integer,
			      event->name->length ? ", " : "");
	buffer_puts(&text, event->name->text);
	otf2_mark(&otf2->archive, marker, event->ts, buffer_text(&text));
}

static void add_event(struct otf2 *otf2, const struct event *event,
		      const struct timeline_thread *thread)
{
	switch (event->type) {
	case EVENT_CALL:
	case EVENT_SEND:
	case EVENT_RECV:
	case EVENT_COLL:
	case EVENT_REQUEST:
		add_call(otf2, event, thread);
		break;
	case EVENT_COMM:
		communicators_note(&otf2->communicators, event);
		break;
	case EVENT_MARK:
	case EVENT_CONTROL:
		if (event->process->rank < 0 || event->type == EVENT_CONTROL)
			mark(otf2, NOTED_COMMAND, event);
		else
			enter(otf2, event, thread);
		break;
	case EVENT_FAULT:
		mark(otf2, NOTED_FAULT, event);
		break;
	case EVENT_LOST:
		otf2->lost += (uint64_t)event->field[LOST_COUNT].integer;
		mark(otf2, NOTED_LOSS, event);
		break;
	case EVENT_PROCESS:
		if (event->field[PROCESS_ACTION].integer == PROCESS_DIED)
			mark(otf2, NOTED_DEATH, event);
		break;
	default:
		if (event_is_span(event->type))
			enter(otf2, event, thread);
		else
			add_readings(otf2, event, thread->process);
	}
}

static void add_events(struct otf2 *otf2, struct timeline *timeline)
{
	struct otf2_archive *archive = &otf2->archive;
	const struct timeline_thread *thread;
	struct event event;
	int result = timeline_rewind(timeline, PASS_PLAIN);

	placing_open(&otf2->placing, timeline, (struct placing_sink){open_location, leave, otf2});
	while (result >= 0 && !archive->error &&
	       (result = timeline_next(timeline, &event, &thread)) > 0)
		add_event(otf2, &event, thread);
	archive->error = archive->error ?: result;
	placing_close(&otf2->placing);
}

static void add_notes(struct otf2 *otf2, const struct exporting *exporting)
{
	const struct ledger *ledger = &exporting->briefing->alerts;
	SCOPED char *lost = must_format("%" PRIu64, otf2->lost);

	for (size_t i = 0; i < ledger->count; i++) {
		const struct ledger_row *row = &ledger->rows[i];
		SCOPED char *text = must_format("%s: %s", alert_kind_names[row->kind], row->text);

		if (exporting_shows_alert(exporting, row))
			otf2_mark(&otf2->archive, NOTED_ALERT,
				  row->ts + exporting->timeline->shift_ns, text);
	}
	if (!otf2->archive.error)
		otf2_check(&otf2->archive,
			   OTF2_Archive_SetProperty(otf2->archive.handle, "GPUTRACE::LOST_EVENTS",
						    lost, false));
}

static int otf2_write(struct exporting *exporting, const char *path, struct failure *why)
{
	struct timeline *timeline = exporting->timeline;
	const unsigned writing_effort = task_split_stage(timeline->task);
	struct otf2 otf2 = {
		.terms.archive = &otf2.archive,
		.communicators.locations = &otf2.locations,
		.messages = {&otf2.records, &otf2.terms, .communicators = &otf2.communicators},
		.calls = must_calloc(timeline->threads.count, sizeof(*otf2.calls))};

	otf2_open(&otf2.archive, timeline, path, why);
	locations_open(&otf2.locations, &otf2.archive, timeline);
	records_open(&otf2.records, &otf2.archive);
	add_events(&otf2, timeline);
	map_free(&otf2.messages.requests);
	free(otf2.calls);
	add_notes(&otf2, exporting);
	communicators_settle(&otf2.communicators);
	locations_arrange(&otf2.locations);
	task_begin_stage(timeline->task, writing_effort);
	records_write(&otf2.records, &otf2.terms, &otf2.communicators);
	locations_define(&otf2.locations);
	communicators_define(&otf2.communicators);
	records_close(&otf2.records);
	communicators_free(&otf2.communicators);
	locations_close(&otf2.locations);
	terms_free(&otf2.terms);
	return otf2_close(&otf2.archive);
}

const struct export_writer otf2_writer = {otf2_write, .effort = 6, .is_briefed = true};
