/* Interned text. An id holds for the life of the process and of its forks, joined or not. */
#pragma once

#include <string.h>

#include "agent/core/base/state.h"

/* Hashes the text. NULL is NAME_NONE; past the limits every new name is NAME_OVERFLOW. */
uint32_t agent_name(const char *text);

#define RECENT_NAME_BITS 10
#define SHORT_NAME_BYTES 8

/* By a hash of its address, a name's offset and id: a guess, which is checked against the text. */
extern AGENT_LOCAL _Atomic uint64_t agent_recent_names[1U << RECENT_NAME_BITS];
extern AGENT_LOCAL const char *agent_name_log; /* set before the first guess */

uint32_t agent_name_remember(const char *text);

/* For a short name, a call to strcmp would cost more than the comparison. */
AGENT_INLINE bool is_same_name(const char *text, const char *known)
{
#pragma GCC unroll 8
	for (unsigned i = 0; i < SHORT_NAME_BYTES; i++) {
		if (text[i] != known[i])
			return false;
		if (!text[i])
			return true;
	}
	return !strcmp(text + SHORT_NAME_BYTES, known + SHORT_NAME_BYTES);
}

AGENT_INLINE _Atomic uint64_t *recent_name_slot(const char *text)
{
	return &agent_recent_names[(uintptr_t)text * UINT64_C(0x9e3779b97f4a7c15) >>
				   (64 - RECENT_NAME_BITS)];
}

/* The id if the same text lately came from the same address, or else NAME_NONE. */
AGENT_INLINE uint32_t agent_name_if_recent(const char *text)
{
	/* Acquire: pairs with the release that publishes the text along with the guess. */
	const uint64_t guess = atomic_load_explicit(recent_name_slot(text), memory_order_acquire);

	return caa_likely(guess && text && is_same_name(text, agent_name_log + (guess >> 32)))
		       ? (uint32_t)guess
		       : NAME_NONE;
}

/* As agent_name, but fast for recent text. */
AGENT_INLINE uint32_t agent_name_cached(const char *text)
{
	const uint32_t id = agent_name_if_recent(text);

	return caa_likely(id) ? id : agent_name_remember(text);
}

/* The text of an id, which stays valid for ever. */
const char *agent_name_text(uint32_t id);

AGENT_INLINE uint32_t agent_name_once(_Atomic uint32_t *cache, const char *text)
{
	/* Acquire and release carry the name's publication along with its id. */
	uint32_t id = atomic_load_explicit(cache, memory_order_acquire);

	if (caa_unlikely(!id)) {
		id = agent_name(text);
		atomic_store_explicit(cache, id, memory_order_release);
	}
	return id;
}

/* The id of text that is the same each time this place runs. */
#define AGENT_NAME(text)                           \
	__extension__({                            \
		static _Atomic uint32_t name_id;   \
		agent_name_once(&name_id, (text)); \
	})

/* Adds a line to the session's `log`, now or when the process joins. Repeats are left out. */
void agent_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

extern AGENT_LOCAL pthread_mutex_t names_lock;
void names_publish_to(struct page *page); /* NULL stops it */
void names_forked(void);
