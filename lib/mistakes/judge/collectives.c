#include "lib/mistakes/judge/collectives.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/runtime.h"
#include "lib/waits/render/phrases.h"
#include "lib/waits/render/rank_list.h"

/* A disagreement waits this many looks for the members that have yet to come. */
#define PATIENCE_LOOKS 2
/* Older votes are kept for a late member while there are no more than this many. */
#define VOTES_KEPT 8192
#define CAMPS_MAX 16
#define CAMPS_NAMED 3

static int by_collective(const void *left, const void *right)
{
	const struct note *a = left, *b = right;

	/* A member's own note, which has a time, comes before one that was written for it. */
	return ORDER(a->api, b->api)	   ?: ORDER(a->comm, b->comm)
	       ?: ORDER(a->number, b->number) ?: ORDER(a->rank, b->rank)
					      ?: ORDER(!a->ns, !b->ns);
}

static bool are_of_one(const struct note *a, const struct note *b)
{
	return a->api == b->api && a->comm == b->comm && a->number == b->number;
}

static bool are_the_same(const struct note *a, const struct note *b)
{
	return a->call == b->call && a->peer == b->peer && a->op == b->op && a->hints == b->hints &&
	       (a->bytes == b->bytes || !(a->hints & HINT_EQUAL_SIZE));
}

/* The members' calls of one collective, by rank. */
struct ballot {
	const struct note *votes;
	size_t count;
	const struct note *camps[CAMPS_MAX]; /* one of each distinct call */
	size_t camp_count;
	enum difference difference;
};

static void count_votes(struct ballot *ballot)
{
	for (const struct note *vote = ballot->votes; vote < ballot->votes + ballot->count;
	     vote++) {
		size_t camp = 0;

		while (camp < ballot->camp_count && !are_the_same(ballot->camps[camp], vote))
			camp++;
		if (camp < ballot->camp_count || camp == CAMPS_MAX)
			continue;
		for (size_t i = 0; i < camp; i++) {
			const enum difference difference =
				collectives_differ(ballot->camps[i], vote);

			if (difference && (!ballot->difference || difference < ballot->difference))
				ballot->difference = difference;
		}
		ballot->camps[ballot->camp_count++] = vote;
	}
}

static bool opposes(const struct ballot *ballot, const struct note *a, const struct note *b)
{
	return collectives_differ(a, b) == ballot->difference;
}

/* Whether a call says anything on the point in dispute. */
static bool takes_a_side(const struct ballot *ballot, const struct note *vote)
{
	for (size_t i = 0; i < ballot->camp_count; i++)
		if (opposes(ballot, ballot->camps[i], vote))
			return true;
	return false;
}

/* A call that more than half of the communicator's members agree with, or NULL. */
static const struct note *find_majority(const struct ballot *ballot)
{
	for (size_t camp = 0; camp < ballot->camp_count; camp++) {
		const struct note *call = ballot->camps[camp];
		size_t agreeing = 0;

		for (size_t i = 0; i < ballot->count; i++)
			agreeing += takes_a_side(ballot, &ballot->votes[i]) &&
				    !opposes(ballot, call, &ballot->votes[i]);
		if (takes_a_side(ballot, call) && 2 * agreeing > (size_t)call->size)
			return call;
	}
	return NULL;
}

static void put_argument(struct buffer *out, enum difference difference, const struct note *call)
{
	if (difference == DIFFER_IN_ROOT && api_has(call->api, TRAIT_ON_DEVICE))
		buffer_printf(out, " with the communicator's rank %d as root", call->peer);
	else if (difference == DIFFER_IN_ROOT)
		buffer_printf(out, " with root %d", call->peer);
	else if (difference == DIFFER_IN_OPERATION)
		buffer_printf(out, " with operation %s", reduction_names[call->op]);
	else if (difference == DIFFER_IN_DATATYPE)
		buffer_printf(out, " on %s", datatype_words(note_datatype(call)));
	else if (difference == DIFFER_IN_SIZE)
		buffer_printf(out, " with %" PRId64 " bytes", call->bytes);
}

static void put_camp(struct buffer *out, const struct ballot *ballot, const struct note *call)
{
	struct rank_list list = {0};

	for (const struct note *vote = ballot->votes; vote < ballot->votes + ballot->count; vote++)
		if (takes_a_side(ballot, vote) && !opposes(ballot, call, vote))
			rank_list_add(&list, vote->rank);
	rank_list_phrase(out, &list, false);
	buffer_printf(out, " called %s", call->call->text);
	put_argument(out, ballot->difference, call);
	put_site(out, call->site->text);
	put_named(out, " from ", call->text->text);
}

/* Names the camps that oppose each other, from `first` on. */
static void put_camps(struct buffer *out, const struct ballot *ballot, const struct note *first,
		      const struct note *majority)
{
	const struct note *named[CAMPS_NAMED] = {first, majority};
	size_t count = majority ? 2 : 1;

	for (size_t camp = 0; camp < ballot->camp_count && count < CAMPS_NAMED; camp++) {
		bool is_new = true;

		for (size_t i = 0; i < count; i++)
			is_new &= opposes(ballot, named[i], ballot->camps[camp]);
		if (is_new)
			named[count++] = ballot->camps[camp];
	}
	for (size_t i = 0; i < count; i++) {
		buffer_puts(out, i == 0 ? "" : i == 1 ? ", but " : ", and ");
		put_camp(out, ballot, named[i]);
	}
}

