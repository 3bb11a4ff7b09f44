/* The `hang` file: a verdict, and the reasons in sentences. */
#include "lib/waits/render/hang.h"

#include <inttypes.h>

#include "lib/base/memory.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"
#include "lib/waits/diagnose.h"
#include "lib/waits/members.h"
#include "lib/waits/render.h"
#include "lib/waits/render/likely.h"
#include "lib/waits/render/phrases.h"
#include "lib/waits/render/rank_list.h"

#define SENTENCES_SHOWN 12
#define NEEDS_SHOWN 4
#define NO_TIME (-1)

/* "Ranks ... have VERB TIME REST." Ranks with the same words share a sentence. */
struct sentence {
	struct rank_list ranks;
	const struct actor *first;
	const char *verb;
	int64_t ns; /* the longest, or NO_TIME */
};

struct story {
	struct map sentences; /* by the rest of each */
	struct map awaited;   /* a group's words, by its address */
	struct buffer rest;
};

static void say(struct story *story, const struct actor *actor, const char *verb, int64_t ns)
{
	struct sentence *sentence;

	/* The key is the rest, which map_key gives back as a string, and then the verb. */
	buffer_putc(&story->rest, '\0');
	buffer_puts(&story->rest, verb);
	sentence =
		map_get(&story->sentences, story->rest.data, story->rest.size, sizeof(*sentence));
	story->rest.size = 0;
	if (!sentence->first)
		*sentence = (struct sentence){.first = actor, .verb = verb, .ns = ns};
	if (ns > sentence->ns)
		sentence->ns = ns;
	rank_list_add(&sentence->ranks, actor->rank);
}

static void put_collective(struct buffer *out, const struct group *group)
{
	if (meets_whole_job(group->name)) {
		escape_plain(out, group->name->text);
		return;
	}
	if (group->seq)
		buffer_printf(out, "collective %" PRIu64 " of ", group->seq);
	else
		buffer_puts(out, "a collective of ");
	put_comm(out, group->api, group->comm, group->record);
}

static void put_group(struct buffer *out, const struct group *group)
{
	static const char *const reasons[] = {
		[GROUP_ABSENT] = " to enter ",
		[GROUP_DISAGREE] = " to make the same call as ",
		[GROUP_HALTED] = " to go on with ",
		[GROUP_UNKNOWN] = ", it seems, to enter ",
		[GROUP_IDLE] = ", it seems, to make a call that advances ",
	};
	struct rank_list list = {0};

	if (!group->actor_count) {
		put_collective(out, group);
		buffer_puts(out, group->kind == GROUP_UNDER_WAY
					 ? ", which every member has entered (it is slow, or their "
					   "arguments disagree: nothing singles out one of them)"
					 : ", whose members are not all known");
		return;
	}
	rank_list_add_group(&list, group);
	rank_list_phrase(out, &list, false);
	if (group->kind == GROUP_ABSENT && is_finalize(group->name)) {
		buffer_puts(out, " to finish");
		return;
	}
	buffer_puts(out, reasons[group->kind]);
	put_collective(out, group);
}

static const char *group_words(struct story *story, const struct group *group)
{
	struct buffer *words = map_get(&story->awaited, &group, sizeof(group), sizeof(*words));

	if (!words->size)
		put_group(words, group);
	return buffer_text(words);
}

static void put_message(struct buffer *out, const struct need *need, const struct wait *wait)
{
	const struct live_target *target = need->target;
	const enum api api = wait->thread->api;
	const struct live_comm *comm = actor_comm(wait->vertex.owner, api, target->comm);

	buffer_puts(out, target->kind == TARGET_RECV ? "a message from " : "");
	if (need->actor)
		buffer_printf(out, "rank %d", need->actor->rank);
	else if (need->group)
		buffer_puts(out, "any rank");
	else
		buffer_puts(out, api_communicates_on_host(api) ? "a process outside the job"
							       : "a member that is not known");
	buffer_puts(out, target->kind == TARGET_RECV ? "" : " to receive a message");
	if (api_communicates_on_host(api) && target->tag != TAG_ANY)
		buffer_printf(out, " with tag %d", target->tag);
	if (!comm_is_world(api, target->comm)) {
		buffer_puts(out, " on ");
		put_comm(out, api, target->comm, comm);
	}
	if (*text_of(target->site) && target->site != wait->thread->site)
		put_named(out, ", begun at ", target->site->text);
	buffer_puts(out, need->match == MATCH_CERTAIN ? ", which is under way" : "");
}

