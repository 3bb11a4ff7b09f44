/*
 * A function whose last act is a call may jump instead, and so leave no frame. The debug
 * information tells which function a frame really called, and where that one jumps.
 */
#pragma once

#include "fs/inspect/symbols/binary.h"

/* Appends a callee, a site and a function, as in lib/client/sites.h. */
void site_append(struct buffer *out, const char *callee, const struct frame *frame);

/* Does so for each jump out of the program's own function that the call before there went to. */
void tail_calls_append(struct binary *binary, uint64_t return_address, struct buffer *out);
