/* Who reaches collectives last, kept as a running total in bounded memory. */
#pragma once

#include "lib/base/varint.h"
#include "lib/store/name_pool.h"

struct stragglers;

/* The pool outlives the result, and holds the names of the events that are added. */
struct stragglers *stragglers_new(struct name_pool *names);
void stragglers_free(struct stragglers *stragglers);

/*
 * Takes each `kernel` and `coll` event as it is drained, so it must be cheap. Threads are drained
 * in turn, up to some 100,000 events at a time: one rank's may come well before another's, and a
 * kernel after the collective that followed it. The fields are not to be trusted.
 */
void stragglers_add(struct stragglers *stragglers, const struct event *event);

/*
 * The stored form, for checkpoints, snapshots and other nodes. Merging into an empty one gives
 * the same again; merging several nodes' gives the whole job's, with `shift_ns` added to each
 * time. The bytes are not to be trusted: bad ones set in->failed.
 */
void stragglers_encode(const struct stragglers *stragglers, struct buffer *out);
void stragglers_merge(struct stragglers *stragglers, struct reader *in, int64_t shift_ns);

/* It is given a private copy, which it may use up. */
void render_stragglers(struct stragglers *stragglers, struct buffer *out);