static void put_kernel(struct buffer *out, const struct name *kernel, enum api api)
{
	const bool is_queued = api_has(api, TRAIT_ON_DEVICE);

	if (kernel->length)
		put_named(out, "kernel ", kernel->text);
	else
		buffer_puts(out, is_queued ? "other work on the device" : "the device");
	buffer_puts(out, is_queued ? ", behind which it is queued" : "");
}

static void put_need(struct story *story, const struct need *need, const struct wait *wait)
{
	if (need->group && need->group->kind != GROUP_ANY)
		buffer_puts(&story->rest, group_words(story, need->group));
	else if (need->target->kind != TARGET_KERNEL)
		put_message(&story->rest, need, wait);
	else
		put_kernel(&story->rest, need->target->name, wait->thread->api);
}

static const char *why_blind(const struct live_thread *thread)
{
	if (!api_has(thread->api, TRAIT_COMMUNICATES))
		return ", perhaps for NCCL, whose operations are not seen in a process that was attached to";
	return thread->flags & WAIT_FOUND
		       ? ", which began before the attach, so its peer is not known"
		       : ", whose peer is not known";
}

static void tell_wait(struct story *story, const struct wait *wait)
{
	const struct live_thread *thread = wait->thread;
	const char *joint =
		thread->flags & WAIT_FOR_ANY || wait->hides_progress ? ", or for " : ", and for ";

	put_call(&story->rest, " in ", thread);
	for (size_t i = 0; i < wait->need_count && i < NEEDS_SHOWN; i++) {
		buffer_puts(&story->rest, i ? joint : " for ");
		put_need(story, &wait->needs[i], wait);
	}
	if (wait->need_count > NEEDS_SHOWN)
		buffer_printf(&story->rest, "%s%s%zu more", joint,
			      thread->flags & WAIT_TRUNCATED ? "over " : "",
			      wait->need_count - NEEDS_SHOWN);
	if (wait->is_blind)
		buffer_puts(&story->rest, why_blind(thread));
	say(story, wait->vertex.owner,
	    thread->flags & WAIT_POLLING ? "polled"
	    : wait->need_count		 ? "waited"
					 : "spent",
	    thread->age_ns);
}

static void tell_stalls(struct story *story, const struct actor *actor)
{
	for (size_t i = 0; i < actor->wait_count; i++)
		if (actor->waits[i]->is_stalled)
			tell_wait(story, actor->waits[i]);
}

static void put_whereabouts(struct buffer *out, const struct live_thread *thread)
{
	if (!thread)
		return;
	put_call(out, thread->flags ? ", in " : ", after ", thread);
	put_named(out, " for kernel ", thread_kernel(thread));
	put_named(out, ", inside range ", thread->range->text);
}

/* A rank that is merely slow. */
static void tell_activity(struct story *story, const struct actor *actor)
{
	const struct live_thread *thread = actor_telling_thread(actor);

	if (!thread || (!thread->flags && thread->quiet_ns >= STALL_NS)) {
		buffer_puts(&story->rest, " outside any traced call");
		put_whereabouts(&story->rest, thread);
		say(story, actor, thread ? "spent" : "been", thread ? thread->age_ns : NO_TIME);
	} else if (thread->quiet_ns >= STALL_NS) {
		put_call(&story->rest, " in ", thread);
		say(story, actor, "spent", thread->age_ns);
	} else {
		put_call(&story->rest, ", the latest being ", thread);
		put_named(&story->rest, " for kernel ", thread_kernel(thread));
		put_named(&story->rest, ", inside range ", thread->range->text);
		say(story, actor, "kept making other calls", NO_TIME);
	}
}

static void put_straying(struct buffer *out, const struct actor *actor)
{
	put_named(out, " ", actor->strayed_into->text);
	put_site(out, text_of(actor->strayed_site));
	buffer_puts(out, " as ");
	put_collective(out, actor->strayed_from);
	if (actor->cause == CAUSE_OTHER_ROOT)
		buffer_puts(out, ", with another root than most ranks");
	else
		put_named(out, ", where most ranks called ", actor->strayed_from->name->text);
}

