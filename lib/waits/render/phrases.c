#include "lib/waits/render/phrases.h"

#include <ctype.h>
#include <signal.h>

#include "lib/base/memory.h"
#include "lib/base/runtime.h"
#include "lib/text/escape.h"

#define MEMBERS_SHOWN_BYTES 40

void put_named(struct buffer *out, const char *lead, const char *name)
{
	if (!name || !*name)
		return;
	buffer_puts(out, lead);
	escape_plain(out, name);
}

void put_site(struct buffer *out, const char *site)
{
	put_named(out, " (", site);
	buffer_puts(out, site && *site ? ")" : "");
}

void put_call(struct buffer *out, const char *lead, const struct live_thread *thread)
{
	put_named(out, lead, thread->call->text);
	if (thread->call->length)
		put_site(out, text_of(thread->site));
	/* A script's operations have a few plain names, so the function says which it is. */
	if (api_has(thread->api, TRAIT_IN_BACKGROUND))
		put_named(out, " from ", text_of(thread->function));
}

void put_comm(struct buffer *out, enum api api, uint64_t id, const struct live_comm *record)
{
	const struct name *name = name_or_empty(record ? record->name : NULL);
	const struct name *site = name_or_empty(record ? record->site : NULL);
	/* The agent's own names, such as "(window)", say what kind of thing it is. */
	const bool is_kind =
		name->length > 2 && name->text[0] == '(' && name->text[name->length - 1] == ')';
	const bool has_name = name->length && !is_kind;

	if (comm_is_world(api, id)) {
		buffer_puts(out, WORLD_NAME);
		return;
	}
	buffer_puts(out, has_name ? "" : record ? "the " : "an unknown ");
	for (const char *letter = api_names[api]; !api_has(api, TRAIT_WORLD) && *letter; letter++)
		buffer_printf(out, "%c%s", toupper(*letter), letter[1] ? "" : " ");

	SCOPED char *kind = is_kind ? must_format("%.*s", (int)name->length - 2, name->text + 1)
				    : must_strdup("communicator");

	escape_plain(out, kind);
	if (has_name)
		put_named(out, " ", name->text);
	else if (site->length)
		put_named(out, " made at ", site->text);
	else if (record && !api_has(api, TRAIT_ON_DEVICE) && record->members->length &&
		 record->members->length <= MEMBERS_SHOWN_BYTES)
		put_named(out, " of ranks ", record->members->text);
	else if (record)
		buffer_printf(out, " of %u ranks", record->size);
}

void put_process(struct buffer *out, const struct live_process *process)
{
	buffer_printf(out, "pid %d", process->info.pid);
	put_named(out, " on ", process->info.host->text);
}

static void put_signal(struct buffer *out, int number)
{
#define NAMED(name) [SIG##name] = "SIG" #name
	/* sigabbrev_np needs glibc 2.32. */
	static const char *const names[] = {
		NAMED(HUP),  NAMED(INT),  NAMED(QUIT), NAMED(ILL),  NAMED(TRAP), NAMED(ABRT),
		NAMED(BUS),  NAMED(FPE),  NAMED(KILL), NAMED(USR1), NAMED(SEGV), NAMED(USR2),
		NAMED(PIPE), NAMED(ALRM), NAMED(TERM), NAMED(XCPU), NAMED(XFSZ), NAMED(SYS),
	};
#undef NAMED

	if ((size_t)number < COUNT_OF(names) && names[number])
		buffer_puts(out, names[number]);
	else
		buffer_printf(out, "signal %d", number);
}

void put_ending(struct buffer *out, const struct live_process *process)
{
	const struct ending *ending = &process->ending;

	if (ending->signal) {
		buffer_puts(out, "died of ");
		put_signal(out, ending->signal);
	} else if (ending->has_status) {
		buffer_printf(out, "exited with status %d", ending->status);
	} else {
		buffer_puts(out, process->state == STATE_DIED ? "died" : "exited");
	}
	buffer_puts(out, ending->is_by_oom_killer ? " as the OOM killer struck" : "");
}
