#include "lib/waits/render/frames.h"

#include "lib/base/memory.h"
#include "lib/waits/render/likely.h"
#include "lib/waits/render/phrases.h"
#include "lib/waits/render/rank_list.h"

#define THREADS_READ 8

static bool has_stack(const struct job *job, const struct actor *actor)
{
	return actor->role == job->verdict && actor->role >= ROLE_CULPRIT &&
	       actor->process->state == STATE_RUNNING;
}

void want_frames(const struct job *job, struct culprit_frames *wanted)
{
	const size_t most = wanted->count + THREADS_READ;

	for (size_t i = 0; i < job->process_count && wanted->count < most; i++) {
		const struct actor *actor = job->actors[i];
		const struct live_thread *thread = actor_telling_thread(actor);

		if (has_stack(job, actor))
			*ARRAY_PUSH(wanted->threads, wanted->count) =
				(struct own_frames){actor->process->info.key, actor->rank,
						    .tid = thread ? thread->tid : 0};
	}
}

/* NULL if none was read. */
static const struct own_frames *frames_of(const struct actor *actor,
					  const struct culprit_frames *read)
{
	for (size_t i = 0; i < read->count; i++)
		if (read->threads[i].key == actor->process->info.key && read->threads[i].depth)
			return &read->threads[i];
	return NULL;
}

static void put_chain(struct buffer *out, const struct own_frame *frames, size_t depth)
{
	for (size_t i = 0; i < depth; i++) {
		put_named(out, i ? ", called from " : " in ", frames[i].function->text);
		put_site(out, frames[i].place->text);
	}
}

static void put_frames(struct buffer *out, const struct actor *actor, const struct own_frames *own)
{
	const struct live_thread *thread = actor_telling_thread(actor);

	/* The call's site has told that already. */
	if (own->depth == 1 && thread && thread->flags &&
	    !strcmp(own->frames->place->text, text_of(thread->site)))
		return;
	put_chain(out, own->frames, own->depth);
	if (own->loader_depth)
		buffer_printf(out, ", waiting for its data loader (pid %d), which is",
			      own->loader_pid);
	put_chain(out, own->loader_frames, own->loader_depth);
}

void tell_frames(struct buffer *out, const struct job *job, const struct culprit_frames *read)
{
	struct map ranks_by_words = {0};

	for (size_t i = 0; i < job->process_count; i++) {
		const struct own_frames *own = frames_of(job->actors[i], read);
		SCOPED_BUFFER words = {0};

		if (own)
			put_frames(&words, job->actors[i], own);
		if (words.size)
			rank_list_add(map_get(&ranks_by_words, words.data, words.size,
					      sizeof(struct rank_list)),
				      job->actors[i]->rank);
	}
	for (size_t i = 0; i < ranks_by_words.count; i++) {
		struct rank_list *ranks = ranks_by_words.values[i];

		buffer_puts(out, rank_list_phrase(out, ranks, true) == 1 ? " is" : " are");
		buffer_printf(out, "%s.\n", (const char *)map_key(ranks));
	}
	map_free(&ranks_by_words);
}

/* The later, the more it tells. */
enum telling {
	TELLS_NOTHING,
	TELLS_BYSTANDER,
	TELLS_CULPRIT,
	TELLS_MESSAGE, /* of a deadlock, in which a collective is more often the victim */
	TELLS_MISTAKE,
};

struct choice {
	enum telling telling;
	const char *site;
};

static void consider(struct choice *best, enum telling telling, const char *site)
{
	if (*site && telling > best->telling)
		*best = (struct choice){telling, site};
}

static void consider_wait(struct choice *best, const struct job *job, const struct wait *wait)
{
	const struct live_target *target = wait->need_count ? wait->needs[0].target : NULL;
	const bool is_message =
		target && (target->kind == TARGET_SEND || target->kind == TARGET_RECV);

	consider(best,
		 wait_is_in_doubt(wait)			    ? TELLS_MISTAKE
		 : wait->vertex.owner->role != job->verdict ? TELLS_BYSTANDER
		 : is_message				    ? TELLS_MESSAGE
							    : TELLS_CULPRIT,
		 text_of(wait->thread->site));
}

static void consider_culprit(struct choice *best, const struct actor *actor,
			     const struct culprit_frames *read)
{
	const struct live_thread *thread = actor_telling_thread(actor);
	const struct own_frames *own = frames_of(actor, read);

	if (actor->strayed_site)
		consider(best, TELLS_MISTAKE, actor->strayed_site->text);
	if (!(thread && thread->flags) && own)
		consider(best, TELLS_CULPRIT,
			 (own->loader_depth ? own->loader_frames : own->frames)->place->text);
	if (thread)
		consider(best, TELLS_CULPRIT, text_of(thread->site));
}

const char *telling_site(const struct job *job, const struct culprit_frames *read)
{
	struct choice best = {TELLS_NOTHING, ""};

	for (size_t i = 0; i < job->process_count; i++) {
		const struct actor *actor = job->actors[i];

		if (actor->role == job->verdict && actor->role == ROLE_CULPRIT)
			consider_culprit(&best, actor, read);
		for (size_t j = 0; j < actor->wait_count; j++)
			if (actor->waits[j]->is_stalled)
				consider_wait(&best, job, actor->waits[j]);
	}
	return best.site;
}
