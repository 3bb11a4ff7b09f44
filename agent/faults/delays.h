/* `delay` and `delay kernel`. */
#pragma once

#include <stdint.h>

/* One firing of a `delay` rule. A zeroed one is no delay. */
struct delay {
	int64_t due;		/* monotonic_ns() */
	uint32_t place, number; /* of the rule */
};

/* Fires the first unspent rule for a message sent at `now` to the world rank `peer`, if any. */
struct delay faults_delay_message(int32_t peer, int64_t now);

/* The ns that are left of it: 0 once it is due, or its rule is gone. */
int64_t faults_delay_left(struct delay delay);

/* On the launching thread, while the session has rules: carries out `fail` and `delay kernel`. */
void faults_before_launch(const char *kernel);
