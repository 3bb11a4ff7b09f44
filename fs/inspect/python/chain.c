#include "fs/inspect/python/chain.h"

#include <sys/param.h>

#include "lib/abi/hash.h"

/* greenlet and the like put a call of their own into the list. */
#define FOREIGN_CALLS_MAX 2

struct walk {
	const struct layout *layout;
	struct trail *trail;
	struct chain *chain;
	size_t first; /* of the frames that it adds */
};

static bool read_word(struct walk *walk, uint64_t address, uint64_t *word)
{
	return trail_read(walk->trail, address, word, sizeof(*word));
}

static bool find_offset(struct walk *walk, const uint8_t *bytes, struct chain_frame *frame)
{
	const struct layout *layout = walk->layout;
	const int32_t copy = layout->frame.copy ? int_at(bytes, layout->frame.copy) : 0;
	uint64_t start = frame->code + layout->code.instructions, copies;

	if (layout->minor <= 10) {
		frame->offset = layout_old_offset(layout, int_at(bytes, layout->frame.instruction));
		return true;
	}
	if (copy && !(read_word(walk, frame->code + layout->code.copies, &copies) &&
		      read_word(walk, layout_copy(copies, copy), &start)))
		return false;
	frame->offset = (int64_t)(word_at(bytes, layout->frame.instruction) - start);
	return true;
}

static bool add_frame(struct walk *walk, uint64_t address, const uint8_t *bytes)
{
	const struct layout *layout = walk->layout;
	struct chain *chain = walk->chain;

	if (layout->frame.owner && bytes[layout->frame.owner] >= FIRST_NATIVE_OWNER) {
		if (chain->depth > walk->first && !chain->frames[chain->depth - 1].is_entry) {
			chain->frames[chain->depth - 1].is_entry = true;
			chain->frames[chain->depth - 1].anchor = address;
		}
		return true;
	}
	/* Up to 3.10 a frame is an object, and one with no references has returned. */
	if (layout->minor <= 10 && !word_at(bytes, 0)) {
		chain->depth = walk->first;
		return true;
	}
	if (chain->depth == CHAIN_FRAMES_MAX) {
		chain->lacks_outer = true;
		return true;
	}

	struct chain_frame *frame = &chain->frames[chain->depth++];

	*frame = (struct chain_frame){
		.address = address,
		.code = word_at(bytes, layout->frame.code) & ~REFERENCE_FLAGS,
		.is_entry = layout->minor <= 10 ||
			    (layout->frame.is_entry && bytes[layout->frame.is_entry]),
	};
	return find_offset(walk, bytes, frame);
}

static bool add_frames(struct walk *walk, uint64_t address)
{
	const struct layout *layout = walk->layout;
	const size_t size = 8 + MAX(MAX(MAX(layout->frame.previous, layout->frame.code),
					MAX(layout->frame.instruction, layout->frame.is_entry)),
				    MAX(layout->frame.owner, layout->frame.copy));
	uint8_t bytes[OBJECT_BYTES_MAX];
	uint64_t landmark = 0; /* a circle comes back to it */

	for (size_t step = 1; address && !walk->chain->lacks_outer; step++) {
		if (address == landmark || step > 4 * CHAIN_FRAMES_MAX ||
		    !trail_read(walk->trail, address, bytes, size) ||
		    !add_frame(walk, address, bytes))
			return false;
		if (powerof2(step))
			landmark = address;
		address = word_at(bytes, layout->frame.previous);
	}
	return true;
}

/* Steps to the call that came before, and tells which frame this one runs. */
static bool leave_call(struct walk *walk, uint64_t *call, uint64_t *frame)
{
	uint8_t bytes[OBJECT_BYTES_MAX];

	if (!*call || !trail_read(walk->trail, *call, bytes, walk->layout->call.previous + 8))
		return false;
	*frame = word_at(bytes, walk->layout->call.frame);
	*call = word_at(bytes, walk->layout->call.previous);
	return true;
}

