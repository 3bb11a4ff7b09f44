/* Interned text. An id holds for the life of the process and of its forks, joined or not. */
#pragma once

#include <string.h>

#include "agent/core/base/state.h"

/* Hashes the text. NULL is NAME_NONE; past the limits every new name is NAME_OVERFLOW. */
uint32_t agent_name(const char *text);

/* Names that a program can make up without end have budgets, so that they crowd out no others. */
enum name_budget {
	BUDGET_LABELS,
	BUDGET_LASTING_LABELS, /* those that cannot be spelled out instead */
	BUDGET_COMMS,
};

/* For text that is not empty. NAME_NONE if it is new, and the budget is spent. */
uint32_t agent_name_within(enum name_budget budget, const char *text);

/* Counts and logs that a name had no room. Returns NAME_OVERFLOW. */
uint32_t agent_name_refuse(void);

struct known_name {
	uint32_t id : 24;
	uint32_t kind : 8; /* enum name_kind */
	char text[];
};

/* By a hash of the address that text came from, a guess at its name. */
#define RECENT_NAME_BITS 10
extern AGENT_LOCAL const struct known_name *_Atomic agent_recent_names[1U << RECENT_NAME_BITS];

AGENT_INLINE const struct known_name *_Atomic *recent_name_slot(const char *text)
{
	return &agent_recent_names[(uintptr_t)text * UINT64_C(0x9e3779b97f4a7c15) >>
				   (64 - RECENT_NAME_BITS)];
}

/* The id if the same text lately came from the same address, or else NAME_NONE. */
AGENT_INLINE uint32_t agent_name_if_recent(const char *text)
{
	/* Acquire: pairs with the release that publishes the text along with the guess. */
	const struct known_name *guess =
		atomic_load_explicit(recent_name_slot(text), memory_order_acquire);

	return caa_likely(guess && text && !strcmp(text, guess->text)) ? guess->id : NAME_NONE;
}

/* Makes the text's id a recent one, and returns it. */
uint32_t agent_name_remember(const char *text, uint32_t id);

/* As agent_name, but fast for recent text. */
AGENT_INLINE uint32_t agent_name_cached(const char *text)
{
	const uint32_t id = agent_name_if_recent(text);

	return caa_likely(id) ? id : agent_name_remember(text, agent_name(text));
}

/* An entry of lib/abi/sites.h. These take at most half of the room; then it gives NAME_NONE. */
uint32_t agent_name_of_kind(enum name_kind kind, const char *text);

#define HEX_WORD_BYTES 17

/* A number of such an entry, and a space. Returns the end. */
char *write_hex(char *at, uint64_t number);

/* The parts of a NAME_SITED. Of any other id: itself, and NAME_NONE. */
uint32_t agent_name_plain(uint32_t id);
uint32_t agent_name_place(uint32_t id);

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

extern AGENT_LOCAL struct agent_lock names_lock;

/* Copies the names to the log in agent_page's file, and keeps doing so. False without memory. */
bool names_share(int page_fd);
void names_unshare(void);
void names_forked(void);
