/* What general code may ask of a runtime or of its calls, so that it need name none. */
#pragma once

#include <string.h>

#include "lib/abi/event.h"
#include "lib/base/varint.h"

/* The API with TRAIT_WORLD, its communicator 0, and how its calls' names begin. */
#define WORLD_API API_MPI
#define WORLD_NAME "MPI_COMM_WORLD"
#define WORLD_CALL_PREFIX "MPI_"

static inline bool api_has(enum api api, enum api_trait trait)
{
#define TRAITS_OF(id, name, traits, ...) (traits),
	static const uint8_t traits[API_COUNT] = {APIS(TRAITS_OF)};
#undef TRAITS_OF
	return traits[api] & trait;
}

/* Whether its messages and collectives are done by the time that their calls end. */
static inline bool api_communicates_on_host(enum api api)
{
	return api_has(api, TRAIT_COMMUNICATES) && !api_has(api, TRAIT_ON_DEVICE);
}

/* From a stored form. What a later release's API did still counts, under none. */
static inline enum api get_api(struct reader *in)
{
	const uint64_t api = get_number(in);

	return api < API_COUNT ? (enum api)api : API_NONE;
}

static inline bool comm_is_world(enum api api, uint64_t comm)
{
	return api_has(api, TRAIT_WORLD) && !comm;
}

/* Whether a kernel is a runtime's own, in which it communicates. */
static inline bool kernel_communicates(const struct name *kernel)
{
#define OR_BEGINS_WITH(id, name, traits, ...)                               \
	|| (TRAIT_ON_DEVICE & (traits) && kernel->length >= strlen(name) && \
	    !memcmp(kernel->text, name, strlen(name)))
	return false APIS(OR_BEGINS_WITH);
#undef OR_BEGINS_WITH
}

enum call_role {
	CALL_OPENS_WORLD,
	CALL_CLOSES_WORLD,
	CALL_EXCHANGES,	      /* it sends and receives, and does not show which part is done */
	CALL_IS_BARRIER,      /* no member leaves it before all have entered */
	CALL_SHARES_ALL_DATA, /* the same, if it moves any bytes */
	CALL_NEEDS_NO_PEER,   /* it may block, but not for another rank */
	CALL_ABORTS,	      /* it ends the whole job */
	CALL_ROLE_COUNT
};
bool call_has_role(const struct name *call, enum call_role role);

static inline bool call_opens_or_closes_world(const struct name *call)
{
	return call_has_role(call, CALL_OPENS_WORLD) || call_has_role(call, CALL_CLOSES_WORLD);
}

/* Whether two names are of one operation, such as MPI_Bcast and its large-count form. */
bool calls_are_alike(const struct name *a, const struct name *b);
