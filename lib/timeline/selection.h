/* Choosing an export's events from the store, by window and by rank. */
#pragma once

#include "lib/store/store.h"
#include "lib/timeline/timeline.h"

/* Fills an open timeline with what its task asks for. Returns 0 or -errno. */
int select_events(struct timeline *timeline, const struct store_snapshot *snapshot,
		  bool wants_history);
