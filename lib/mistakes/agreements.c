#include "lib/mistakes/agreements.h"

#include "lib/base/memory.h"
#include "lib/base/runtime.h"

/* Rings are drained one after another, so a member may seem a whole ring ahead of the next. */
#define COMM_TERMS_MAX (1U << 17)
#define JOB_TERMS_MAX (1U << 19)

struct seat *agreements_seat(struct agreements *agreements, enum api api, uint64_t comm,
			     int32_t size, int32_t rank)
{
	const uint64_t key[] = {api, comm, (uint64_t)rank};
	struct seat *seat = map_get(&agreements->seats, key, sizeof(key), sizeof(*seat));

	if (seat->agreement)
		return seat;

	struct agreement *agreement =
		map_get(&agreements->comms, key, 2 * sizeof(key[0]), sizeof(*agreement));

	if (!agreement->terms)
		*agreement = (struct agreement){.api = api,
						.comm = comm,
						.size = size,
						.terms = must_calloc(1, sizeof(struct terms))};
	*seat = (struct seat){.agreement = agreement, .next = agreement->seats, .rank = rank};
	agreement->seats = seat;
	agreement->seat_count++;
	return seat;
}

static bool grow(struct agreements *agreements, struct agreement *agreement)
{
	const size_t count = agreement->mask + 1;

	if (count >= COMM_TERMS_MAX || agreements->term_count + count > JOB_TERMS_MAX)
		return false;

	SCOPED struct terms *old = agreement->terms;

	agreement->terms = must_calloc(2 * count, sizeof(*old));
	agreement->mask = 2 * count - 1;
	agreements->term_count += count;
	for (size_t i = 0; i < count; i++)
		if (old[i].seq)
			agreement->terms[old[i].seq & agreement->mask] = old[i];
	return true;
}

static struct note note_of(const struct terms *terms, const struct note *like)
{
	return (struct note){.kind = NOTE_COLL,
			     .api = like->api,
			     .job = like->job,
			     .comm = like->comm,
			     .size = like->size,
			     .number = terms->seq,
			     .call = terms->call,
			     .site = terms->site,
			     .text = terms->text,
			     .bytes = terms->bytes,
			     .peer = terms->root,
			     .hints = terms->hints,
			     .op = (enum reduction)terms->op};
}

static bool is_new_dispute(struct agreement *agreement, const struct name *site)
{
	for (unsigned i = 0; i < agreement->dispute_count; i++)
		if (agreement->disputed_sites[i] == site)
			return false;
	if (agreement->dispute_count == DISPUTES_MAX)
		return false;
	agreement->disputed_sites[agreement->dispute_count++] = site;
	return true;
}

static void compare(struct agreement *agreement, struct terms *terms, const struct note *note,
		    struct buffer *out)
{
	struct note earlier = note_of(terms, note);

	if (!collectives_differ(&earlier, note)) {
		/* The terms stand for this member too, so they keep only what it shares. */
		if (note_datatype(&earlier) != note_datatype(note))
			terms->hints &= (uint8_t)~HINT_DATATYPE;
		if (earlier.op != note->op)
			terms->op = REDUCE_USER;
		return;
	}
	if (!is_new_dispute(agreement, note->site)) {
		terms->call = &name_overflow; /* it no longer stands for all that came */
		terms->hints = HINT_TWO_GROUPS;
		return;
	}
	terms->is_disputed = true;
	for (const struct seat *seat = agreement->seats; seat; seat = seat->next) {
		earlier.rank = seat->rank;
		if (seat->first <= terms->seq && terms->seq <= seat->last)
			note_put(out, &earlier);
	}
}

static void advance(struct seat *seat, const struct note *note)
{
	if (note->number <= seat->last)
		return; /* another thread's ring was drained first */
	if (!seat->last || note->number != seat->last + 1)
		seat->first = note->number;
	seat->last = note->number;
	seat->call = note->call;
	seat->site = note->site;
}

enum comparison agreements_compare(struct agreements *agreements, struct seat *seat,
				   const struct note *note, bool is_under_way, struct buffer *out)
{
	struct agreement *agreement = seat->agreement;
	const uint64_t seq = note->number;
	struct terms *terms = &agreement->terms[seq & agreement->mask];

	/* Such a runtime may use an id again, or have two of its members in one process. */
	if (seq <= seat->last && api_has(note->api, TRAIT_ON_DEVICE))
		agreement->is_void = true;
	if (agreement->is_void)
		return INCOMPARABLE;
	while (terms->seq < seq && terms->seq && terms->votes < agreement->seat_count &&
	       grow(agreements, agreement))
		terms = &agreement->terms[seq & agreement->mask];
	if (terms->seq < seq)
		*terms = (struct terms){.seq = seq,
					.call = note->call,
					.site = note->site,
					.text = note->text,
					.bytes = note->bytes,
					.root = note->peer,
					.hints = (uint8_t)note->hints,
					.op = (uint8_t)note->op};
	else if (terms->seq == seq && !terms->is_disputed)
		compare(agreement, terms, note, out);
	if (!is_under_way) {
		terms->votes += terms->seq == seq;
		advance(seat, note);
	}
	return terms->seq != seq ? TOO_LATE : terms->is_disputed ? DISPUTED : COMPARED;
}

static bool is_settled(const struct agreement *agreement)
{
	for (const struct seat *seat = agreement->seats; seat; seat = seat->next)
		if (seat->last != agreement->seats->last)
			return false;
	return agreement->seat_count == (uint32_t)agreement->size;
}

void agreements_tally(const struct agreements *agreements, uint64_t job, struct buffer *out)
{
	for (size_t i = 0; i < agreements->comms.count; i++) {
		const struct agreement *agreement = agreements->comms.values[i];

		if (!api_communicates_on_host(agreement->api) || is_settled(agreement))
			continue;
		for (const struct seat *seat = agreement->seats; seat; seat = seat->next)
			note_put(out, &(struct note){.kind = NOTE_PROGRESS,
						     .flags = NOTE_FINAL,
						     .api = agreement->api,
						     .job = job,
						     .rank = seat->rank,
						     .comm = agreement->comm,
						     .size = agreement->size,
						     .number = seat->last,
						     .call = seat->call,
						     .site = seat->site});
	}
}

void agreements_free(struct agreements *agreements)
{
	for (size_t i = 0; i < agreements->comms.count; i++)
		free(((struct agreement *)agreements->comms.values[i])->terms);
	map_free(&agreements->comms);
	map_free(&agreements->seats);
	*agreements = (struct agreements){0};
}
