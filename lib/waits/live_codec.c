#include "lib/waits/live_codec.h"

#include <errno.h>

#include "lib/base/memory.h"
#include "lib/base/runtime.h"
#include "lib/store/name_codec.h"

enum stored_comm_flag {
	STORED_SEQ_UNKNOWN = 1,
	STORED_DETAILS = 2, /* a place and a name follow; format 1 has neither */
	STORED_ROOT = 4,    /* it follows the sites */
};

/* In a thread's or a communicator's flags: its sites follow the rest. Format 1 has none. */
#define STORED_SITES (1U << 16)

static void put_site(struct buffer *out, struct name_writer *names, const struct name *site)
{
	put_name(out, names, name_or_empty(site));
}

static const struct name *get_site(struct reader *in, struct name_reader *names, uint64_t flags)
{
	return flags & STORED_SITES ? get_name(in, names) : &name_empty;
}

static void put_target(struct buffer *out, struct name_writer *names,
		       const struct live_target *target)
{
	put_number(out, target->kind);
	put_name(out, names, target->name);
	put_signed(out, target->peer);
	put_signed(out, target->tag);
	put_number(out, target->comm);
	put_number(out, target->seq);
}

static void get_target(struct reader *in, struct name_reader *names, struct live_target *target)
{
	target->kind = (enum target_kind)get_below(in, TARGET_KERNEL + 1);
	target->name = get_name(in, names);
	target->peer = (int32_t)get_between(in, PEER_ANY, LIMIT_RANK - 1);
	target->tag = (int32_t)get_signed(in);
	target->comm = get_number(in);
	target->seq = get_number(in);
}

static void put_thread(struct buffer *out, struct name_writer *names,
		       const struct live_thread *thread)
{
	put_signed(out, thread->tid);
	put_number(out, thread->flags | STORED_SITES);
	put_number(out, thread->api);
	put_name(out, names, thread->call);
	put_name(out, names, thread->range);
	put_signed(out, thread->age_ns);
	put_signed(out, thread->quiet_ns);
	put_number(out, thread->target_count);
	for (size_t i = 0; i < thread->target_count; i++)
		put_target(out, names, &thread->targets[i]);
	put_site(out, names, thread->site);
	put_site(out, names, thread->function);
	for (size_t i = 0; i < thread->target_count; i++)
		put_site(out, names, thread->targets[i].site);
}

