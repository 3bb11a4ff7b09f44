#include "lib/waits/render/likely.h"

#include "lib/base/memory.h"
#include "lib/waits/groups.h"
#include "lib/waits/members.h"
#include "lib/waits/render/phrases.h"
#include "lib/waits/render/rank_list.h"

#define MISTAKES_SHOWN 3
/* Bounds the pairs of a receive and a send that are compared. */
#define RECEIVES_TRIED 256
#define ROOTED_GROUPS_TRIED 64

/* A message that no receive in flight will take. */
struct stray {
	struct actor *sender, *receiver;
	enum api api;
	uint64_t comm;
	int32_t tag;
	const char *site;
	bool is_in_flight;
};

struct strays {
	struct stray *list;
	size_t count;
};

/* In what a stray differs from a receive. The likelier, the earlier. */
enum difference {
	DIFFERS_IN_TAG,
	DIFFERS_IN_COMM,
	DIFFERS_IN_RECEIVER,
	DIFFERS_IN_SENDER,
	DIFFERS_IN_MORE
};

static bool is_open(const struct need *need, enum target_kind kind)
{
	return need->target && need->target->kind == kind && !need->match;
}

/* It will send nothing more as things stand, so what it has sent is all there is. */
static bool has_said_all(const struct actor *actor)
{
	return actor->cause == CAUSE_FINALIZING || actor->cause == CAUSE_EXITED ||
	       (!actor->cause && (actor->role == ROLE_DEADLOCKED || actor->in_cycle));
}

static bool is_unanswerable(const struct need *need)
{
	if (need->actor)
		return has_said_all(need->actor);
	for (size_t i = 0; need->group && i < need->group->actor_count; i++)
		if (!has_said_all(need->group->actors[i]))
			return false;
	return need->group && need->group->actor_count;
}

bool wait_is_in_doubt(const struct wait *wait)
{
	for (size_t i = 0; wait->is_stalled && i < wait->need_count; i++)
		if (is_open(&wait->needs[i], TARGET_RECV) && is_unanswerable(&wait->needs[i]))
			return true;
	return false;
}

static enum difference difference_of(const struct stray *stray, const struct wait *wait,
				     const struct need *need, unsigned *count)
{
	const bool differs[DIFFERS_IN_MORE] = {
		[DIFFERS_IN_TAG] = need->target->tag != TAG_ANY && need->target->tag != stray->tag,
		[DIFFERS_IN_COMM] = need->target->comm != stray->comm,
		[DIFFERS_IN_RECEIVER] = stray->receiver != wait->vertex.owner,
		[DIFFERS_IN_SENDER] = need->actor && need->actor != stray->sender,
	};
	enum difference found = DIFFERS_IN_MORE;

	*count = stray->api != wait->thread->api ? DIFFERS_IN_MORE : 0;
	for (enum difference one = 0; one < DIFFERS_IN_MORE; one++) {
		*count += differs[one];
		found = differs[one] ? one : found;
	}
	return *count == 1 ? found : DIFFERS_IN_MORE;
}

static bool is_being_received(const struct stray *stray)
{
	for (size_t i = 0; i < stray->receiver->wait_count; i++) {
		const struct wait *wait = stray->receiver->waits[i];

		for (size_t j = 0; j < wait->need_count; j++) {
			unsigned differences = 1;

			if (wait->needs[j].target && wait->needs[j].target->kind == TARGET_RECV)
				difference_of(stray, wait, &wait->needs[j], &differences);
			if (!differences)
				return true;
		}
	}
	return false;
}

static void add_stray(struct strays *strays, struct stray stray)
{
	/* A rank that is not stuck may yet receive it, and of an unseen one nothing is known. */
	if (stray.sender && stray.receiver && stray.receiver->process &&
	    (stray.receiver->role == ROLE_STALLED || has_said_all(stray.receiver)) &&
	    !is_being_received(&stray))
		*ARRAY_PUSH(strays->list, strays->count) = stray;
}

static const char *site_of(const struct wait *wait, const struct need *need)
{
	return need->target && *text_of(need->target->site) ? text_of(need->target->site)
							    : text_of(wait->thread->site);
}

