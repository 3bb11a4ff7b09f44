/* Who this process is: its rank, its job, its command, and what `status` says of it. */
#pragma once

#include "agent/core/base/state.h"
#include "lib/abi/wire.h"

/* Notes for `status` that the program uses this API. */
void agent_saw_api(enum api api);

/* What a runtime knows better than the launcher's variables. Both outlive a detach. */
void agent_set_rank(int32_t rank, int32_t world_size);
void agent_set_status(enum page_status_flag flag, bool value);
int32_t agent_rank(void);

/*
 * Where no launcher and no MPI gives the process a rank, the largest group that it joins does, and
 * makes one job of its members. A process that holds several of a group's ranks takes none.
 */
void agent_offer_rank(uint64_t group, int32_t offered, int32_t size);

void identity_describe(struct wire_hello *hello);
void identity_publish(struct page *page);
void identity_publish_exit(struct page *page, int status);
void identity_add_apis(uint32_t bits); /* to `apis_seen` */
void identity_forked(void);
