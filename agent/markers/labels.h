/*
 * The names of a program's marks, ranges and counters. A label is a name's id, or else stands for
 * one of the page's spellings, so each must be emitted or dropped exactly once.
 */
#pragma once

#include "agent/core/agent.h"
#include "agent/core/base/names.h"

/* For text whose address tells nothing. */
uint32_t agent_label_anew(const char *text);

AGENT_INLINE uint32_t agent_label(const char *text)
{
	const uint32_t id = agent_name_if_recent(text);

	if (caa_likely(id))
		return id;

	const uint32_t label = agent_label_anew(text);

	return label > LABEL_ID_MASK ? label : agent_name_remember(text, label);
}

/* Exchanges it for an id, which may be used again and again. */
uint32_t agent_make_lasting(uint32_t label);

/* As agent_sited. */
AGENT_INLINE uint32_t agent_sited_label(uint32_t label)
{
	return agent_sited(label & LABEL_ID_MASK) | (label & ~LABEL_ID_MASK);
}

/* Drops `old`, and gives its site to `label`. */
uint32_t agent_relabel(uint32_t old, uint32_t label);
void agent_drop_label(uint32_t label);

void agent_emit_spelled_label(struct agent_thread *thread, uint64_t header, uint32_t label,
			      uint64_t start, uint64_t end, const int64_t *fields);

/* As agent_emit_as. */
AGENT_INLINE void agent_emit_label(struct agent_thread *thread, uint32_t tid, enum event_type type,
				   enum api api, unsigned flags, uint32_t label, uint64_t start,
				   uint64_t end, const int64_t *fields)
{
	if (caa_likely(label <= LABEL_ID_MASK))
		agent_emit_as(thread, tid, type, api, flags, label, start, end, fields);
	else
		agent_emit_spelled_label(
			thread, record_header(type, api, flags, label & LABEL_ID_MASK, tid), label,
			start, end, fields);
}