static void tell_cause(struct story *story, const struct actor *actor)
{
	static const char *const verbs[] = {
		[CAUSE_UNTRACED] =
			"no agent in this session, or has made no traced call, so nothing more is known",
		[CAUSE_DETACHED] = "been detached, so nothing more is known",
		[CAUSE_DIED] = "",
		[CAUSE_EXITED] = "",
		[CAUSE_SUSPENDED] = "been stopped by a signal or a debugger",
		[CAUSE_FAILED] = "been failed on purpose",
		[CAUSE_DELAYING] = "sent a message that a `delay` rule holds back",
		[CAUSE_STRAYED] = "called",
		[CAUSE_OTHER_ROOT] = "called",
		[CAUSE_FINALIZING] = "called MPI_Finalize",
	};
	const struct live_thread *thread = actor_telling_thread(actor);
	const bool has_ended = actor->cause == CAUSE_DIED || actor->cause == CAUSE_EXITED;

	if (has_ended)
		put_ending(&story->rest, actor->process);
	if (has_ended || actor->cause == CAUSE_SUSPENDED)
		put_whereabouts(&story->rest, thread);
	if (actor->cause == CAUSE_FINALIZING) {
		put_site(&story->rest,
			 thread && is_finalize(thread->call) ? text_of(thread->site) : NULL);
		buffer_puts(&story->rest, ", and will communicate no more");
	}
	if (actor->cause == CAUSE_FAILED)
		buffer_printf(&story->rest, ", by a `fail` rule (%s)",
			      actor->process->flags & STATUS_FAILED_HANG ? "hang" : "silent");
	if (actor->strayed_from)
		put_straying(&story->rest, actor);
	say(story, actor, verbs[actor->cause], NO_TIME);
}

static void tell_culprit(struct story *story, const struct actor *actor)
{
	if (actor->cause)
		tell_cause(story, actor);
	else if (actor->vertex.next_count)
		tell_stalls(story, actor);
	else
		tell_activity(story, actor);
}

static void put_sentence(struct buffer *out, struct sentence *sentence)
{
	const struct actor *first = sentence->first;
	const bool is_one = rank_list_phrase(out, &sentence->ranks, true) == 1;

	if (is_one && first->process && first->role >= ROLE_CULPRIT) {
		buffer_puts(out, " (");
		put_process(out, first->process);
		buffer_putc(out, ')');
	}
	buffer_printf(out, " %s %s", is_one ? "has" : "have", sentence->verb);
	if (sentence->ns != NO_TIME)
		buffer_printf(out, " %s%s", is_one ? "" : "up to ",
			      readable_duration((double)sentence->ns).text);
	buffer_printf(out, "%s.\n", (const char *)map_key(sentence));
}

static void story_finish(struct story *story, struct buffer *out)
{
	struct rank_list others = {0};

	for (size_t i = 0; i < story->sentences.count; i++) {
		struct sentence *sentence = story->sentences.values[i];

		if (i < SENTENCES_SHOWN)
			put_sentence(out, sentence);
		for (size_t j = 0; j < sentence->ranks.count; j++)
			rank_list_add(&others, sentence->ranks.ranks[j]);
		free(sentence->ranks.ranks);
	}
	if (others.count) {
		buffer_puts(out, "For ");
		rank_list_phrase(out, &others, false);
		buffer_puts(out, ", see `waits`.\n");
	}
	for (size_t i = 0; i < story->awaited.count; i++)
		buffer_free(story->awaited.values[i]);
	map_free(&story->sentences);
	map_free(&story->awaited);
	buffer_free(&story->rest);
}

/* Says nothing if there are no ranks. */
static void put_remark(struct buffer *out, const char *lead, struct rank_list *ranks,
		       const char *rest)
{
	if (!ranks->count)
		return;
	buffer_puts(out, lead);
	rank_list_phrase(out, ranks, false);
	buffer_puts(out, rest);
}

static void tell_role(struct buffer *out, const struct job *job, enum role role)
{
	struct story story = {0};
	struct rank_list uncertain = {0}, suspects = {0};

	for (size_t i = 0; i < job->actor_count; i++) {
		const struct actor *actor = job->actors[i];

		if (actor->role != role)
			continue;
		if (role == ROLE_CULPRIT)
			tell_culprit(&story, actor);
		else
			tell_stalls(&story, actor);
		if (role == ROLE_CULPRIT && actor->in_cycle)
			rank_list_add(&uncertain, actor->rank);
		if (role == ROLE_CULPRIT && actor->is_suspect)
			rank_list_add(&suspects, actor->rank);
	}
	story_finish(&story, out);
	put_remark(out, "The waits of ", &uncertain,
		   " form a cycle, but it may yet end: a thread polls or is free to act, a message "
		   "is under way, or not all is known.\n");
	put_remark(out, "To blame ", &suspects,
		   " is an inference: others wait without saying for whom, and no other rank is as "
		   "likely.\n");
}

