/* An export is made in a draft folder, and its results leave that only when all are whole. */
#pragma once

#include <stddef.h>

#include "lib/ctl/formats.h"

/* Unless they say otherwise, these return 0 or -errno. */

/* Whether `path`, where a format's result goes, is free or holds what may be an earlier one. */
bool results_may_replace(const char *path, unsigned row);

/* Moves the results into `folder`. Folders that they replace end up in the draft. */
int results_publish(const char *draft, const char *folder, uint32_t formats);

/* Sends the results as one stream: for each file a line `SIZE PATH`, and then its bytes. */
struct results_sink {
	int (*send)(const void *context, const void *bytes, size_t size);
	const void *context;
};
int results_send(const char *draft, uint32_t formats, struct results_sink sink);

/* Makes files of that stream. Zero all but `draft`. */
struct results_receiver {
	const char *draft;
	char line[128];
	size_t line_length;
	int fd;
	uint64_t left; /* of the open file */
	uint64_t received;
};
int results_receive(struct results_receiver *receiver, const void *bytes, size_t size);

/* -EPROTO if the stream broke off. */
int results_end(struct results_receiver *receiver);
