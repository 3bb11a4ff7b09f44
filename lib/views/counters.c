/* `counters` and `devices`. */
#include "lib/views/counters.h"

#include <math.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/readings.h"
#include "lib/text/table.h"

#define DIGITS 9
#define TOO_SHORT " (the kernel is too short for a sample)"

static int compare_series(const struct counter_key *a, const struct counter_key *b)
{
	return strcmp(a->kernel->text, b->kernel->text)
		       ?: ORDER(a->device, b->device) ?: strcmp(a->name->text, b->name->text);
}

static int compare_counters(const void *left, const void *right)
{
	const struct counter_row *a = *(const struct counter_row *const *)left;
	const struct counter_row *b = *(const struct counter_row *const *)right;

	return compare_series(&a->key, &b->key) ?: ORDER(a->key.rank, b->key.rank);
}

const struct counter_row **sorted_counters(const struct view *view, size_t *count)
{
	const struct map *all = &view->summary->counters.rows;
	const struct counter_row **rows = must_calloc(all->count + 1, sizeof(*rows));

	*count = 0;
	for (size_t i = 0; i < all->count; i++) {
		const struct counter_row *row = all->values[i];

		if (view->rank == ALL_RANKS || view->rank == row->key.rank)
			rows[(*count)++] = row;
	}
	ARRAY_SORT(rows, *count, compare_counters);
	return rows;
}

char *scope_of(const struct counter_key *key)
{
	return key->kernel->length	  ? must_format("kernel:%s", key->kernel->text)
	       : key->device != NO_DEVICE ? must_format("device:%d", key->device)
					  : must_strdup("process");
}

/* A plain decimal, with no exponent and no zeros at its end. */
static void table_real(struct table *table, double value)
{
	if (!isfinite(value)) {
		table_figure(table, "-");
		return;
	}

	const int places = value == 0 ? 0 : DIGITS - 1 - (int)floor(log10(fabs(value)));
	SCOPED char *text = must_format("%.*f", places > 0 ? places : 0, value == 0 ? 0 : value);
	size_t length = strlen(text);

	while (places > 0 && text[length - 1] == '0')
		length--;
	table_figure(table, "%.*s", (int)(length - (text[length - 1] == '.')), text);
}

static void add_counter(struct table *table, const struct counter_row *sum, size_t rank_count)
{
	const double figures[] = {sum->total / (double)(sum->samples ?: 1), sum->min, sum->max,
				  sum->total};
	SCOPED char *scope = scope_of(&sum->key);
	SCOPED char *name = must_format("%s%s", sum->key.name->text,
					sum->key.kernel->length && !sum->samples ? TOO_SHORT : "");

	table_count(table, sum->samples);
	for (size_t i = 0; i < COUNT_OF(figures); i++)
		table_real(table, sum->samples ? figures[i] : NAN);
	table_count(table, rank_count);
	table_text(table, scope);
	table_text(table, name);
}

void render_counters(const struct view *view, struct buffer *out)
{
	size_t count;
	SCOPED const struct counter_row **rows = sorted_counters(view, &count);
	struct table table;

	table_begin(&table, "SAMPLES MEAN MIN MAX TOTAL RANKS SCOPE NAME");
	for (size_t first = 0, end = 0; first < count; first = end) {
		struct counter_row sum = {.key = rows[first]->key};

		for (; end < count && !compare_series(&sum.key, &rows[end]->key); end++)
			counter_row_merge(&sum, rows[end]);
		add_counter(&table, &sum, end - first);
	}
	table_finish(&table, out);
}

static int compare_devices(const void *left, const void *right)
{
	const union field *a = (*(const struct device_row *const *)left)->field;
	const union field *b = (*(const struct device_row *const *)right)->field;

	return strverscmp(a[DEVICE_HOST].text->text, b[DEVICE_HOST].text->text)
		       ?: ORDER(a[DEVICE_NUMBER].integer, b[DEVICE_NUMBER].integer);
}

const struct device_row **sorted_devices(const struct view *view, size_t *count)
{
	const struct map *all = &view->summary->counters.devices;
	const struct device_row **rows = must_calloc(all->count + 1, sizeof(*rows));

	for (*count = 0; *count < all->count; ++*count)
		rows[*count] = all->values[*count];
	ARRAY_SORT(rows, *count, compare_devices);
	return rows;
}

/* As in a `device` event: 1 more than it shows. */
static void table_ordinal(struct table *table, int64_t ordinal, double divisor)
{
	table_real(table, ordinal > 0 ? (double)(ordinal - 1) / divisor : NAN);
}

void render_devices(const struct view *view, struct buffer *out)
{
	size_t count;
	SCOPED const struct device_row **rows = sorted_devices(view, &count);
	struct table table;

	table_begin(&table, "HOST DEVICE RANKS BUSY_PCT MEMORY_BYTES CLOCK_MHZ POWER_W TEMP_C "
			    "THROTTLE ERRORS NAME");
	for (size_t i = 0; i < count; i++) {
		const union field *field = rows[i]->field;
		const int64_t number = field[DEVICE_NUMBER].integer;

		table_text(&table, field[DEVICE_HOST].text->text);
		table_real(&table, number >= 0 ? (double)number : NAN);
		table_text(&table, field[DEVICE_RANKS].text->text);
		table_ordinal(&table, field[DEVICE_BUSY_PCT].integer, 1);
		table_ordinal(&table, field[DEVICE_MEMORY_BYTES].integer, 1);
		table_ordinal(&table, field[DEVICE_CLOCK_MHZ].integer, 1);
		table_ordinal(&table, field[DEVICE_POWER_MW].integer, 1000);
		table_ordinal(&table, field[DEVICE_TEMP_C].integer, 1);
		table_text(&table, field[DEVICE_THROTTLE].text->text);
		table_ordinal(&table, field[DEVICE_ERRORS].integer, 1);
		table_text(&table, rows[i]->name->text);
	}
	table_finish(&table, out);
}
