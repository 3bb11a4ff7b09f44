/* The events of a made-up program: stretches of unrelated ones, and loops that change now and then.
 */
#pragma once

#include "tests/unit/chance.h"

/* A zeroed one is ready. Some of its rounds are too long to be taken for a loop. */
struct made_program {
	struct event round[LOOP_MAX_EVENTS + 2];
	size_t length, at;
	uint64_t left;
	bool is_looping;
};

static inline struct event any_agents_event(const struct process_info *processes,
					    struct name_pool *names, bool must_loop)
{
	for (;;) {
		struct event event = any_event(processes, names);

		if (event.type == EVENT_CALL)
			event.field[CALL_BUSY].integer = 0; /* it would be taken for ticks */
		if (must_loop ? event_can_loop(&event)
			      : event.type != EVENT_PROCESS && event.type != EVENT_CONTROL &&
					event.type != EVENT_LOST)
			return event;
	}
}

/* The least difference that must end a loop. */
static inline void change_one_part(struct event *event, struct name_pool *names)
{
	const unsigned fields =
		event->type == EVENT_CALL ? CALL_BUSY : event_field_count(event->type);
	const uint64_t part = below(fields + 3);

	if (part < fields)
		event->field[part].integer ^= 1;
	else if (part == fields)
		event->flags ^= EVENT_NESTED;
	else if (part == fields + 1)
		event->tid ^= 4;
	else
		event->name = any_name(names);
}

static inline struct event program_next(struct made_program *program,
					const struct process_info *processes,
					struct name_pool *names)
{
	if (!program->left) {
		program->left = 1 + below(1500);
		program->is_looping = below(3);
		program->length = 1 + below(below(2) ? 3 : COUNT_OF(program->round));
		for (size_t i = 0; i < program->length; i++)
			program->round[i] = any_agents_event(processes, names, below(32));
	}
	program->left--;
	if (!program->is_looping)
		return any_agents_event(processes, names, false);

	struct event event = program->round[program->at++ % program->length];

	if (!below(300) && event_can_loop(&event))
		change_one_part(&event, names);
	event.dur = event_is_span(event.type) ? (int64_t)any_magnitude(20) : 0;
	return event;
}