static bool *out_of_step(struct trial *trial, const struct note *note, bool adds)
{
	const uint64_t key[] = {note->api, note->comm};

	return adds ? map_get(&trial->out_of_step, key, sizeof(key), sizeof(bool))
		    : map_find(&trial->out_of_step, key, sizeof(key));
}

static void raise_mismatch(const struct hearing *hearing, const struct ballot *ballot)
{
	static const char *const points[] = {
		[DIFFER_IN_KIND] = "kind",	     [DIFFER_IN_ROOT] = "root",
		[DIFFER_IN_OPERATION] = "operation", [DIFFER_IN_DATATYPE] = "datatype",
		[DIFFER_IN_SIZE] = "size",
	};
	const struct note *majority = find_majority(ballot), *first = NULL;
	struct finding finding = {0};
	bool has_one_site = true;

	for (const struct note *vote = ballot->votes; vote < ballot->votes + ballot->count;
	     vote++) {
		has_one_site &= vote->site == ballot->votes->site;
		if (majority ? opposes(ballot, majority, vote) : takes_a_side(ballot, vote)) {
			finding_add_rank(&finding, vote->rank);
			first = first ? first : vote;
		}
	}
	if (!first)
		return;
	buffer_printf(&finding.text, "The members disagree on the %s of collective %" PRIu64 " of ",
		      points[ballot->difference], first->number);
	put_comm_of(&finding.text, first);
	buffer_puts(&finding.text, ": ");
	put_camps(&finding.text, ballot, first, majority);
	buffer_puts(&finding.text, majority ? "." : ". No majority tells which is right.");
	finding_raise(&finding, hearing, ALERT_MISMATCH, first->site,
		      alert_key("%d %s", ballot->difference, first->call->text));
	/* A member may have skipped one, and then nothing after it is in step. */
	if (ballot->difference == DIFFER_IN_KIND || !has_one_site)
		out_of_step(hearing->trial, first, true);
}

static void keep_one_for_each_rank(struct notes *votes)
{
	size_t kept = 0;

	ARRAY_SORT(votes->items, votes->count, by_collective);
	for (size_t i = 0; i < votes->count; i++)
		if (!kept || !are_of_one(&votes->items[kept - 1], &votes->items[i]) ||
		    votes->items[kept - 1].rank != votes->items[i].rank)
			votes->items[kept++] = votes->items[i];
	votes->count = kept;
}

void judge_collectives(const struct hearing *hearing)
{
	struct notes *votes = &hearing->trial->votes, kept = {0};
	const struct note *undecided = NULL; /* later ones of its communicator wait behind it */

	keep_one_for_each_rank(votes);
	for (size_t start = 0, end; start < votes->count; start = end) {
		const struct note *first = &votes->items[start];
		bool is_old = false;

		for (end = start; end < votes->count && are_of_one(first, &votes->items[end]);
		     end++)
			is_old |= has_waited(hearing, &votes->items[end], PATIENCE_LOOKS);
		if (out_of_step(hearing->trial, first, false))
			continue;

		struct ballot ballot = {.votes = first, .count = end - start};
		const bool is_complete = ballot.count >= (size_t)first->size;
		const bool is_behind =
			undecided && undecided->api == first->api && undecided->comm == first->comm;

		count_votes(&ballot);
		if (ballot.difference && (is_complete || is_old) && !is_behind) {
			raise_mismatch(hearing, &ballot);
			continue;
		}
		if (ballot.difference)
			undecided = first;
		else if (is_complete || (is_old && votes->count > VOTES_KEPT))
			continue;
		for (size_t i = start; i < end; i++)
			notes_add(&kept, &votes->items[i]);
	}
	notes_free(votes);
	*votes = kept;
}

void judge_progress(const struct hearing *hearing, const struct note *members, size_t count)
{
	const struct note *furthest = members;
	struct rank_list ahead = {0}, behind = {0};
	struct finding finding = {0};
	size_t ahead_count = 0;

	for (size_t i = 0; i < count; i++)
		furthest = members[i].number > furthest->number ? &members[i] : furthest;
	for (size_t i = 0; i < count; i++)
		ahead_count += members[i].number == furthest->number;
	if (ahead_count == count || out_of_step(hearing->trial, furthest, false))
		return;

	const size_t size = (size_t)furthest->size;

	for (size_t i = 0; i < count; i++) {
		const bool is_ahead = members[i].number == furthest->number;

		rank_list_add(is_ahead ? &ahead : &behind, members[i].rank);
		if (2 * (is_ahead ? ahead_count : count - ahead_count) <= size)
			finding_add_rank(&finding, members[i].rank);
	}
	rank_list_phrase(&finding.text, &ahead, true);
	buffer_printf(&finding.text, " called %s as collective %" PRIu64 " of ",
		      furthest->call->text, furthest->number);
	put_comm_of(&finding.text, furthest);
	buffer_puts(&finding.text, ", but ");
	rank_list_phrase(&finding.text, &behind, false);
	buffer_puts(&finding.text, " ended without it.");
	finding_raise(&finding, hearing, ALERT_MISMATCH, furthest->site,
		      alert_key("skipped %s", furthest->call->text));
	out_of_step(hearing->trial, furthest, true);
}
