/*
 * The names are kept privately, and copied to the page's log, so that a fork's child or a new
 * session gets them all. Memory is mapped as they grow, and none is freed, so lookups need no lock.
 * Nothing here calls malloc: a signal handler may make a mark.
 */
#include "agent/core/base/names.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "agent/core/base/environment.h"
#include "agent/core/base/memory.h"
#include "lib/abi/hash.h"

#define FIRST_NAMES 1024
#define GROWTH_BYTES (64 * KIB)
#define NOTE_BYTES 512
#define NOTES_MAX 128
#define ROOM_FOR_NOTES (NOTES_MAX * (NOTE_BYTES + 8))
#define DIGEST_BYTES 20 /* "...", and 16 hex digits and a NUL */

/* A full one is replaced by a larger copy. */
struct name_table {
	uint32_t capacity;
	_Atomic uint32_t *index; /* ids by hash, in twice as many slots; each publishes its by_id */
	const struct known_name *by_id[];
};

/* A name as it is stored. One that is too long is cut, and a digest keeps it distinct. */
struct spelling {
	const char *text;
	size_t length;
	char digest[DIGEST_BYTES];
	enum name_kind kind;
};

const struct known_name *_Atomic agent_recent_names[1U << RECENT_NAME_BITS];

struct agent_lock names_lock; /* guards changes to all that follows */
static struct name_table *_Atomic table;
static uint32_t name_count = NAME_FIRST;
static const struct known_name *notes[NOTES_MAX];
static _Atomic uint32_t note_count; /* publishes them */
static uint32_t inherited_notes;
static _Atomic bool is_full, is_nearly_full, is_half_full;
static struct budget {
	const uint32_t most_names, room_divisor;
	uint32_t names;
	size_t bytes;
	_Atomic bool is_spent;
} budgets[] = {
	[BUDGET_LABELS] = {.most_names = LIMIT_NAMES_AT_SITE / 2, .room_divisor = 32},
	[BUDGET_LASTING_LABELS] = {.most_names = LIMIT_NAMES / 4, .room_divisor = 4},
	[BUDGET_COMMS] = {.most_names = LIMIT_NAMES / 16, .room_divisor = 8},
};
static size_t log_bytes; /* that all of them take in a page */

/* The part of the page's file that is mapped for its log. It moves as it grows. */
static struct {
	char *start; /* NULL if there is no page */
	size_t size, log_offset;
} view;

static const struct known_name *name_of(uint32_t id)
{
	const struct name_table *names = table;

	return id >= NAME_FIRST && names && id < names->capacity ? names->by_id[id] : NULL;
}

char *write_hex(char *at, uint64_t number)
{
	for (int shift = (63 - __builtin_clzll(number | 1)) & ~3; shift >= 0; shift -= 4)
		*at++ = "0123456789abcdef"[number >> shift & 15];
	*at = ' ';
	return at + 1;
}

static uint32_t read_hex(const char *at)
{
	uint32_t number = 0;

	for (; *at > ' '; at++)
		number = 16 * number + (uint32_t)(*at >= 'a' ? *at - 'a' + 10 : *at - '0');
	return number;
}

uint32_t agent_name_plain(uint32_t id)
{
	const struct known_name *name = name_of(id);

	return name && name->kind == NAME_SITED ? read_hex(name->text) : id;
}

uint32_t agent_name_place(uint32_t id)
{
	const struct known_name *name = name_of(id);

	return name && name->kind == NAME_SITED ? read_hex(strchr(name->text, ' ') + 1) : NAME_NONE;
}

const char *agent_name_text(uint32_t id)
{
	const uint32_t plain = agent_name_plain(id);
	const struct known_name *name = name_of(plain);

	return name ? name->text : plain == NAME_OVERFLOW ? NAME_OVERFLOW_TEXT : "";
}

static bool grow_view(size_t more)
{
	const size_t needed = view.log_offset + log_bytes + more;

	if (!view.start || needed <= view.size)
		return true;

	char *moved = mremap(view.start, view.size, needed + GROWTH_BYTES, MREMAP_MAYMOVE);

	if (moved == MAP_FAILED)
		return false;
	view.start = moved;
	view.size = needed + GROWTH_BYTES;
	return true;
}

