#include "lib/mistakes/judge/tallies.h"

#include <inttypes.h>
#include <stdio.h>

#include "lib/mistakes/balances.h"
#include "lib/mistakes/judge/collectives.h"

/* The tallies of a job's nodes wait this long for each other. */
#define PATIENCE_LOOKS 3

static bool is_count(const struct note *note)
{
	return note->kind == NOTE_SENT || note->kind == NOTE_RECEIVED;
}

static int32_t sender_of(const struct note *note)
{
	return note->kind == NOTE_RECEIVED ? note->peer : note->rank;
}

static int32_t receiver_of(const struct note *note)
{
	return note->kind == NOTE_RECEIVED ? note->rank : note->peer;
}

/* 0 for notes that are added up: the counts of an envelope, or the progress of a communicator. */
static int by_subject(const void *left, const void *right)
{
	const struct note *a = left, *b = right;

	if (!is_count(a) || !is_count(b))
		return ORDER(a->kind, b->kind) ?: ORDER(a->comm, b->comm);
	return ORDER(sender_of(a), sender_of(b)) ?: ORDER(receiver_of(a), receiver_of(b))
	       ?: ORDER(a->comm, b->comm)	 ?: ORDER(a->tag, b->tag);
}

/* The messages of an envelope whose two ranks are both counted. */
struct account {
	const struct note *sent, *received; /* the second may be NULL */
	uint64_t unreceived;
};

struct books {
	const struct notes *notes;
	struct map ranks; /* of the unsigned flags of each NOTE_RANK that has the `required` ones */
	size_t next;
};

static void books_open(struct books *books, struct notes *notes, unsigned required)
{
	*books = (struct books){.notes = notes};
	ARRAY_SORT(notes->items, notes->count, by_subject);
	for (size_t i = 0; i < notes->count; i++) {
		const struct note *note = &notes->items[i];

		if (note->kind == NOTE_RANK && (note->flags & required) == required)
			*(unsigned *)map_get(&books->ranks, &note->rank, sizeof(note->rank),
					     sizeof(unsigned)) = note->flags;
	}
}

static const unsigned *flags_of(const struct books *books, int32_t rank)
{
	return map_find(&books->ranks, &rank, sizeof(rank));
}

static bool next_account(struct books *books, struct account *account)
{
	const struct notes *notes = books->notes;

	while (books->next < notes->count && is_count(&notes->items[books->next])) {
		const struct note *first = &notes->items[books->next];
		const unsigned *receiver = flags_of(books, receiver_of(first));
		uint64_t sent = 0, received = 0;

		*account = (struct account){0};
		for (; books->next < notes->count && !by_subject(first, &notes->items[books->next]);
		     books->next++) {
			const struct note *note = &notes->items[books->next];

			*(note->kind == NOTE_SENT ? &sent : &received) += note->number;
			*(note->kind == NOTE_SENT ? &account->sent : &account->received) = note;
		}
		if (!account->sent || !receiver || !flags_of(books, sender_of(first)))
			continue;
		if (sent > received && !(*receiver & NOTE_RECEIVING))
			account->unreceived = sent - received;
		return true;
	}
	return false;
}

static struct balance *balance_of(struct balances *balances, const struct note *note)
{
	return balances_get(
		balances,
		(struct envelope_key){note->comm, {sender_of(note), receiver_of(note)}, note->tag});
}

/* Nearly all of a large job's counts cancel out, which is far quicker to find than to sort them. */
static struct notes drop_balanced(const struct note *const *notes, size_t count)
{
	struct balances balances = {0};
	struct notes left = {0};
	bool is_whole = true;

