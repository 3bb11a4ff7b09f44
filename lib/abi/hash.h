/* xxHash, inlined so that nothing links to it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __clang_analyzer__
#include <xxhash.h> /* declarations only: the library's insides are not ours to lint */
#else
#define XXH_INLINE_ALL
#include <xxhash.h>
#endif

/* XXH64. The store's checksums depend on it. */
static inline uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
	return XXH64(bytes, size, seed);
}

/* XXH3, which is faster on short keys. Nothing stored depends on it. */
static inline __attribute__((always_inline)) uint64_t hash_quickly(const void *bytes, size_t size,
								   uint64_t seed)
{
	return XXH3_64bits_withSeed(bytes, size, seed);
}