static void get_thread(struct reader *in, struct name_reader *names, struct live_thread *thread)
{
	thread->tid = (int32_t)get_signed(in);
	thread->flags = (unsigned)get_number(in);
	thread->api = get_api(in);
	thread->call = get_name(in, names);
	thread->range = get_name(in, names);
	thread->age_ns = get_between(in, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	thread->quiet_ns = get_between(in, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	for (uint64_t left = get_below(in, LIMIT_WAIT_TARGETS + 1); left && !in->failed; left--)
		get_target(in, names, ARRAY_PUSH(thread->targets, thread->target_count));
	thread->site = get_site(in, names, thread->flags);
	thread->function = get_site(in, names, thread->flags);
	for (size_t i = 0; i < thread->target_count; i++)
		thread->targets[i].site = get_site(in, names, thread->flags);
	thread->flags &= ~STORED_SITES;
}

static void put_comm(struct buffer *out, struct name_writer *names, const struct live_comm *comm)
{
	put_number(out, comm->api);
	put_number(out, comm->id);
	put_number(out, comm->size);
	put_number(out, STORED_SITES | STORED_DETAILS | STORED_ROOT |
				(comm->seq_unknown ? STORED_SEQ_UNKNOWN : 0));
	put_number(out, comm->place);
	put_name(out, names, comm->name ? comm->name : &name_empty);
	put_number(out, comm->entered);
	put_name(out, names, comm->members);
	for (size_t i = 0; i < COMM_RECENT; i++)
		put_name(out, names, comm->recent[i]);
	put_site(out, names, comm->site);
	put_site(out, names, comm->function);
	for (size_t i = 0; i < COMM_RECENT; i++)
		put_site(out, names, comm->recent_sites[i]);
	put_number(out, comm->latest_root);
}

static void get_comm(struct reader *in, struct name_reader *names, struct live_comm *comm)
{
	comm->api = get_api(in);
	comm->id = get_number(in);
	comm->size = (uint32_t)get_below(in, LIMIT_RANK + 1);

	const uint64_t flags = get_number(in);

	comm->seq_unknown = flags & STORED_SEQ_UNKNOWN;
	comm->place = flags & STORED_DETAILS ? (uint32_t)get_below(in, comm->size + 1) : 0;
	comm->name = flags & STORED_DETAILS ? get_name(in, names) : NULL;
	comm->entered = get_number(in);
	comm->members = get_name(in, names);
	for (size_t i = 0; i < COMM_RECENT; i++)
		comm->recent[i] = get_name(in, names);
	comm->site = get_site(in, names, flags);
	comm->function = get_site(in, names, flags);
	for (size_t i = 0; i < COMM_RECENT; i++)
		comm->recent_sites[i] = get_site(in, names, flags);
	comm->latest_root = flags & STORED_ROOT ? (uint32_t)get_number(in) : 0;
}

/* In the word that format 1 has only for the first. */
enum stored_process_flag {
	STORED_SUSPENDED = 1,
	STORED_LIFE = 2, /* what put_life writes follows */
	STORED_HELPER = 4,
	STORED_STATUS = 8,
	STORED_BY_EXEC = 16,
	STORED_LOST_PARENT = 32,
	STORED_ABORTING = 64,
	STORED_BY_OOM_KILLER = 1 << 10,
	STORED_LAST_WORDS = 1 << 11, /* they follow the rest, with their site and function */
};

static void put_life(struct buffer *out, struct name_writer *names,
		     const struct live_process *process)
{
	const struct ending *ending = &process->ending;
	const bool has_words = name_or_empty(process->last_words)->length;

	put_number(out, STORED_LIFE | (process->is_suspended ? STORED_SUSPENDED : 0) |
				(process->is_helper ? STORED_HELPER : 0) |
				(ending->has_status ? STORED_STATUS : 0) |
				(has_words ? STORED_LAST_WORDS : 0) |
				(ending->is_by_oom_killer ? STORED_BY_OOM_KILLER : 0) |
				(ending->is_by_exec ? STORED_BY_EXEC : 0) |
				(ending->was_aborting ? STORED_ABORTING : 0) |
				(ending->had_lost_parent ? STORED_LOST_PARENT : 0));
	put_number(out, ending->status);
	put_number(out, ending->signal);
	put_number(out, process->attempt);
	put_number(out, process->local_size);
	if (!has_words)
		return;
	put_name(out, names, process->last_words);
	put_site(out, names, process->last_site);
	put_site(out, names, process->last_function);
}

static void get_life(struct reader *in, struct name_reader *names, struct live_process *process)
{
	const uint64_t flags = get_number(in);

	process->is_suspended = flags & STORED_SUSPENDED;
	if (!(flags & STORED_LIFE))
		return;
	process->is_helper = flags & STORED_HELPER;
	process->ending.has_status = flags & STORED_STATUS;
	process->ending.is_by_exec = flags & STORED_BY_EXEC;
	process->ending.was_aborting = flags & STORED_ABORTING;
	process->ending.had_lost_parent = flags & STORED_LOST_PARENT;
	process->ending.status = (uint8_t)get_number(in);
	process->ending.signal = (uint8_t)get_number(in);
	process->attempt = (uint32_t)get_below(in, LIMIT_RANK);
	process->local_size = (uint32_t)get_below(in, LIMIT_RANK);
	process->ending.is_by_oom_killer = flags & STORED_BY_OOM_KILLER;
	if (!(flags & STORED_LAST_WORDS))
		return;
	process->last_words = get_name(in, names);
	process->last_site = get_name(in, names);
	process->last_function = get_name(in, names);
}

static void put_process(struct buffer *out, struct name_writer *names,
			const struct live_process *process)
{
	put_process_info(out, names, &process->info);
	put_signed(out, process->world_size);
	put_number(out, process->state);
	put_number(out, process->flags);
	put_life(out, names, process);
	put_signed(out, process->ended_ns);
	put_number(out, process->thread_count);
	for (size_t i = 0; i < process->thread_count; i++)
		put_thread(out, names, &process->threads[i]);
	put_number(out, process->comm_count);
	for (size_t i = 0; i < process->comm_count; i++)
		put_comm(out, names, &process->comms[i]);
}

static void get_process(struct reader *in, struct name_reader *names, struct live_process *process)
{
	process->info = get_process_info(in, names);
	if (process->info.rank < 0)
		reader_fail(in);
	process->world_size = (int32_t)get_between(in, 0, LIMIT_RANK);
	process->state = (enum process_state)get_below(in, PROCESS_STATE_COUNT);
	process->flags = (unsigned)get_number(in);
	get_life(in, names, process);
	process->ended_ns = get_between(in, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	for (uint64_t left = get_below(in, LIMIT_THREADS + 1); left && !in->failed; left--)
		get_thread(in, names, ARRAY_PUSH(process->threads, process->thread_count));
	for (uint64_t left = get_below(in, LIMIT_COMMUNICATORS + 1); left && !in->failed; left--)
		get_comm(in, names, ARRAY_PUSH(process->comms, process->comm_count));
}

void live_encode(const struct live_state *state, struct buffer *out)
{
	struct name_writer names = name_writer_for(&state->names);

	for (size_t i = 0; i < state->process_count; i++)
		put_process(out, &names, &state->processes[i]);
	free(names.numbers);
}

int live_merge(struct live_state *state, const void *bytes, size_t size)
{
	struct reader in = reader_of(bytes, size);
	struct name_reader names = {.pool = &state->names};

	while (reader_left(&in)) {
		struct live_process process = {0};

		get_process(&in, &names, &process);
		if (in.failed)
			live_process_free(&process);
		else
			*ARRAY_PUSH(state->processes, state->process_count) = process;
	}
	free(names.names);
	return in.failed ? -EBADMSG : 0;
}
