#include "lib/totals/counters.h"

#include <math.h>
#include <string.h>

#include "lib/base/readings.h"
#include "lib/store/name_codec.h"

void counters_free(struct counters *counters)
{
	map_free(&counters->rows);
	map_free(&counters->devices);
}

struct counter_row *counters_row(struct counters *counters, struct counter_key key, size_t limit)
{
	struct counter_row *row = counters->last_row;

	if (row && row->key.name == key.name && row->key.kernel == key.kernel &&
	    row->key.device == key.device && row->key.rank == key.rank)
		return row;
	if (counters->rows.count >= limit && !map_find(&counters->rows, &key, sizeof(key)))
		key = (struct counter_key){&name_overflow, &name_empty, NO_DEVICE, -1};
	row = map_get(&counters->rows, &key, sizeof(key), sizeof(*row));
	row->key = key;
	return counters->last_row = row;
}

void counter_row_merge(struct counter_row *into, const struct counter_row *from)
{
	if (!from->samples)
		return;
	into->min = into->samples && into->min < from->min ? into->min : from->min;
	into->max = into->samples && into->max > from->max ? into->max : from->max;
	into->samples += from->samples;
	into->total += from->total;
	into->latest = from->latest;
}

void counter_row_add(struct counter_row *row, double value)
{
	if (isfinite(value))
		counter_row_merge(row,
				  &(struct counter_row){.samples = 1, value, value, value, value});
}

static void set_device(struct counters *counters, const struct device_row *latest, size_t limit)
{
	const int64_t number = latest->field[DEVICE_NUMBER].integer;
	/* The first device takes the place of the row that says that there is none. */
	const uint64_t key[] = {(uintptr_t)latest->field[DEVICE_HOST].text,
				number > 0 ? (uint64_t)number : 0};
	struct device_row *row = map_find(&counters->devices, key, sizeof(key));
	const struct name *ranks = row ? row->field[DEVICE_RANKS].text : &name_empty;

	if (!row && counters->devices.count >= limit)
		return;
	row = row ?: map_add(&counters->devices, key, sizeof(key), sizeof(*row));
	*row = *latest;
	if (!row->field[DEVICE_RANKS].text->length)
		row->field[DEVICE_RANKS].text = ranks;
}

void counters_describe_device(struct counters *counters, const struct event *event, size_t limit)
{
	struct device_row row = {.name = event->name};

	memcpy(row.field, event->field, sizeof(row.field));
	set_device(counters, &row, limit);
}

static void put_real(struct buffer *out, double real)
{
	put_number(out, (uint64_t)(union field){.real = real}.integer);
}

static double get_real(struct reader *in)
{
	return (union field){.integer = (int64_t)get_number(in)}.real;
}

void counters_put_rows(const struct counters *counters, struct buffer *out,
		       struct name_writer *names)
{
	for (size_t i = 0; i < counters->rows.count; i++) {
		const struct counter_row *row = counters->rows.values[i];

		put_name(out, names, row->key.name);
		put_name(out, names, row->key.kernel);
		put_signed(out, row->key.device);
		put_rank(out, row->key.rank);
		put_number(out, row->samples);
		put_real(out, row->min);
		put_real(out, row->max);
		put_real(out, row->total);
		put_real(out, row->latest);
	}
}

void counters_merge_row(struct counters *counters, struct reader *in, struct name_reader *names,
			size_t limit)
{
	struct counter_row row;

	row.key.name = get_name(in, names);
	row.key.kernel = get_name(in, names);
	row.key.device = (int32_t)get_between(in, NO_DEVICE, INT32_MAX);
	row.key.rank = get_rank(in);
	row.samples = get_number(in);
	row.min = get_real(in);
	row.max = get_real(in);
	row.total = get_real(in);
	row.latest = get_real(in);
	if (!in->failed)
		counter_row_merge(counters_row(counters, row.key, limit), &row);
}

static bool is_text(enum device_field field)
{
	return event_schemas[EVENT_DEVICE].fields[field].kind == FIELD_TEXT;
}

void counters_put_devices(const struct counters *counters, struct buffer *out,
			  struct name_writer *names)
{
	for (size_t i = 0; i < counters->devices.count; i++) {
		const struct device_row *row = counters->devices.values[i];

		put_name(out, names, row->name);
		for (enum device_field field = 0; field < DEVICE_FIELDS; field++)
			if (is_text(field))
				put_name(out, names, row->field[field].text);
			else
				put_signed(out, row->field[field].integer);
	}
}

void counters_merge_device(struct counters *counters, struct reader *in, struct name_reader *names,
			   size_t limit)
{
	struct device_row row = {.name = get_name(in, names)};

	for (enum device_field field = 0; field < DEVICE_FIELDS; field++)
		if (is_text(field))
			row.field[field].text = get_name(in, names);
		else
			row.field[field].integer = get_signed(in);
	if (!in->failed)
		set_device(counters, &row, limit);
}
