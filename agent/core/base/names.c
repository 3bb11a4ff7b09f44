/*
 * The names are kept in a private log, in the form that the page shows, so that a fork's child or
 * a new session gets them all by one copy. The index has a fixed size and only gains entries, so
 * lookups need no lock. Nothing here calls malloc: a signal handler may make a mark.
 */
#include "agent/core/base/names.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "agent/core/base/environment.h"
#include "agent/core/base/memory.h"
#include "lib/abi/hash.h"

#define INDEX_SLOTS (2 * LIMIT_NAMES)
#define NOTE_BYTES 512
#define NOTES_MAX 128
#define ROOM_FOR_NOTES (NOTES_MAX * (NOTE_BYTES + 8))
#define DIGEST_BYTES 20 /* "...", and 16 hex digits and a NUL */

struct name_store {
	_Atomic uint32_t index[INDEX_SLOTS]; /* ids; each is released after its text */
	uint32_t offsets[LIMIT_NAMES];	     /* of the text in the log, by id */
	char log[LIMIT_NAME_LOG_BYTES];
};

_Atomic uint64_t agent_recent_names[1U << RECENT_NAME_BITS];
const char *agent_name_log;

static struct name_store *_Atomic store;
static _Thread_local bool holds_lock;

pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER; /* guards what follows, and the log's end */
static uint32_t log_bytes, name_count = NAME_FIRST;
static uint64_t note_hashes[NOTES_MAX];
static uint32_t note_count, inherited_notes;
static struct page *published_to;

const char *agent_name_text(uint32_t id)
{
	if (id < NAME_FIRST || !store)
		return id == NAME_OVERFLOW ? NAME_OVERFLOW_TEXT : "";
	return store->log + store->offsets[id];
}

static void publish(void)
{
	if (!published_to || !store)
		return;

	const uint32_t from = published_to->status.name_log_bytes;

	if (from < log_bytes)
		memcpy(published_to->name_log + from, store->log + from, log_bytes - from);
	published_to->status.name_log_bytes = log_bytes;
}

/* False in a signal handler that interrupted this very file, or without memory. */
static bool lock(void)
{
	if (holds_lock)
		return false;
	holds_lock = true;
	pthread_mutex_lock(&names_lock);
	if (!store) {
		const int saved = errno;
		struct name_store *names = map_sparse(NULL, sizeof(*names));

		agent_name_log = names ? names->log : NULL;
		store = names;
		errno = saved;
	}
	if (!store) {
		pthread_mutex_unlock(&names_lock);
		holds_lock = false;
	}
	return holds_lock;
}

static void unlock(void)
{
	pthread_mutex_unlock(&names_lock);
	holds_lock = false;
}

/* Returns the offset of the text. */
static uint32_t append(enum name_kind kind, const char *text, size_t length, const char *suffix)
{
	const uint32_t size = (uint32_t)(length + strlen(suffix) + 1);
	const struct name_entry entry = {.kind = kind, .length = size & 0xffffff};
	const uint32_t offset = log_bytes + (uint32_t)sizeof(entry);

	memcpy(store->log + log_bytes, &entry, sizeof(entry));
	memcpy(store->log + offset, text, length);
	memcpy(store->log + offset + length, suffix, size - length);
	log_bytes += name_entry_bytes(size);
	publish();
	return offset;
}

/* A name as it is stored. One that is too long is cut, and a digest keeps it distinct. */
struct spelling {
	const char *text;
	size_t length;
	uint64_t hash;
	char suffix[DIGEST_BYTES];
};

/* The index slot that holds the name, or else the free one where it belongs. */
static _Atomic uint32_t *probe(struct name_store *names, const struct spelling *name, uint32_t *id)
{
	for (uint64_t at = name->hash;; at++) {
		_Atomic uint32_t *slot = &names->index[at % INDEX_SLOTS];

		*id = atomic_load_explicit(slot, memory_order_acquire);
		if (!*id)
			return slot;

		const char *known = names->log + names->offsets[*id];

		if (!strncmp(known, name->text, name->length) &&
		    !strcmp(known + name->length, name->suffix))
			return slot;
	}
}

static uint32_t define(const struct spelling *name)
{
	uint32_t id = NAME_OVERFLOW;

	if (lock()) {
		_Atomic uint32_t *slot = probe(store, name, &id);
		const bool has_room =
			name_count < LIMIT_NAMES && log_bytes + name->length + 2 * DIGEST_BYTES <=
							    LIMIT_NAME_LOG_BYTES - ROOM_FOR_NOTES;

		if (!id && has_room) {
			id = name_count++;
			store->offsets[id] =
				append(NAME_DEFINITION, name->text, name->length, name->suffix);
			atomic_store_explicit(slot, id, memory_order_release);
		}
		unlock();
	}
	if (id >= NAME_FIRST)
		return id;
	if (agent_state == AGENT_TRACED)
		agent_page->status.names_refused++;
	return NAME_OVERFLOW;
}

uint32_t agent_name(const char *text)
{
	if (!text || !*text)
		return NAME_NONE;

	struct spelling name = {.text = text, .length = strlen(text)};
	struct name_store *names = store;
	uint32_t id = NAME_NONE;

	name.hash = hash_bytes(text, name.length, 0);
	if (name.length >= LIMIT_NAME_BYTES) {
		name.length = LIMIT_NAME_BYTES - DIGEST_BYTES;
		snprintf(name.suffix, sizeof(name.suffix), "...%016" PRIx64, name.hash);
	}
	if (names)
		probe(names, &name, &id);
	return id ? id : define(&name);
}

uint32_t agent_name_remember(const char *text)
{
	const uint32_t id = agent_name(text);

	if (id >= NAME_FIRST)
		atomic_store_explicit(recent_name_slot(text),
				      (uint64_t)store->offsets[id] << 32 | id,
				      memory_order_release);
	return id;
}

void agent_log(const char *format, ...)
{
	const int saved = errno;
	char note[NOTE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(note, sizeof(note), format, arguments);
	va_end(arguments);
	if (agent_enabled() && lock()) {
		const uint64_t hash = hash_bytes(note, strlen(note), 0);
		uint32_t i = 0;

		while (i < note_count && note_hashes[i] != hash)
			i++;
		if (i == note_count && i < NOTES_MAX) {
			note_hashes[note_count++] = hash;
			append(NAME_NOTE, note, strlen(note), "");
		}
		unlock();
	}
	errno = saved;
}

void names_publish_to(struct page *page)
{
	pthread_mutex_lock(&names_lock);
	published_to = page;
	if (page)
		page->control.notes_read = inherited_notes;
	publish();
	pthread_mutex_unlock(&names_lock);
}

void names_forked(void)
{
	inherited_notes = note_count;
}