static void add_sends_in_flight(struct strays *strays, const struct wait *wait)
{
	/* Of a call that hides its progress, the send may be long done. */
	for (size_t i = 0; wait->is_stalled && !wait->hides_progress && i < wait->need_count; i++) {
		const struct need *need = &wait->needs[i];

		if (is_open(need, TARGET_SEND))
			add_stray(strays,
				  (struct stray){wait->vertex.owner, need->actor, wait->thread->api,
						 need->target->comm, need->target->tag,
						 site_of(wait, need), true});
	}
}

static struct actor *known_actor(const struct job *job, int32_t rank)
{
	struct actor *const *place = map_find(&job->by_rank, &rank, sizeof(rank));

	return place ? *place : NULL;
}

static struct strays find_strays(const struct job *job, const struct unreceived *unreceived)
{
	struct strays strays = {0};

	for (size_t i = 0; i < job->process_count; i++)
		for (size_t j = 0; j < job->actors[i]->wait_count; j++)
			add_sends_in_flight(&strays, job->actors[i]->waits[j]);
	for (size_t i = 0; i < unreceived->count; i++) {
		const struct unreceived_send *send = &unreceived->sends[i];

		if (send->job == job_id(job))
			add_stray(&strays,
				  (struct stray){known_actor(job, send->sender),
						 known_actor(job, send->receiver), WORLD_API,
						 send->comm, send->tag, send->site, false});
	}
	return strays;
}

static void put_envelope(struct buffer *out, enum difference difference, const struct actor *holder,
			 enum api api, uint64_t comm, int32_t tag)
{
	if (difference == DIFFERS_IN_TAG)
		buffer_printf(out, " with tag %d", tag);
	if (difference != DIFFERS_IN_COMM)
		return;
	buffer_puts(out, " on ");
	put_comm(out, api, comm, actor_comm(holder, api, comm));
}

static void tell_stray(struct buffer *out, const struct wait *wait, const struct need *need,
		       const struct stray *stray, enum difference difference)
{
	static const char *const wrong[DIFFERS_IN_MORE] = {"tag", "communicator", "peer", "peer"};
	const struct actor *receiver = wait->vertex.owner;

	buffer_printf(out, "Likely a wrong %s%s: rank %d expects a message", wrong[difference],
		      stray->is_in_flight && difference <= DIFFERS_IN_COMM ? ", or order" : "",
		      receiver->rank);
	if (need->actor)
		buffer_printf(out, " from rank %d", need->actor->rank);
	put_envelope(out, difference, receiver, stray->api, need->target->comm, need->target->tag);
	put_site(out, site_of(wait, need));
	buffer_printf(out, ". Rank %d %s ", stray->sender->rank,
		      stray->is_in_flight ? "is sending" : "sent");
	if (difference == DIFFERS_IN_RECEIVER)
		buffer_printf(out, "rank %d", stray->receiver->rank);
	else
		buffer_puts(out, "it");
	buffer_puts(out, " a message");
	put_envelope(out, difference, stray->sender, stray->api, stray->comm, stray->tag);
	put_site(out, stray->site);
	buffer_puts(out, ", which nobody has received.\n");
}

static bool tell_nearest_stray(struct buffer *out, const struct wait *wait, const struct need *need,
			       const struct strays *strays)
{
	enum difference best = DIFFERS_IN_MORE;
	const struct stray *nearest = NULL;

	for (size_t i = 0; i < strays->count; i++) {
		const struct stray *stray = &strays->list[i];
		unsigned count;
		const enum difference difference = difference_of(stray, wait, need, &count);

		/* Any rank's message to any other is no sign of what a wildcard lacks. */
		if (difference < best && (need->actor || difference != DIFFERS_IN_RECEIVER)) {
			best = difference;
			nearest = stray;
		}
	}
	if (nearest)
		tell_stray(out, wait, need, nearest, best);
	return nearest != NULL;
}

static size_t tell_strays(struct buffer *out, const struct job *job, const struct strays *strays)
{
	size_t told = 0, tried = 0;

	for (size_t i = 0; i < job->process_count && tried < RECEIVES_TRIED; i++) {
		for (size_t j = 0; j < job->actors[i]->wait_count; j++) {
			struct wait *wait = job->actors[i]->waits[j];

			for (size_t k = 0; wait->is_stalled && k < wait->need_count; k++) {
				const struct need *need = &wait->needs[k];

				if (told == MISTAKES_SHOWN || !is_open(need, TARGET_RECV) ||
				    !is_unanswerable(need))
					continue;
				tried++;
				told += tell_nearest_stray(out, wait, need, strays);
			}
		}
	}
	return told;
}

