#include "fs/daemon/ingest/process/names.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/text/demangle.h"

/* The caller frees it. */
static char *copy_text(const struct process *process, uint32_t offset, uint32_t length)
{
	char *text = must_calloc(length + 1, 1);

	return memcpy(text, process->page->name_log + offset, length);
}

static void take_note(struct process *process, uint32_t offset, uint32_t length)
{
	_Atomic uint32_t *notes_read = &process->page->control.notes_read;

	if (++process->notes_seen <= *notes_read)
		return;

	SCOPED char *text = copy_text(process, offset, length);

	if (strncmp(text, UNSEEN_NOTE, strlen(UNSEEN_NOTE)) != 0)
		process_log(process, "%s", text);
	else
		process_raise_blind(process, text, text);
	*notes_read = process->notes_seen;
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
		if (entry.kind == NAME_NOTE)
			take_note(process, text_at, entry.length);
		else if (process->name_count < LIMIT_NAMES)
			*ARRAY_PUSH(process->names, process->name_count) =
				(struct logged_name){.offset = text_at, .length = entry.length};
	}
}

static const struct name *intern(const struct process *process, const struct logged_name *logged,
				 bool is_kernel)
{
	SCOPED char *text = copy_text(process, logged->offset, logged->length);
	SCOPED char *demangled = is_kernel ? demangle(text) : NULL;

	return name_pool_program_text(process->name_pool, demangled ? demangled : text);
}

const struct name *process_name(struct process *process, uint32_t id, bool is_kernel)
{
	if (id < NAME_FIRST)
		return id == NAME_NONE ? &name_empty : &name_overflow;
	if (id - NAME_FIRST >= process->name_count)
		process_read_names(process);
	if (id - NAME_FIRST >= process->name_count)
		return NULL;

	struct logged_name *logged = &process->names[id - NAME_FIRST];
	const struct name **name = is_kernel ? &logged->demangled : &logged->plain;

	if (!*name)
		*name = intern(process, logged, is_kernel);
	return *name;
}
