/* What `gputrace top` shows. */
#pragma once

#include "fs/top/watch.h"

/* What the user has chosen with keys. */
struct choices {
	bool shows_totals;
	long first_rank_row; /* drawing brings it back within the list */
};

void screen_draw(const struct watch *watch, struct choices *choices);
