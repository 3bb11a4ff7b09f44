/*
 * Puts a counter's samples down to the kernels that filled them. The two come by different ways
 * and in either order, so the latest of each are kept, and whichever comes second makes the pair.
 */
#pragma once

#include "lib/totals/counters.h"

/* Zeroed, it is empty. It is not stored: a restart forgets what was still to be paired. */
struct attribution {
	struct pairing *pairings; /* one for each process and device */
	size_t count, last;
	int64_t until_ns; /* a kernel that begins later is not kept */
};

/* Where kernels run. */
struct engine {
	uint64_t process_key;
	int64_t api, device;
};

struct named_span {
	int64_t start, end;
	const struct name *name;
};

/* Where the pairs are added up. */
struct kernel_rows {
	struct counters *counters;
	size_t limit;
	int32_t rank;
};

void attribution_free(struct attribution *attribution);

/* At a `count` command. */
void attribution_switch(struct attribution *attribution, bool is_on, int64_t ts);

void attribution_add_kernel(struct attribution *attribution, struct engine engine,
			    struct named_span kernel, struct kernel_rows rows);
void attribution_add_sample(struct attribution *attribution, struct engine engine,
			    struct named_span sample, double value, struct kernel_rows rows);

/* At a `process` event. A device's last samples come after the end, so it forgets a little later.
 */
void attribution_note_process(struct attribution *attribution, uint64_t key, bool has_ended,
			      int64_t ts);
