#include "lib/text/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/abi/clock.h"
#include "lib/abi/limits.h"
#include "lib/base/memory.h"

#define QUANTITY_MAX (UINT64_C(1) << 60)

struct unit {
	const char *name;
	uint64_t scale;
};

/* Largest first; the spellings after the one of scale 1 are only read. */
static const struct unit duration_units[] = {
	{"h", 3600 * NS_PER_S}, {"m", 60 * NS_PER_S},
	{"s", NS_PER_S},	{"ms", NS_PER_MS},
	{"us", NS_PER_US},	{"ns", 1},
	{"min", 60 * NS_PER_S}, {"\xc2\xb5s", NS_PER_US},
	{"sec", NS_PER_S},	{NULL, 0},
};
static const struct unit size_units[] = {
	{"T", 1024 * GIB}, {"G", GIB},	 {"M", MIB},   {"K", KIB},	    {"", 1},
	{"B", 1},	   {"KB", KIB},	 {"MB", MIB},  {"GB", GIB},	    {"TB", 1024 * GIB},
	{"KiB", KIB},	   {"MiB", MIB}, {"GiB", GIB}, {"TiB", 1024 * GIB}, {NULL, 0},
};

int parse_integer(const char *word, const char *what, int64_t least, int64_t most, int64_t *value,
		  struct failure *why)
{
	char *end;

	errno = 0;
	*value = strtoll(word, &end, 10);
	if (errno || end == word || *end || isspace((unsigned char)*word) || *value < least ||
	    *value > most)
		return FAIL(why, EINVAL,
			    "%s must be a whole number from %" PRId64 " to %" PRId64
			    ", not '%.60s'",
			    what, least, most, word);
	return 0;
}

/* A decimal number and one of `units`. It never goes through a double, so 0.1s is exact. */
static int parse_quantity(const char *word, const struct unit *units, uint64_t *value)
{
	unsigned __int128 digits = 0, divisor = 1;
	bool fraction = false;
	unsigned count = 0;

	for (; isdigit((unsigned char)*word) || (*word == '.' && !fraction); word++) {
		if (*word == '.') {
			fraction = true;
			continue;
		}
		if (++count > 24)
			return -ERANGE;
		digits = digits * 10 + (unsigned)(*word - '0');
		divisor *= fraction ? 10 : 1;
	}
	for (; count && units->name; units++) {
		if (strcasecmp(word, units->name) != 0)
			continue;
		if (digits * units->scale / divisor > QUANTITY_MAX)
			return -ERANGE;
		*value = (uint64_t)(digits * units->scale / divisor);
		return 0;
	}
	return -EINVAL;
}

int parse_duration(const char *word, int64_t *ns, struct failure *why)
{
	uint64_t value = 0;
	const int error = strcmp(word, "0") ? parse_quantity(word, duration_units, &value) : 0;

	if (error == -ERANGE)
		return FAIL(why, EINVAL, "the duration '%.60s' is too long", word);
	if (error)
		return FAIL(
			why, EINVAL,
			"'%.60s' is not a duration: give a number and a unit (ns us ms s m h), as in 50ms",
			word);
	*ns = (int64_t)value;
	return 0;
}

int parse_size(const char *word, uint64_t *bytes, struct failure *why)
{
	const int error = parse_quantity(word, size_units, bytes);

	if (error == -ERANGE)
		return FAIL(why, EINVAL, "the size '%.60s' is too large", word);
	if (error)
		return FAIL(
			why, EINVAL,
			"'%.60s' is not a size: give bytes, or a number with K, M or G, as in 16M",
			word);
	return 0;
}

static bool take_rank(const char **at, int32_t *rank)
{
	char *end;

	if (!isdigit((unsigned char)**at))
		return false;
	const long long value = strtoll(*at, &end, 10);

	*at = end;
	*rank = (int32_t)value;
	return value < LIMIT_RANK;
}

int parse_ranks(const char *word, struct rank_set *ranks, struct failure *why)
{
	*ranks = (struct rank_set){0};
	if (!strcmp(word, "*"))
		return 0;
	for (const char *at = word;; at++) {
		int32_t first, last;

		if (!take_rank(&at, &first))
			break;
		last = first;
		if (*at == '-') {
			at++;
			if (!take_rank(&at, &last) || last < first)
				break;
		}
		if (ranks->count == RANK_SET_RANGES)
			return FAIL(why, EINVAL,
				    "a rank list takes at most %d items: use ranges, as in 0-99",
				    RANK_SET_RANGES);
		ranks->ranges[ranks->count].first = first;
		ranks->ranges[ranks->count++].last = last;
		if (!*at)
			return 0;
		if (*at != ',')
			break;
	}
	return FAIL(why, EINVAL, "'%.60s' is not a list of ranks, such as 0,2,8-15", word);
}

static struct quantity exact(uint64_t value, const struct unit *unit)
{
	struct quantity quantity;

	while (unit->scale > 1 && (!value || value % unit->scale))
		unit++;
	snprintf(quantity.text, sizeof(quantity.text), "%" PRIu64 "%s", value / unit->scale,
		 unit->name);
	return quantity;
}

struct quantity exact_duration(int64_t ns)
{
	return exact((uint64_t)ns, duration_units);
}

struct quantity exact_size(uint64_t bytes)
{
	return exact(bytes, size_units);
}

static struct quantity readable(double value, const struct unit *unit)
{
	struct quantity quantity;

	while (unit->scale > 1 && value < 0.9995 * (double)unit->scale)
		unit++;
	value /= (double)unit->scale;

	const int decimals = unit->scale == 1 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;

	snprintf(quantity.text, sizeof(quantity.text), "%.*f%s", decimals, value, unit->name);
	return quantity;
}

struct quantity readable_duration(double ns)
{
	static const struct unit units[] = {{" h", 3600 * NS_PER_S}, {" min", 60 * NS_PER_S},
					    {" s", NS_PER_S},	     {" ms", NS_PER_MS},
					    {" us", NS_PER_US},	     {" ns", 1}};

	return readable(ns, units);
}

struct quantity readable_size(double bytes)
{
	static const struct unit units[] = {
		{" TiB", 1024 * GIB}, {" GiB", GIB}, {" MiB", MIB}, {" KiB", KIB}, {" B", 1}};

	return readable(bytes, units);
}

struct quantity readable_count(double count)
{
	static const struct unit units[] = {
		{"G", 1000000000}, {"M", 1000000}, {"k", 1000}, {"", 1}};

	return readable(count, units);
}

static void format_range(struct buffer *out, bool is_first, int32_t first, int32_t last)
{
	buffer_printf(out, "%s%d", is_first ? "" : ",", first);
	if (last != first)
		buffer_printf(out, "-%d", last);
}

void format_ranks(struct buffer *out, const struct rank_set *ranks)
{
	if (!ranks->count)
		buffer_putc(out, '*');
	for (uint32_t i = 0; i < ranks->count; i++)
		format_range(out, i == 0, ranks->ranges[i].first, ranks->ranges[i].last);
}

void format_rank_list(struct buffer *out, const int32_t *ranks, size_t count, size_t most)
{
	for (size_t first = 0, last = 0; first < count; first = ++last) {
		if (!most--) {
			buffer_puts(out, ",...");
			return;
		}
		while (last + 1 < count && (int64_t)ranks[last + 1] - ranks[last] <= 1)
			last++;
		format_range(out, first == 0, ranks[first], ranks[last]);
	}
}
