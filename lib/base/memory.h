/*
 * Allocation for the daemon and the command, never for the agent. Running out ends the program:
 * the stated limits bound what users can ask for, and a new daemon recovers from the store.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include "lib/abi/count_of.h"

/* Passes on the result of a library's allocation. */
void *must_have(void *memory) __attribute__((returns_nonnull));
void *must_calloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *must_realloc(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *must_strdup(const char *text) __attribute__((malloc, returns_nonnull));
char *must_format(const char *format, ...)
	__attribute__((format(printf, 1, 2), malloc, returns_nonnull));

static inline void free_variable(void *variable)
{
	free(*(void **)variable);
}

/* Before the declaration of a pointer: it is freed when its block is left, by whatever way. */
#define SCOPED __attribute__((cleanup(free_variable)))

/* Makes room for a zeroed item after `count` others. The capacity follows from the count. */
void *array_extend(void *items, size_t count, size_t size) __attribute__((returns_nonnull));

/* Adds a zeroed item to an array that only this macro has grown, and gives its address. */
#define ARRAY_PUSH(items, count) \
	((items) = array_extend((items), (count), sizeof(*(items))), &(items)[(count)++])

/* Drops every second item of the first half, so a history thins with age. Returns how many stay. */
size_t array_thin(void *items, size_t count, size_t size);

/* qsort, but an empty array may be NULL. */
#define ARRAY_SORT(items, count, compare) \
	((count) > 1 ? qsort((items), (count), sizeof(*(items)), (compare)) : (void)0)

/* -1, 0 or 1, for comparison functions. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
int compare_int32(const void *left, const void *right);

/* Sorts them and drops the repeats. Returns how many stay. */
size_t sort_unique(int32_t *numbers, size_t count);

static inline int64_t clamp(int64_t value, int64_t least, int64_t most)
{
	return value < least || most < least ? least : value > most ? most : value;
}
