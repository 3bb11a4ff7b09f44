#include "fs/inspect/symbols/ranges.h"

#include <string.h>

#include "lib/base/memory.h"

void ranges_add(struct ranges *ranges, struct range range)
{
	/* The linker puts at 0 what it has discarded. */
	if (range.start && range.start < range.end)
		*ARRAY_PUSH(ranges->list, ranges->count) = range;
}

void ranges_add_die(struct ranges *ranges, Dwarf_Die *holder, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;

	/* Each unit that uses an inline function claims the one copy, which came from the first. */
	for (ptrdiff_t at = 0; (at = dwarf_ranges(holder, at, &base, &start, &end)) > 0;)
		ranges_add(ranges,
			   (struct range){start, end, *die, NULL, ~(unsigned)ranges->count});
}

/* Of several names for one function, the public one has the fewest underscores before it. */
static int compare_names(const char *a, const char *b)
{
	return ORDER(strspn(b, "_"), strspn(a, "_")) ?: ORDER(strlen(b), strlen(a));
}

static int compare_ranges(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	if (a->start != b->start)
		return ORDER(a->start, b->start);
	return a->symbol ? compare_names(a->symbol, b->symbol)
			 : ORDER(a->preference, b->preference);
}

struct range *ranges_find(struct ranges *ranges, uint64_t address)
{
	size_t low = 0, high = ranges->count;

	if (!ranges->is_sorted)
		ARRAY_SORT(ranges->list, ranges->count, compare_ranges);
	ranges->is_sorted = true;
	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (ranges->list[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && address < ranges->list[low - 1].end ? &ranges->list[low - 1] : NULL;
}