	for (size_t i = 0; is_whole && i < count; i++) {
		if (!is_count(notes[i]))
			continue;

		struct balance *balance = balance_of(&balances, notes[i]);

		is_whole = balance != NULL;
		if (balance)
			balance->counts[notes[i]->kind == NOTE_SENT ? SIDE_SENDER
								    : SIDE_RECEIVER] +=
				notes[i]->number;
	}
	/* Below this it always has room, so each envelope's notes stay or go together. */
	is_whole &= balances.used < BALANCES_LIMIT;
	for (size_t i = 0; i < count; i++) {
		if (!is_count(notes[i]))
			continue;

		const struct balance *balance = is_whole ? balance_of(&balances, notes[i]) : NULL;

		if (!balance || balance->counts[SIDE_SENDER] != balance->counts[SIDE_RECEIVER])
			notes_add(&left, notes[i]);
	}
	for (size_t i = 0; left.count && i < count; i++)
		if (notes[i]->kind == NOTE_RANK)
			notes_add(&left, notes[i]);
	balances_free(&balances);
	return left;
}

void tallies_unreceived(const struct note *const *notes, size_t count, struct unreceived *out)
{
	struct notes tallies = drop_balanced(notes, count);
	struct books books;
	struct account account;

	books_open(&books, &tallies, 0);
	while (next_account(&books, &account)) {
		if (!account.unreceived)
			continue;

		struct unreceived_send *send = ARRAY_PUSH(out->sends, out->count);

		*send = (struct unreceived_send){.job = account.sent->job,
						 .comm = account.sent->comm,
						 .sender = account.sent->rank,
						 .receiver = account.sent->peer,
						 .tag = account.sent->tag};
		snprintf(send->site, sizeof(send->site), "%s", account.sent->site->text);
	}
	map_free(&books.ranks);
	notes_free(&tallies);
}

/* The unreceived messages of one site. */
struct backlog {
	struct finding finding;
	const struct note *example;
	uint64_t count;
};

static void raise_backlog(const struct hearing *hearing, struct backlog *backlog)
{
	const struct note *example = backlog->example;
	struct buffer *out = &backlog->finding.text;

	if (backlog->count == 1)
		buffer_puts(out, "Nobody received the message");
	else
		buffer_printf(out, "Nobody received %" PRIu64 " messages, such as one",
			      backlog->count);
	buffer_printf(out, " that rank %d sent to rank %d with tag %d.", example->rank,
		      example->peer, example->tag);
	finding_raise(&backlog->finding, hearing, ALERT_UNRECEIVED, example->site, 0);
}

static void judge_messages(const struct hearing *hearing, struct books *books)
{
	struct map backlogs = {0};
	struct account account;

	while (next_account(books, &account)) {
		if (account.received && datatypes_differ(account.sent, account.received))
			raise_datatypes(hearing, account.sent, account.received);
		if (!account.unreceived)
			continue;

		struct backlog *backlog = map_get(&backlogs, &account.sent->site,
						  sizeof(const struct name *), sizeof(*backlog));

		backlog->example = backlog->example ? backlog->example : account.sent;
		backlog->count += account.unreceived;
		finding_add_rank(&backlog->finding, account.sent->rank);
	}
	for (size_t i = 0; i < backlogs.count; i++)
		raise_backlog(hearing, backlogs.values[i]);
	map_free(&backlogs);
}

static void judge_communicators(const struct hearing *hearing, struct books *books)
{
	const struct notes *notes = books->notes;

	while (books->next < notes->count && notes->items[books->next].kind == NOTE_PROGRESS) {
		const struct note *first = &notes->items[books->next];
		struct notes members = {0};

		for (; books->next < notes->count && !by_subject(first, &notes->items[books->next]);
		     books->next++)
			if (flags_of(books, notes->items[books->next].rank))
				notes_add(&members, &notes->items[books->next]);
		if (members.count)
			judge_progress(hearing, members.items, members.count);
		notes_free(&members);
	}
}

void judge_tallies(const struct hearing *hearing)
{
	struct trial *trial = hearing->trial;
	struct books books;

	if (!trial->tallied_look ||
	    (!hearing->is_final && trial->finished_count < (size_t)trial->world_size &&
	     hearing->look - trial->tallied_look < PATIENCE_LOOKS))
		return;
	trial->tallied_look = 0;
	books_open(&books, &trial->tallies, NOTE_FINISHED);
	judge_messages(hearing, &books);
	judge_communicators(hearing, &books);
	map_free(&books.ranks);
}
