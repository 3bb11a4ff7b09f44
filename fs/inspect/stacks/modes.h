/* What gputrace-inspect does for `stacks` and for `sample`. Each returns its exit status. */
#pragma once

int serve_stacks(void);
int serve_sample(void);