static void publish(const struct known_name *name)
{
	const uint32_t at = agent_page->status.name_log_bytes,
		       size = (uint32_t)strlen(name->text) + 1;
	const struct name_entry entry = {name->kind, size & 0xffffff};
	char *end = view.start + view.log_offset + at;

	memcpy(end, &entry, sizeof(entry));
	memcpy(end + sizeof(entry), name->text, size);
	agent_page->status.name_log_bytes = at + name_entry_bytes(size);
}

/* `id` is NAME_NONE for a note. NULL without memory. */
static const struct known_name *add(uint32_t id, const struct spelling *spelling)
{
	static char *spare;
	static size_t spare_bytes;
	const size_t size = spelling->length + strlen(spelling->digest) + 1;
	const size_t bytes = name_entry_bytes((uint32_t)size); /* and as many in a known_name */

	if (!spare || bytes > spare_bytes) {
		const size_t chunk_bytes = bytes + MAX(GROWTH_BYTES, log_bytes / 4);
		char *chunk = map_sparse(chunk_bytes);

		if (!chunk)
			return NULL;
		spare = chunk;
		spare_bytes = chunk_bytes;
	}
	if (!grow_view(bytes))
		return NULL;

	struct known_name *name = (struct known_name *)spare;

	spare += bytes;
	spare_bytes -= bytes;
	log_bytes += bytes;
	*name = (struct known_name){id & 0xffffff, spelling->kind & 0xff};
	memcpy(name->text, spelling->text, spelling->length);
	memcpy(name->text + spelling->length, spelling->digest, size - spelling->length);
	agent_wrote(name, bytes);
	if (view.start)
		publish(name);
	return name;
}

/* It leaves out the end of a long name, so it is the same before and after a cut. */
static uint64_t hash_of(const char *text, size_t length)
{
	return hash_bytes(text, MIN(length, LIMIT_NAME_BYTES - DIGEST_BYTES), 0);
}

/* The index slot that holds the name, or else the free one where it belongs. */
static _Atomic uint32_t *probe(const struct name_table *names, const struct spelling *name,
			       uint32_t *id)
{
	for (uint64_t at = hash_of(name->text, name->length);; at++) {
		_Atomic uint32_t *slot = &names->index[at & (2 * names->capacity - 1)];

		*id = atomic_load_explicit(slot, memory_order_acquire);
		if (!*id)
			return slot;

		const char *known = names->by_id[*id]->text;

		if (names->by_id[*id]->kind == name->kind &&
		    !strncmp(known, name->text, name->length) &&
		    !strcmp(known + name->length, name->digest))
			return slot;
	}
}

static void enter(struct name_table *names, const struct known_name *name)
{
	uint32_t none;

	names->by_id[name->id] = name;
	atomic_store_explicit(
		probe(names, &(struct spelling){name->text, strlen(name->text), "", name->kind},
		      &none),
		name->id, memory_order_release);
}

static bool grow_table(void)
{
	const struct name_table *old = table;

	if (old && name_count < old->capacity)
		return true;

	const uint32_t capacity = old ? 4 * old->capacity : FIRST_NAMES;
	struct name_table *names = map_sparse(
		sizeof(*names) + capacity * (sizeof(*names->by_id) + 2 * sizeof(*names->index)));

	if (!names)
		return false;
	names->capacity = capacity;
	names->index = (_Atomic uint32_t *)(names->by_id + capacity);
	for (uint32_t id = NAME_FIRST; old && id < name_count; id++)
		enter(names, old->by_id[id]);
	table = names;
	return true;
}

static uint32_t find(const struct spelling *name)
{
	const struct name_table *names = table;
	uint32_t id = NAME_NONE;

	if (names)
		probe(names, name, &id);
	return id;
}

static void charge(struct budget *budget, size_t length, size_t room)
{
	budget->bytes += name_entry_bytes((uint32_t)length + 1);
	budget->is_spent = ++budget->names >= budget->most_names ||
			   budget->bytes >= room / budget->room_divisor;
}

