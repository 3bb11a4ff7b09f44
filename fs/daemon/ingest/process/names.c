#include "fs/daemon/ingest/process/names.h"

#include <string.h>

#include "fs/daemon/ingest/process/places.h"
#include "lib/base/memory.h"
#include "lib/text/demangle.h"

static void take_note(struct process *process, const struct logged_name *logged)
{
	_Atomic uint32_t *notes_read = &process->page->control.notes_read;

	if (++process->notes_seen <= *notes_read)
		return;

	SCOPED char *text = process_logged_text(process, logged);

	if (strncmp(text, UNSEEN_NOTE, strlen(UNSEEN_NOTE)) != 0)
		process_log(process, "%s", text);
	else
		process_raise_blind(process, text, text);
	*notes_read = process->notes_seen;
}

static void take_name(struct process *process, struct logged_name logged)
{
	if (logged.kind == NAME_SITED) {
		SCOPED char *text = process_logged_text(process, &logged);
		char *rest;

		logged.name = (uint32_t)strtoul(text, &rest, 16);
		logged.place = (uint32_t)strtoul(rest, NULL, 16);
	}
	*ARRAY_PUSH(process->names, process->name_count) = logged;
	if (logged.kind == NAME_PLACE)
		process_ask_place(process, NAME_FIRST + (uint32_t)process->name_count - 1);
}

void process_read_names(struct process *process)
{
	const struct page *page = process->page;
	/* Acquire: the entries before it are whole. */
	const uint32_t end =
		atomic_load_explicit(&page->status.name_log_bytes, memory_order_acquire);
	struct name_entry entry;

	while (end <= LIMIT_NAME_LOG_BYTES && process->name_log_read + sizeof(entry) <= end) {
		const uint32_t at = process->name_log_read, text_at = at + (uint32_t)sizeof(entry);

		memcpy(&entry, page->name_log + at, sizeof(entry));
		if (!entry.length || entry.length > LIMIT_NAME_BYTES + 1 ||
		    name_entry_bytes(entry.length) > end - at)
			return;
		process->name_log_read += name_entry_bytes(entry.length);

		const struct logged_name logged = {.offset = text_at,
						   .length = entry.length,
						   .kind = entry.kind,
						   .site = NULL};

		if (entry.kind == NAME_NOTE)
			take_note(process, &logged);
		else if (process->name_count < LIMIT_NAMES)
			take_name(process, logged);
	}
}

static const struct name *intern(const struct process *process, const struct logged_name *logged,
				 bool is_kernel)
{
	SCOPED char *text = process_logged_text(process, logged);
	SCOPED char *demangled = is_kernel ? demangle(text) : NULL;

	return name_pool_program_text(process->name_pool, demangled ? demangled : text);
}

static uint32_t plain_id(struct process *process, uint32_t id)
{
	if (id >= NAME_FIRST + process->name_count)
		process_read_names(process);

	const struct logged_name *sited = process_logged(process, id, NAME_SITED);

	return sited ? sited->name : id;
}

const struct name *process_name(struct process *process, uint32_t id, bool is_kernel)
{
	const uint32_t plain = plain_id(process, id);
	struct logged_name *logged = process_logged(process, plain, NAME_DEFINITION);

	if (!logged)
		return plain == NAME_NONE	? &name_empty
		       : plain == NAME_OVERFLOW ? &name_overflow
						: NULL;

	const struct name **name = is_kernel ? &logged->demangled : &logged->plain;

	if (!*name)
		*name = intern(process, logged, is_kernel);
	return *name;
}

static void add_site(struct process *process, uint32_t id, struct sited_name *sited)
{
	struct logged_name *logged = process_logged(process, id, NAME_SITED);

	if (logged && logged->site) {
		sited->site = logged->site;
		sited->function = logged->function;
	} else if (logged && process_find_site(process, logged->place, sited)) {
		logged->site = sited->site;
		logged->function = sited->function;
	}
}

bool process_sited_name(struct process *process, uint32_t id, bool is_kernel,
			struct sited_name *sited)
{
	*sited =
		(struct sited_name){process_name(process, id, is_kernel), &name_empty, &name_empty};
	if (sited->name)
		add_site(process, id, sited);
	return sited->name;
}

bool process_label(struct process *process, uint32_t label, struct sited_name *sited,
		   struct buffer *spelling)
{
	const uint32_t id = label & LABEL_ID_MASK, place = (label >> SPELLING_SHIFT) - 1;
	struct logged_name *logged =
		process_logged(process, plain_id(process, id), NAME_DEFINITION);

	if (place < SPELLINGS)
		buffer_append(spelling, process->page->spellings.texts[place], SPELLING_BYTES);
	if (!logged || logged->plain)
		return process_sited_name(process, id, false, sited);

	SCOPED char *text = process_logged_text(process, logged);

	logged->plain = name_pool_within(process->name_pool, MADE_UP_LABEL, text);
	if (!logged->plain)
		buffer_append(spelling, text, logged->length);
	*sited = (struct sited_name){logged->plain ?: &name_overflow, &name_empty, &name_empty};
	add_site(process, id, sited);
	return true;
}
