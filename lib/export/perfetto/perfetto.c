/* Perfetto's native trace: what each event becomes, and the arrows between them. */
#include <math.h>

#include "lib/export/perfetto/findings.h"
#include "lib/timeline/matcher.h"

/* What belongs to a process, not to a thread, gets a track where it stands out. */
static const char *const own_tracks[EVENT_TYPE_COUNT] = {
	[EVENT_PROCESS] = "process",	[EVENT_CONTROL] = "commands",
	[EVENT_FAULT] = "faults",	[EVENT_LOST] = "lost events",
	[EVENT_HANDLE] = "handles",	[EVENT_COUNTER] = "NaN and infinity",
	[EVENT_COMM] = "communicators", [EVENT_DEVICE] = "throttling",
};

struct perfetto {
	struct output output;
	struct tracks tracks;
	struct matcher matcher;
	bool *is_interned; /* by a name's index */
	const struct name *type_names[EVENT_TYPE_COUNT];
	const struct name *action_names[PROCESS_DIED + 1];
	const struct name *copy_names[COPY_KIND_COUNT];
	const struct name *arrived, *no_more_arrows;
};

static void prepare_names(struct perfetto *perfetto, struct timeline *timeline)
{
	const struct field_schema *action = &event_schemas[EVENT_PROCESS].fields[PROCESS_ACTION];

	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++)
		perfetto->type_names[type] = timeline_name(timeline, event_schemas[type].type);
	for (size_t i = 0; i < COUNT_OF(perfetto->action_names); i++)
		perfetto->action_names[i] = timeline_name(timeline, action->choices[i]);
	for (enum copy_kind kind = 0; kind < COPY_KIND_COUNT; kind++) {
		SCOPED char *text = must_format("copy %s", copy_kind_names[kind]);

		perfetto->copy_names[kind] = timeline_name(timeline, text);
	}
	perfetto->arrived = timeline_name(timeline, "arrived");
	perfetto->no_more_arrows =
		timeline_name(timeline, "too many messages in flight: no more arrows");
	perfetto->is_interned = must_calloc(timeline_name_count(timeline), sizeof(bool));
}

static const struct name *shown_name(const struct perfetto *perfetto, const struct event *event)
{
	if (event->name->length && !event_borrows_name(event))
		return event->name;
	if (event->type == EVENT_COPY)
		return perfetto->copy_names[event->field[COPY_KIND].integer];
	if (event->type == EVENT_PROCESS &&
	    (size_t)event->field[PROCESS_ACTION].integer < COUNT_OF(perfetto->action_names))
		return perfetto->action_names[event->field[PROCESS_ACTION].integer];
	return perfetto->type_names[event->type];
}

static void write_slice(struct perfetto *perfetto, const struct track_event *slice)
{
	bool *is_interned = &perfetto->is_interned[slice->name->index];

	if (!*is_interned)
		packet_name(&perfetto->output.pending, slice->name);
	*is_interned = true;
	packet_event(&perfetto->output.pending, slice);
}

/*
 * An arrow points at a slice's start, and a receive often starts before its send. So the arrow
 * gets an instant at the receive's end. A receive inside another call is that instant alone.
 */
static void write_arrivals(struct perfetto *perfetto, int64_t until_ns)
{
	struct arrival arrival;

	while (matcher_take_arrival(&perfetto->matcher, until_ns, &arrival)) {
		const struct event *recv = &arrival.recv;
		const bool is_nested = recv->flags & EVENT_NESTED;

		if (recv->flags & EVENT_HISTORY || (!is_nested && !arrival.arrow))
			continue;
		write_slice(
			perfetto,
			&(struct track_event){
				.type = TRACK_EVENT_INSTANT,
				.ts = recv->ts + recv->dur,
				.track = placing_thread(&perfetto->tracks.placing, arrival.thread),
				.name = is_nested ? shown_name(perfetto, recv) : perfetto->arrived,
				.source = is_nested ? recv : NULL,
				.flow = arrival.arrow,
				.ends_flow = true,
			});
	}
}

static void join_launch(struct track_event *slice, const struct timeline_thread *thread)
{
	const struct event *event = slice->source;
	const uint64_t launch = event_launch_id(event, thread);

	if (!launch)
		return;
	slice->flow = launch; /* It is far above the matcher's numbers, so none collides. */
	/* One launch of a graph runs many kernels, and the arrow goes on through them. */
	slice->ends_flow = event->type == EVENT_COPY ||
			   (event->type == EVENT_KERNEL && !event->field[KERNEL_GRAPH].integer);
}