/* 3.10 has a call for each frame, and a last one in the state. Only their count can be checked. */
static void anchor_each_frame(struct walk *walk, uint64_t call, uint64_t state)
{
	struct chain *chain = walk->chain;
	bool fits = true;
	uint64_t unused;

	for (size_t i = walk->first; i < chain->depth && fits; i++) {
		chain->frames[i].anchor = call;
		fits = leave_call(walk, &call, &unused);
	}
	if (fits && (chain->lacks_outer || call - state < OBJECT_BYTES_MAX))
		return;
	for (size_t i = walk->first; i < chain->depth; i++)
		chain->frames[i].anchor = 0;
}

/* In 3.11 a call names the innermost of the frames that it runs. */
static void anchor_entries(struct walk *walk, uint64_t call)
{
	struct chain *chain = walk->chain;
	size_t innermost = walk->first;

	for (size_t i = walk->first; i < chain->depth; i++) {
		if (!chain->frames[i].is_entry)
			continue;
		for (int tries = 0; !chain->frames[i].anchor; tries++) {
			const uint64_t anchor = call;
			uint64_t frame;

			if (tries > FOREIGN_CALLS_MAX || !leave_call(walk, &call, &frame))
				return;
			if (frame == chain->frames[innermost].address)
				chain->frames[i].anchor = anchor;
		}
		innermost = i + 1;
	}
}

bool chain_walk(struct chain *chain, const struct interpreter *interpreter, struct trail *trail,
		uint64_t state)
{
	const struct layout *layout = &interpreter->layout;
	struct walk walk = {layout, trail, chain, chain->depth};
	uint64_t call = 0, frame;

	if (layout->thread.call && !read_word(&walk, state + layout->thread.call, &call))
		return false;
	if (!read_word(&walk,
		       layout->thread.frame ? state + layout->thread.frame
					    : call + layout->call.frame,
		       &frame) ||
	    !add_frames(&walk, frame))
		return false;
	/* Native code called the outermost frame. If not, this is a generator that has yielded. */
	if (chain->depth > walk.first && !chain->lacks_outer &&
	    !chain->frames[chain->depth - 1].is_entry)
		return false;
	if (layout->minor == 10)
		anchor_each_frame(&walk, call, state);
	else if (layout->minor == 11)
		anchor_entries(&walk, call);
	return true;
}

void chain_drop_inner(struct chain *chain, size_t count)
{
	chain->depth -= count;
	memmove(chain->frames, chain->frames + count, chain->depth * sizeof(*chain->frames));
}

/* How many frames reach as far out as `other` does: all, unless both were cut short. */
static size_t depth_within(const struct chain *chain, const struct chain *other)
{
	if (other->lacks_outer && other->depth)
		for (size_t depth = chain->depth; depth; depth--)
			if (chain->frames[depth - 1].address ==
			    other->frames[other->depth - 1].address)
				return depth;
	return chain->depth;
}

void chain_copy(struct chain *chain, const struct chain *from)
{
	memcpy(chain->frames, from->frames, from->depth * sizeof(*from->frames));
	chain->depth = from->depth;
	chain->lacks_outer = from->lacks_outer;
}

uint64_t chain_fingerprint(const struct chain *chain)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < chain->depth; i++) {
		const struct chain_frame *frame = &chain->frames[i];
		const uint64_t words[] = {frame->address, frame->code,
					  i ? (uint64_t)frame->offset : 0};

		sum = hash_quickly(words, sizeof(words), sum);
	}
	return sum | 1;
}

bool chain_shares_root(const struct chain *chain, const struct chain *other)
{
	if (!chain->depth || !other->depth)
		return chain->depth == other->depth;

	const struct chain_frame *mine = &chain->frames[depth_within(chain, other) - 1];
	const struct chain_frame *theirs = &other->frames[depth_within(other, chain) - 1];

	return mine->address == theirs->address && mine->code == theirs->code;
}

bool chain_keep_common(struct chain *chain, const struct chain *later)
{
	chain->depth = depth_within(chain, later);

	size_t mine = chain->depth, theirs = depth_within(later, chain);

	while (mine && theirs) {
		const struct chain_frame *a = &chain->frames[mine - 1];
		const struct chain_frame *b = &later->frames[theirs - 1];

		if (a->address != b->address || a->code != b->code)
			break;
		mine--, theirs--;
		/* It has moved on, so the frames inside it may belong to another of its lines. */
		if (a->offset != b->offset)
			break;
	}
	chain_drop_inner(chain, mine);
	return !mine && !theirs;
}
