/* The buffers that are lent to CUPTI for its records. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* CUPTI's request callback. */
void cuda_buffer_lend(uint8_t **records, size_t *size, size_t *record_limit);

bool cuda_buffer_is_ours(const uint8_t *records);

/* Frees a buffer of ours, whose `count` records kept the device busy for `busy_ns`. */
void cuda_buffer_return(const uint8_t *records, uint32_t count, uint64_t busy_ns);

/* How many records the buffers that CUPTI holds have room for; 0 if it holds none. */
uint64_t cuda_buffers_room(void);

/* A copy of a buffer that CUPTI holds, counted from the oldest, or NULL. The caller frees it. */
uint8_t *cuda_buffer_copy(unsigned index, size_t *size);
