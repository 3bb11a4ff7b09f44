/* Another node's calls in flight, as `waits` and `hang`. */
#include "lib/waits/live_codec.h"
#include "tests/fuzz/fuzz.h"

void fuzz_set_up(void)
{
	for (int i = 0; i < 16; i++) {
		struct buffer seed = {0};

		put_made_live_state(&seed);
		add_seed(&seed);
	}
}

void fuzz_one(struct reader in)
{
	struct live_state state = {0};

	live_merge(&state, in.at, reader_left(&in));
	check_live_views(&state);
	live_free(&state);
}