/* Returns whether the graphs show all that the event has to say. */
static bool write_readings(struct perfetto *perfetto, const struct event *event,
			   const struct timeline_process *process)
{
	struct reading readings[READINGS_MAX];
	const size_t count = readings_of(event, readings);

	for (const struct reading *reading = readings; reading < readings + count; reading++) {
		/* One NaN or infinity would blank its whole graph in the viewer. */
		if (!isfinite(reading->value))
			return false;
		packet_counter(&perfetto->output.pending,
			       tracks_counter(&perfetto->tracks, process, reading), event->ts,
			       reading->value);
	}
	if (event->type != EVENT_DEVICE)
		return count;

	const struct name *throttle = event->field[DEVICE_THROTTLE].text;

	return !throttle->length || !strcmp(throttle->text, NOT_THROTTLED);
}

static void write_event(struct perfetto *perfetto, const struct event *event,
			const struct timeline_thread *thread)
{
	struct tracks *tracks = &perfetto->tracks;
	struct track_event slice = {.type = TRACK_EVENT_INSTANT,
				    .ts = event->ts,
				    .name = shown_name(perfetto, event),
				    .source = event,
				    .flow = matcher_add(&perfetto->matcher, event, thread)};

	if (event->flags & EVENT_HISTORY ||
	    (!event_is_span(event->type) && write_readings(perfetto, event, thread->process)))
		return;
	if (event_is_nested_message(event) && event->type == EVENT_RECV)
		return;
	if (event_is_span(event->type) && !event_is_nested_message(event)) {
		slice.type = TRACK_EVENT_BEGIN;
		slice.track = placing_span(&tracks->placing, event, thread);
	} else if (own_tracks[event->type] || !event->tid) {
		slice.track =
			tracks_named(tracks, thread->process,
				     own_tracks[event->type] ?: event_schemas[event->type].type);
	} else {
		slice.track = placing_thread(&tracks->placing, thread);
	}
	join_launch(&slice, thread);
	write_slice(perfetto, &slice);
}

static void tell_of_missing_arrows(struct perfetto *perfetto, int64_t ts,
				   const struct timeline_thread *thread)
{
	const uint64_t track =
		tracks_named(&perfetto->tracks, thread->process, own_tracks[EVENT_LOST]);

	write_slice(perfetto, &(struct track_event){TRACK_EVENT_INSTANT, ts, track,
						    .name = perfetto->no_more_arrows});
}

static int write_events(struct perfetto *perfetto, struct timeline *timeline)
{
	const struct timeline_thread *thread;
	struct event event;
	int result = timeline_rewind(timeline, PASS_WITH_HISTORY);

	while (!result && (result = timeline_next(timeline, &event, &thread)) > 0) {
		const bool was_overwhelmed = perfetto->matcher.is_overwhelmed;

		write_arrivals(perfetto, event.ts);
		write_event(perfetto, &event, thread);
		if (perfetto->matcher.is_overwhelmed && !was_overwhelmed)
			tell_of_missing_arrows(perfetto, event.ts, thread);
		result = output_flush_if_full(&perfetto->output);
	}
	write_arrivals(perfetto, INT64_MAX);
	return result;
}

static int perfetto_write(struct exporting *exporting, const char *path, struct failure *why)
{
	struct timeline *timeline = exporting->timeline;
	struct perfetto perfetto;
	int error = matcher_open(&perfetto.matcher, timeline);

	(void)why;
	prepare_names(&perfetto, timeline);
	output_open(&perfetto.output, timeline->task, path);
	packet_preamble(&perfetto.output.pending);
	tracks_open(&perfetto.tracks, timeline, &perfetto.output.pending);
	error = error ?: findings_write(exporting, &perfetto.tracks, &perfetto.output) ?: write_events(&perfetto, timeline);
	tracks_close(&perfetto.tracks);
	matcher_close(&perfetto.matcher);
	free(perfetto.is_interned);

	const int output_error = output_close(&perfetto.output);

	return error ? error : output_error;
}

const struct export_writer perfetto_writer = {perfetto_write, .effort = 2, .pairs_messages = true,
					      .is_briefed = true};
