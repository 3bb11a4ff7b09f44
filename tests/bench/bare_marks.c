/* bare_marks [EVENTS A TURN]: the least that any mark can cost, a counter read and a ring store. */
#include <stdatomic.h>

#include "lib/abi/limits.h"
#include "tests/bench/paced.h"

#define WORDS (RING_BYTES_DEFAULT / sizeof(uint64_t))

static volatile uint64_t ring[WORDS];
static _Atomic uint64_t head;

static void burst(void)
{
	for (int i = 0; i < BURST_EVENTS; i++) {
		const uint64_t at = atomic_load_explicit(&head, memory_order_relaxed);

		ring[at % WORDS] = 1;
		ring[at % WORDS + 1] = cycle_counter();
		atomic_store_explicit(&head, at + 2, memory_order_release);
	}
}

int main(int argc, char **argv)
{
	return run_paced(burst, argc, argv);
}