/* What there is to say of a stuck job in which no chain of waiting ends at a known rank. */
static void tell_doubt(struct buffer *out, struct job *job)
{
	struct rank_list free_ranks = {0};

	buffer_puts(out, "Who holds them up cannot be told.\n");
	for (size_t i = 0; i < job->process_count; i++)
		if (!job->actors[i]->role && job->actors[i]->cause != CAUSE_DETACHED &&
		    *job_speaker(job, job->actors[i]->rank) == job->actors[i])
			rank_list_add(&free_ranks, job->actors[i]->rank);
	if (job->seen_ranks < job_size(job))
		buffer_printf(out, "Only %zu of its %zu ranks are traced in this session.\n",
			      job->seen_ranks, job_size(job));
	else if (!free_ranks.count)
		buffer_puts(out, "Every rank is waiting, and not all say for whom.\n");
	put_remark(out, "No call is stalled in ", &free_ranks, ".\n");
}

static void explain(struct buffer *out, struct job *job, const struct clues *clues,
		    bool is_one_of_several)
{
	ARRAY_SORT(job->actors, job->process_count, compare_actors);
	put_verdict(out, job, SIZE_MAX);
	buffer_putc(out, '\n');
	if (is_one_of_several) {
		const struct live_process *first = job->actors[0]->process;

		buffer_printf(out, "This is the job whose rank %d is ", first->info.rank);
		put_process(out, first);
		put_named(out, ": ", first->info.command->text);
		buffer_putc(out, '\n');
	}
	if (job->verdict == ROLE_STALLED)
		tell_doubt(out, job);
	for (enum role role = ROLE_DEADLOCKED; role > ROLE_NONE; role--) {
		tell_role(out, job, role);
		if (role != job->verdict)
			continue;
		tell_frames(out, job, &clues->frames);
		tell_likely_mistakes(out, job, &clues->unreceived);
	}
}

/* A listener is no stall, but if nothing else moves, it may be what the job is stuck in. */
static void tell_silent_listeners(struct buffer *out, const struct job *job)
{
	struct rank_list listeners = {0};

	for (size_t i = 0; i < job->process_count; i++) {
		const struct live_process *process = job->actors[i]->process;

		for (size_t j = 0; process->state == STATE_RUNNING && j < process->thread_count;
		     j++)
			if (process->threads[j].quiet_ns < STALL_WITHOUT_TARGET_NS)
				return;
	}
	for (size_t i = 0; i < job->process_count; i++)
		for (size_t j = 0; j < job->actors[i]->wait_count; j++)
			if (!(job->actors[i]->waits[j]->thread->flags & WAIT_POLLING))
				rank_list_add(&listeners, job->actors[i]->rank);
	put_remark(out, "No traced call has moved for a while. A thread of ", &listeners,
		   " waits for a message from any rank, and is taken for a listener.\n");
}

static void tell_unseen_ranks(struct buffer *out, const struct job *job)
{
	if (job_is_running(job) && job->seen_ranks < job_size(job))
		buffer_printf(
			out,
			"Only %zu of a job's %zu ranks are seen here. The others have not joined, or "
			"run on nodes that `gputrace cluster` would add.\n",
			job->seen_ranks, job_size(job));
}

void render_verdict(struct job *job, const struct clues *clues, struct buffer *out)
{
	explain(out, job, clues, false);
}

void render_verdicts(const struct map *jobs, const struct clues *clues, struct buffer *out)
{
	size_t explained = 0, running = 0;

	for (size_t i = 0; i < jobs->count; i++)
		running += job_is_running(jobs->values[i]);
	for (enum role verdict = ROLE_DEADLOCKED; verdict > ROLE_NONE; verdict--) {
		for (size_t i = 0; i < jobs->count; i++) {
			struct job *job = jobs->values[i];

			if (job->verdict != verdict)
				continue;
			/* Scripts know three first lines, and the other two name culprits. */
			if (!explained && verdict == ROLE_STALLED)
				buffer_puts(out, "none\n");
			buffer_puts(out, explained++ ? "\n" : "");
			explain(out, job, clues, running > 1);
		}
	}
	if (explained)
		return;
	buffer_puts(out,
		    jobs->count ? "none\n" : "none\nNo process is traced in this session now.\n");
	for (size_t i = 0; i < jobs->count; i++)
		tell_unseen_ranks(out, jobs->values[i]);
	for (size_t i = 0; i < jobs->count; i++)
		tell_silent_listeners(out, jobs->values[i]);
}
