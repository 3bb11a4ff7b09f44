#pragma once

#include "lib/archive/archive.h"

/*
 * If an open archive's totals are lost or cannot be read, counts them again from its blocks, and
 * notes the damage. Returns 0, or -errno with the reason.
 */
int recount_archive(struct archive *archive, struct failure *why);