/* What the calls of a deadlock wait for. */
struct tally {
	size_t by_kind[TARGET_KERNEL + 1];
	size_t total;
	const struct group *collective;
	bool has_several_comms;
};

static void add_to_tally(struct tally *tally, const struct wait *wait)
{
	for (size_t i = 0; wait->is_stalled && i < wait->need_count; i++) {
		const struct need *need = &wait->needs[i];
		const struct group *group = need->group;

		tally->total++;
		/* A rank that has ended, or is in the wrong collective, has a sentence already. */
		if (!need->target || (group && group->kind == GROUP_DISAGREE))
			continue;
		tally->by_kind[need->target->kind]++;
		if (need->target->kind != TARGET_COLLECTIVE || !group)
			continue;
		tally->collective = tally->collective ?: group;
		tally->has_several_comms |= group->comm != tally->collective->comm;
	}
}

static void tell_order(struct buffer *out, const struct job *job)
{
	struct tally tally = {0};

	for (size_t i = 0; i < job->process_count; i++)
		for (size_t j = 0;
		     job->actors[i]->role == ROLE_DEADLOCKED && j < job->actors[i]->wait_count; j++)
			add_to_tally(&tally, job->actors[i]->waits[j]);

	const size_t sends = tally.by_kind[TARGET_SEND], receives = tally.by_kind[TARGET_RECV],
		     collectives = tally.by_kind[TARGET_COLLECTIVE];

	if (!tally.total || sends + receives + collectives < tally.total)
		return;
	if (sends == tally.total)
		buffer_puts(out, "Likely a wrong order: each sends before it receives.\n");
	else if (receives == tally.total)
		buffer_puts(out, "Likely a wrong order: each receives before it sends.\n");
	else if (collectives == tally.total && tally.has_several_comms)
		buffer_puts(out, "Likely a wrong order: they enter the collectives of several "
				 "communicators in different orders.\n");
	else if (collectives && collectives < tally.total)
		buffer_puts(out,
			    "Likely a wrong order, tag or peer: one side of a message waits, and "
			    "the other has gone on into a collective.\n");
}

/* Says nothing unless the members of the collective name different roots. */
static void tell_roots(struct buffer *out, const struct job *job, const struct group *group)
{
	struct map by_root = {0};

	for (size_t i = 0; i < job->process_count; i++) {
		const int32_t root = root_named_by(job->actors[i], group);

		if (root >= 0)
			rank_list_add(
				map_get(&by_root, &root, sizeof(root), sizeof(struct rank_list)),
				job->actors[i]->rank);
	}
	for (size_t i = 0; i < by_root.count; i++) {
		struct rank_list *ranks = by_root.values[i];

		if (by_root.count > 1 && i < MISTAKES_SHOWN) {
			if (!i)
				put_named(out, "Likely a wrong root: in ", group->name->text);
			buffer_puts(out, i ? "; " : ", ");
			buffer_puts(out,
				    rank_list_phrase(out, ranks, false) == 1 ? " names" : " name");
			buffer_printf(out, " root %d", *(const int32_t *)map_key(ranks));
		}
		free(ranks->ranks);
	}
	buffer_puts(out, by_root.count > 1 ? ".\n" : "");
	map_free(&by_root);
}

static void add_rooted_groups(struct map *groups, const struct wait *wait)
{
	for (size_t i = 0; wait->is_stalled && i < wait->need_count; i++) {
		const struct group *group = wait->needs[i].group;

		if (group && group->seq && target_root(wait->needs[i].target) >= 0)
			*(const struct group **)map_get(groups, &group, sizeof(group),
							sizeof(group)) = group;
	}
}

void tell_likely_mistakes(struct buffer *out, struct job *job, const struct unreceived *unreceived)
{
	struct strays strays = find_strays(job, unreceived);
	struct map rooted = {0};

	if (!tell_strays(out, job, &strays))
		tell_order(out, job);
	for (size_t i = 0; i < job->process_count; i++)
		for (size_t j = 0; j < job->actors[i]->wait_count; j++)
			add_rooted_groups(&rooted, job->actors[i]->waits[j]);
	for (size_t i = 0; i < rooted.count && i < ROOTED_GROUPS_TRIED; i++)
		tell_roots(out, job, *(const struct group **)rooted.values[i]);
	map_free(&rooted);
	free(strays.list);
}