/* NAME_NONE if there is no room. `budget` may be NULL. */
static uint32_t define(const struct spelling *name, struct budget *budget)
{
	const size_t room = page_log_bytes(page_slots()) - ROOM_FOR_NOTES - 2 * DIGEST_BYTES;
	const int saved = errno;

	agent_lock(&names_lock);
	uint32_t id = find(name); /* another thread may have been first */

	if (!id && name_count < LIMIT_NAMES && log_bytes + name->length <= room && grow_table()) {
		const struct known_name *added = add(name_count, name);

		if (added) {
			id = name_count++;
			enter(table, added);
		}
		if (added && budget)
			charge(budget, name->length, room);
	}
	is_full = name_count == LIMIT_NAMES || log_bytes + KIB > room;
	is_nearly_full = name_count > LIMIT_NAMES / 16 * 15 || log_bytes > room / 16 * 15;
	is_half_full = name_count > LIMIT_NAMES / 2 || log_bytes > room / 2;
	agent_unlock(&names_lock);
	errno = saved;
	return id;
}

/* NAME_NONE if it is new, and there is no room. The last is kept for the runtimes' functions. */
static uint32_t intern(const char *text, struct budget *budget)
{
	struct spelling name = {.text = text, .length = strlen(text)};

	if (name.length >= LIMIT_NAME_BYTES) {
		snprintf(name.digest, sizeof(name.digest), "...%016" PRIx64,
			 hash_bytes(text, name.length, 0));
		name.length = LIMIT_NAME_BYTES - DIGEST_BYTES;
	}
	agent_wrote(name.digest, sizeof(name.digest));

	const uint32_t id = find(&name);

	if (id || is_full || (budget && budget->is_spent) ||
	    (is_nearly_full && (budget || name_is_numbered(text, name.length))))
		return id;
	return define(&name, budget);
}

uint32_t agent_name_refuse(void)
{
	static _Atomic bool is_told;

	if (agent_state != AGENT_TRACED)
		return NAME_OVERFLOW;
	agent_page->status.names_refused++;
	if (!is_told && !atomic_exchange(&is_told, true))
		agent_log("it has reached a limit on names; further ones of that kind show as %s",
			  NAME_OVERFLOW_TEXT);
	return NAME_OVERFLOW;
}

uint32_t agent_name(const char *text)
{
	return !text || !*text ? NAME_NONE : intern(text, NULL) ?: agent_name_refuse();
}

uint32_t agent_name_within(enum name_budget budget, const char *text)
{
	return intern(text, &budgets[budget]);
}

uint32_t agent_name_of_kind(enum name_kind kind, const char *text)
{
	const struct spelling name = {text, strlen(text), "", kind};

	agent_wrote(name.digest, sizeof(name.digest));
	return find(&name) ?: is_half_full ? NAME_NONE : define(&name, NULL);
}

uint32_t agent_name_remember(const char *text, uint32_t id)
{
	if (id >= NAME_FIRST)
		atomic_store_explicit(recent_name_slot(text), table->by_id[id],
				      memory_order_release);
	return id;
}

static bool wants_note(const char *text)
{
	const uint32_t count = note_count;

	for (uint32_t i = 0; i < count; i++)
		if (!strcmp(notes[i]->text, text))
			return false;
	return count < NOTES_MAX;
}

void agent_log(const char *format, ...)
{
	const int saved = errno;
	char text[NOTE_BYTES];
	va_list arguments;

	hide_from_msan(true);
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (agent_enabled() && wants_note(text)) {
		agent_lock(&names_lock);
		const struct known_name *note =
			wants_note(text) ? add(NAME_NONE, &(struct spelling){text, strlen(text), "",
									     NAME_NOTE})
					 : NULL;

		if (note) {
			notes[note_count] = note;
			note_count++;
		}
		agent_unlock(&names_lock);
	}
	hide_from_msan(false);
	errno = saved;
}

bool names_share(int page_fd)
{
	const size_t offset = page_log_offset(page_slots());

	agent_lock(&names_lock);
	view.log_offset = offset % (size_t)getpagesize();
	view.size = view.log_offset + log_bytes + GROWTH_BYTES;
	view.start = map_memory(NULL, view.size, PROT_READ | PROT_WRITE, page_fd,
				offset - view.log_offset);
	for (uint32_t id = NAME_FIRST; view.start && id < name_count; id++)
		publish(table->by_id[id]);
	for (uint32_t i = inherited_notes; view.start && i < note_count; i++)
		publish(notes[i]);

	const bool is_shared = view.start;

	agent_unlock(&names_lock);
	return is_shared;
}

void names_unshare(void)
{
	agent_lock(&names_lock);
	if (view.start)
		munmap(view.start, view.size);
	view.start = NULL;
	agent_unlock(&names_lock);
}

void names_forked(void)
{
	inherited_notes = note_count;
}
