/* The buffers that are lent to CUPTI for its records. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* CUPTI's request callback. */
void cuda_buffer_lend(uint8_t **records, size_t *size, size_t *record_limit);

/* Frees a buffer whose `count` records covered `span_ns`, unless it is another client's. */
void cuda_buffer_return(const uint8_t *records, uint32_t count, uint64_t span_ns);

/* How many records the buffers that CUPTI holds have room for; 0 if it holds none. */
uint64_t cuda_buffers_room(void);
