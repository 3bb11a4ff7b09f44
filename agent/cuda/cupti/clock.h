/*
 * CUPTI's records are timed by the wall clock, or by one that a guest has chosen. A clock cannot
 * be withdrawn, and a guest counts on its own, so the agent never sets one and converts instead.
 * The caller serialises these.
 */
#pragma once

#include <stdint.h>

/* Compares CUPTI's clock with the monotonic one. Call it before converting a batch. */
void cuda_clock_compare(void);

uint64_t cuda_clock_to_monotonic(uint64_t timestamp);
