#include "fs/attach/stacks.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/attach/news.h"
#include "fs/inspect/tracee.h"
#include "lib/base/memory.h"

#define STACK_BYTES_MAX (256 * KIB)
#define ADDRESS_BITS 0xffffffffffffULL /* the rest may be a pointer's signature */

#define NCCL_LIBRARY "libnccl.so*|librccl.so*"
/* Those that wait for other ranks and have no hook. */
#define NCCL_CALLS "ncclCommInit*|ncclCommShrink|ncclCommFinalize|ncclCommDestroy|ncclCommWindow*"
#define CUDA_DRIVER "libcuda.so*"
#define CUDA_RUNTIME_CALLS "cuda[A-Z]*"
#define CUDA_DRIVER_CALLS "cu[A-Z]*"
#define CUDA_UNNAMED_CALL "libcuda"
#define TORCH_LIBRARY "libtorch_cpu.so"
#define TORCH_FRAMES 4
#define THREAD_STARTERS C_LIBRARY "|libstdc++.so*"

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

static void name_function(const struct target *target, uint64_t address, struct found_call *call)
{
	const char *symbol = address ? target_function_name(target, address) : "";

	symbol += !strncmp(symbol, "pnccl", 5); /* each of NCCL's functions has this alias */
	snprintf(call->name, sizeof(call->name), "%.*s", (int)strcspn(symbol, "@"), symbol);
}

/* The address is a door's, or lies in a real function. */
static bool name_hook(const struct target *target, const struct hooked_functions *hooked,
		      uint64_t address, struct found_call *call)
{
	name_function(target, address, call);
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
static bool find_hooked_call(const struct target *target, const struct hooked_functions *hooked,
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

static bool frame_is_in(const struct target *target, const struct stack *stack, size_t frame,
			const char *files)
{
	const struct mapping *mapping = mapping_at(&target->mappings, stack->pcs[frame]);

	return mapping && name_matches(mapping->name, files);
}

/* The frame that called into one of these files, seen from outside; or 0 if none is in them. */
static size_t caller_of(const struct target *target, const struct stack *stack, const char *files)
{
	for (size_t frame = stack->depth; frame-- > 0;)
		if (frame_is_in(target, stack, frame, files))
			return frame + 1;
	return 0;
}

/* Whether the program made the call at this frame. If not, the thread is the library's own. */
static bool is_programs(const struct target *target, const struct stack *stack, size_t caller)
{
	return caller < stack->depth && !frame_is_in(target, stack, caller, THREAD_STARTERS);
}

/* Names what a frame has called, if the name fits. */
static bool name_callee(const struct target *target, const struct stack *stack, size_t caller,
			const char *names, struct found_call *call)
{
	name_function(target, arch_imported_callee(stack->pcs[caller], target->memory), call);
	if (!name_matches(call->name, names))
		name_function(target, stack->pcs[caller - 1] - (caller > 1), call);
	return name_matches(call->name, names);
}

/*
 * CUDA's runtime is mostly linked statically, and may be stripped. So the driver's frames show
 * that there is a call, and the nearest name outside them says which.
 */
static bool find_cuda_call(const struct target *target, const struct sample *sample,
			   struct found_call *call)
{
	const struct stack *stack = &sample->stack;
	const size_t driver_caller = caller_of(target, stack, CUDA_DRIVER);
	size_t caller = driver_caller;

	if (!caller || !is_programs(target, stack, caller))
		return false;
	while (caller < stack->depth &&
	       !name_callee(target, stack, caller, CUDA_RUNTIME_CALLS, call))
		caller++;
	if (caller == stack->depth) {
		caller = driver_caller;
		if (!name_callee(target, stack, caller, CUDA_DRIVER_CALLS, call))
			strcpy(call->name, CUDA_UNNAMED_CALL);
	}
	call->api = API_CUDA;
	find_witness(sample, caller, call);
	return true;
}

/* A call that has no hook. It also notes a thread of NCCL's own, which means a communicator. */
static bool find_device_call(const struct target *target, const struct sample *sample,
			     struct found_call *call, struct attach_mailbox *mailbox)
{
	const size_t caller = caller_of(target, &sample->stack, NCCL_LIBRARY);

	if (!caller)
		return find_cuda_call(target, sample, call);
	mailbox->nccl = NCCL_IN_USE;
	if (!is_programs(target, &sample->stack, caller) ||
	    !name_callee(target, &sample->stack, caller, NCCL_CALLS, call))
		return false;
	call->api = API_NCCL;
	find_witness(sample, caller, call);
	return true;
}

/* PyTorch waits for gloo in one of its innermost frames. */
static bool find_gloo_wait(const struct target *target, const struct sample *sample,
			   struct found_call *call)
{
	static const struct {
		const char *symbols, *name;
	} waits[] = {
		{"_ZN4c10d4Work4waitE*|_ZN4c10d7Reducer17finalize_backwardEv", FOUND_COLLECTIVE},
		{"_ZN4c10d16ProcessGroupGloo8SendWork4waitE*", "send"},
		{"_ZN4c10d16ProcessGroupGloo8RecvWork4waitE*", "recv"},
	};
	const struct stack *stack = &sample->stack;

	for (size_t frame = 1, left = TORCH_FRAMES; left && frame + 1 < stack->depth; frame++) {
		if (!frame_is_in(target, stack, frame, TORCH_LIBRARY))
			continue;
		left--;
		name_function(target, stack->pcs[frame] - 1, call);
		for (size_t i = 0; i < COUNT_OF(waits); i++) {
			if (!name_matches(call->name, waits[i].symbols))
				continue;
			snprintf(call->name, sizeof(call->name), "%s", waits[i].name);
			call->api = API_GLOO;
			find_witness(sample, frame + 1, call);
			return true;
		}
	}
	return false;
}

uint32_t find_calls(const struct target *target, struct attach_mailbox *mailbox)
{
	struct found_call *calls = mailbox->calls;
	SCOPED struct hooked_functions *hooked = must_calloc(1, sizeof(*hooked));
	const struct pid_list threads = proc_threads(target->pid);
	SCOPED struct sample *sample = must_calloc(1, sizeof(*sample));
	uint32_t count = 0, unread = 0;

	mailbox->nccl =
		mapping_of_code(&target->mappings, NCCL_LIBRARY) ? NCCL_LOADED : NCCL_ABSENT;
	if (mailbox->hooked_count <= ATTACH_HOOKED_MAX &&
	    !memory_read(target->memory, mailbox->hooked, hooked->list,
			 mailbox->hooked_count * sizeof(*hooked->list)))
		hooked->count = mailbox->hooked_count;
	for (size_t i = 0; i < threads.count && news_is_awaited(); i++) {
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
		count += find_hooked_call(target, hooked, sample, &calls[count]) ||
			 find_device_call(target, sample, &calls[count], mailbox) ||
			 find_gloo_wait(target, sample, &calls[count]);
	}
	if (unread)
		news_note(
			"%s: %u threads could not be looked at, so `waits` lacks the calls that they were already in",
			target->label, unread);
	free(threads.pids);
	return count;
}
