#pragma once

#include "lib/analysis/model/draft.h"

/*
 * Adds the edges within the process whose lanes are the model's last, from `first_lane`, and links
 * the messages and collectives in `on_device`, which may be NULL, to their kernels.
 */
void devices_link(struct draft *draft, uint32_t first_lane, const struct track *on_device);
