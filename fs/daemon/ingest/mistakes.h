/* A session's search for mistakes: it takes each node's notes from its audit to the judge. */
#pragma once

#include "fs/daemon/session/session.h"
#include "lib/base/buffer.h"
#include "lib/mistakes/judge/judge.h"

struct mistakes *mistakes_new(struct session *session);
void mistakes_free(struct mistakes *mistakes);

/* The rest are called without the session's lock. */

/* Drains, and hands over this node's notes: `with_tally`, also what `hang` needs. */
void mistakes_give_notes(struct mistakes *mistakes, bool with_tally, struct buffer *out);

/* Takes those of any node. It may be called with the nodes' lock. */
void mistakes_take_notes(struct mistakes *mistakes, struct note_source source, const void *notes,
			 size_t size);

/* Judges this node's notes, and those taken so far, and raises what they show. */
void mistakes_look(struct mistakes *mistakes, bool is_final);

/*
 * For `hang`: mistakes_tally takes this node's tally and gives a mark. Once the other nodes' have
 * been taken too, mistakes_unreceived appends what they show.
 */
uint64_t mistakes_tally(struct mistakes *mistakes);
void mistakes_unreceived(struct mistakes *mistakes, uint64_t mark, struct unreceived *out);
