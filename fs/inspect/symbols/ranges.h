/* What lies at an address. libdw's own look-ups are linear, or need a table that clang omits. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

struct range {
	uint64_t start, end;
	Dwarf_Die die;	    /* a unit or a function */
	const char *symbol; /* or else this */
	unsigned preference;
};

/* A zeroed one is empty. */
struct ranges {
	struct range *list;
	size_t count;
	bool is_sorted;
};

void ranges_add(struct ranges *ranges, struct range range);

/* Adds each range of the code of `holder`, as leading to `die`. */
void ranges_add_die(struct ranges *ranges, Dwarf_Die *holder, Dwarf_Die *die);

/* Of those that start nearest below the address, the preferred one if it reaches it; or NULL. */
struct range *ranges_find(struct ranges *ranges, uint64_t address);
