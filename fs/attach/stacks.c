#include "fs/attach/stacks.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/attach/report.h"
#include "fs/inspect/tracee.h"
#include "lib/base/memory.h"

#define STACK_BYTES_MAX (256 * KIB)
#define ADDRESS_BITS 0xffffffffffffULL /* the rest may be a pointer's signature */

struct sample {
	struct stack stack;
	uint64_t sp;
	size_t word_count;
	uint64_t words[STACK_BYTES_MAX / sizeof(uint64_t)];
};

struct hooked_functions {
	size_t count;
	struct hooked_function list[ATTACH_HOOKED_MAX];
};

/* The thread waits for this alone. The slow part, naming, comes after. */
static int take_sample(const struct target *target, pid_t tid, struct sample *sample)
{
	struct tracee tracee;
	const int error = tracee_stop(&tracee, target->pid, tid, target->memory);

	if (error)
		return error;
	target_stack(target, tid, &sample->stack);
	sample->sp = arch_sp(&tracee.general) & ~7ULL;

	const ssize_t size =
		pread(target->memory, sample->words, sizeof(sample->words), (off_t)sample->sp);

	tracee_release(&tracee);
	sample->word_count = size > 0 ? (size_t)size / sizeof(uint64_t) : 0;
	return 0;
}

/* The address is a door's, or lies in a real function. */
static bool name_hook(const struct target *target, const struct hooked_functions *hooked,
		      uint64_t address, struct found_call *call)
{
	const char *symbol = address ? target_function_name(target, address) : "";

	snprintf(call->name, sizeof(call->name), "%.*s", (int)strcspn(symbol, "@"), symbol);
	for (size_t i = 0; i < hooked->count; i++) {
		const char *name = hooked->list[i].name;

		if (hooked->list[i].door == address ||
		    (call->name[0] && !strncmp(name, call->name, sizeof(call->name)))) {
			snprintf(call->name, sizeof(call->name), "%.*s",
				 (int)sizeof(call->name) - 1, name + !strncmp(name, "PMPI_", 5));
			return true;
		}
	}
	return false;
}

/* Going frame by frame passes over old copies of the return address further down the stack. */
static void find_witness(const struct sample *sample, size_t frame, struct found_call *call)
{
	size_t from = 0;

	for (size_t i = 1; i <= frame; i++) {
		size_t at = from;

		while (at < sample->word_count &&
		       (sample->words[at] & ADDRESS_BITS) != sample->stack.pcs[i])
			at++;
		if (at == sample->word_count)
			continue;
		call->witness_address = sample->sp + at * sizeof(uint64_t);
		call->witness = sample->words[at];
		from = at + 1;
	}
}

/*
 * The outermost call of a function that the agent wraps. The import tells it even where the
 * function has left no frame, as OpenCL's loader does not; the frame, where a pointer was called.
 */
static bool find_call(const struct target *target, const struct hooked_functions *hooked,
		      const struct sample *sample, struct found_call *call)
{
	const uint64_t *pcs = sample->stack.pcs;

	for (size_t frame = sample->stack.depth; frame-- > 1;) {
		const struct mapping *caller = mapping_at(&target->mappings, pcs[frame]);

		if (caller != mapping_at(&target->mappings, pcs[frame - 1]) &&
		    (name_hook(target, hooked, arch_imported_callee(pcs[frame], target->memory),
			       call) ||
		     name_hook(target, hooked, pcs[frame - 1] - (frame > 1), call))) {
			find_witness(sample, frame, call);
			return true;
		}
	}
	return false;
}

uint32_t find_calls(const struct target *target, struct attach_mailbox *mailbox)
{
	struct found_call *calls = mailbox->calls;
	struct hooked_functions *hooked = must_calloc(1, sizeof(*hooked));
	const struct pid_list threads = proc_threads(target->pid);
	struct sample *sample = must_calloc(1, sizeof(*sample));
	uint32_t count = 0, unread = 0;

	if (mailbox->hooked_count <= ATTACH_HOOKED_MAX &&
	    !memory_read(target->memory, mailbox->hooked, hooked->list,
			 mailbox->hooked_count * sizeof(*hooked->list)))
		hooked->count = mailbox->hooked_count;
	for (size_t i = 0; i < threads.count && report_is_awaited(); i++) {
		const pid_t tid = threads.pids[i];
		pid_t ids[PID_LEVELS_MAX];

		if (name_matches(proc_field(tid, "Name").text, "gputrace-*"))
			continue;

		const int error =
			count < ATTACH_CALLS_MAX ? take_sample(target, tid, sample) : -EBUSY;

		unread += error && error != -ESRCH;
		if (error)
			continue;
		calls[count] =
			(struct found_call){.tid = (uint32_t)ids[proc_nested_ids(tid, ids) - 1]};
		count += find_call(target, hooked, sample, &calls[count]);
	}
	if (unread)
		report_note(
			"%s: %u threads could not be looked at, so `waits` lacks the calls that they were already in",
			target->label, unread);
	free(hooked);
	free(sample);
	free(threads.pids);
	return count;
}
