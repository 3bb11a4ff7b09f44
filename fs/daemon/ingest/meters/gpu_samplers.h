/* A gputrace-devices for each GPU that the session's ranks use, while `count` asks for that. */
#pragma once

#include "fs/daemon/ingest/meters/monitor.h"
#include "fs/daemon/session/caller.h"
#include "fs/daemon/session/session.h"

/* Zeroed, there are none. */
struct gpu_samplers {
	struct gpu_sampler *items;
	size_t count;
};

/* Whether this node's GPU can sample these for the caller. It may take seconds, without a lock. */
int gpu_samplers_check(const struct count_request *request, const struct caller *caller,
		       struct failure *why);

/* The rest are called with the session's lock. */

/*
 * Starts and ends samplers, and records what they have sent; it never waits for one. A new
 * `edition` of the request replaces them all, and an empty request ends them.
 */
void gpu_samplers_tend(struct gpu_samplers *samplers, struct session *session,
		       const struct count_request *request, uint32_t edition,
		       const struct sighting *sightings, size_t sighting_count);

/* Whether one has yet to begin or to end. */
bool gpu_samplers_are_changing(const struct gpu_samplers *samplers);

void gpu_samplers_free(struct gpu_samplers *samplers);
