/* The store under damage and trimming, and its events as JSON and as events.zst. */
#include <jansson.h>
#include <math.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/jsonl/json_zst.h"
#include "lib/store/segments.h"
#include "lib/store/writing/trim.h"
#include "tests/unit/chance.h"
#include "tests/unit/same_event.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#define BLOCKS 12

static struct name_pool names;
static struct process_info processes[MADE_PROCESSES];
static struct block_encoder encoder;
static struct buffer block;

struct stored_block {
	struct store_cursor place;
	uint64_t size, count;
	bool is_damaged;
};

/* `events` may be NULL. */
static struct stored_block append(struct store *store, size_t count, struct event *events)
{
	for (size_t i = 0; i < count; i++) {
		const struct event event = any_event(processes, &names);

		block_add_event(&encoder, &event);
		if (events)
			events[i] = event;
	}
	block_finish(&encoder, 1, 0, &block);
	assert_int_equal(store_append(store, &block), 0);

	const struct store_cursor end = store_totals(store).end;

	return (struct stored_block){{end.segment, end.offset - block.size, end.sequence - count},
				     block.size,
				     count,
				     false};
}

static struct store *new_store(void)
{
	empty_scratch();
	return open_scratch_store((struct store_cursor){0}, NULL);
}

static struct store *filled_store(struct stored_block *blocks)
{
	struct store *store = new_store();

	for (size_t i = 0; i < BLOCKS; i++) {
		if (!below(3))
			store_end_segment(store);
		blocks[i] = append(store, 1 + below(20), NULL);
	}
	return store;
}

static int open_segment_of(const struct store *store, const struct stored_block *stored)
{
	return open(segment_path(store, stored->place.segment, SEGMENT_SUFFIX).text, O_RDWR);
}

/* Reads a snapshot that begins with the first of `blocks`, and frees it. */
static void assert_reads(struct store_snapshot *snapshot, const struct stored_block *blocks,
			 size_t count)
{
	struct store_reader reader;
	uint64_t missing = 0;

	store_reader_open(&reader, snapshot, store_snapshot_start(snapshot));
	for (const struct stored_block *next = blocks; next < blocks + count; next++) {
		if (!next->is_damaged) {
			assert_int_equal(missing, 0);
			assert_int_equal(store_read(&reader, &missing), STORE_BLOCK);
			assert_int_equal(reader.header.sequence, next->place.sequence);
			assert_int_equal(reader.header.event_count, next->count);
			continue;
		}
		if (!missing)
			assert_int_equal(store_read(&reader, &missing), STORE_DAMAGED);
		missing -= next->count;
	}
	assert_int_equal(missing, 0);
	assert_int_equal(store_read(&reader, &missing), STORE_END);
	store_reader_close(&reader);
	store_snapshot_free(snapshot);
}

static void assert_holds(struct store *store, const struct stored_block *blocks, size_t count)
{
	struct store_snapshot snapshot;

	store_snapshot(store, 0, SIZE_MAX, &snapshot);
	assert_reads(&snapshot, blocks, count);
}

TEST(damage_costs_only_the_blocks_that_it_touches)
{
	for (int round = 0; round < 40; round++) {
		struct stored_block blocks[BLOCKS];
		struct store *store = filled_store(blocks);
		const struct store_cursor end = store_totals(store).end;
		uint64_t damaged = 0;

		for (struct stored_block *stored = blocks; stored < blocks + BLOCKS; stored++) {
			const int fd = open_segment_of(store, stored);
			const uint64_t at = stored->place.offset + below(stored->size - 8);
			const uint64_t noise = any_bits();

			stored->is_damaged = !below(4);
			if (stored->is_damaged)
				assert_int_equal(write_all_at(fd, &noise, sizeof(noise), at), 0);
			damaged += stored->is_damaged ? stored->count : 0;
			close(fd);
		}
		store_close(store);
		store = open_scratch_store(end, NULL);
		assert_holds(store, blocks, BLOCKS);
		assert_holds(store, blocks, BLOCKS);
		assert_int_equal(store_totals(store).damaged_events, damaged);
		store_close(store);
	}
}

TEST(damage_in_any_number_of_places_is_counted_once)
{
	const uint64_t places = 3001;
	struct store *store = new_store();

	for (uint64_t i = 0; i < 2 * places; i++)
		store_report_gap(store, STORE_DAMAGED, 2 + 10 * (i * 7 % places), 2);
	assert_int_equal(store_totals(store).damaged_events, 2 * places);
	store_close(store);
}

TEST(a_segment_that_has_gone_costs_only_its_blocks)
{
	struct store *store = new_store();
	struct stored_block blocks[3];

	for (size_t i = 0; i < COUNT_OF(blocks); i++) {
		store_end_segment(store);
		blocks[i] = append(store, 5, NULL);
	}
	blocks[1].is_damaged = true;
	unlink(segment_path(store, blocks[1].place.segment, SEGMENT_SUFFIX).text);
	assert_holds(store, blocks, COUNT_OF(blocks));

	struct buffer text = store_as_json(store, MIB);

	assert_non_null(strstr(text.data, "\"name\":\"damaged\",\"count\":5}"));
	buffer_free(&text);
	store_close(store);
}

TEST(a_torn_end_is_cut_off_and_the_store_goes_on)
{
	for (int round = 0; round < 40; round++) {
		struct stored_block blocks[BLOCKS], *last = &blocks[BLOCKS - 1];
		struct store *store = filled_store(blocks);
		const int fd = open_segment_of(store, last);
		const uint64_t sequence = last->place.sequence;
		struct buffer reports = {0};

		assert_int_equal(
			ftruncate(fd, (off_t)(last->place.offset + 1 + below(last->size - 1))), 0);
		close(fd);
		store_close(store);
		store = open_scratch_store(blocks[below(BLOCKS)].place, &reports);
		assert_non_null(strstr(buffer_text(&reports), "torn block"));
		*last = append(store, 3, NULL);
		assert_int_equal(last->place.sequence, sequence);
		assert_holds(store, blocks, BLOCKS);
		store_close(store);
		buffer_free(&reports);
	}
}

#define TRIMMED_EVENTS 4000

/* The store holds the last of `events`, and no gap. Returns how many it lacks. */
static size_t assert_holds_newest(struct store *store, const struct event *events)
{
	struct block_decoder decoder = {0};
	struct store_snapshot snapshot;
	struct store_reader reader;
	struct event event;
	const size_t first = store_totals(store).first_sequence;
	size_t at = first;

	store_snapshot(store, 0, SIZE_MAX, &snapshot);
	store_reader_open(&reader, &snapshot, store_snapshot_start(&snapshot));
	while (store_decode_next(&reader, &decoder) == STORE_BLOCK)
		while (block_next_event(&decoder, &event) > 0)
			assert_same_content(&event, &events[at++]);
	assert_int_equal(at, TRIMMED_EVENTS);
	store_reader_close(&reader);
	store_snapshot_free(&snapshot);
	block_decoder_free(&decoder);
	return first;
}

TEST(a_trim_leaves_the_newest_seven_eighths_and_readers_their_snapshot)
{
	static struct event events[TRIMMED_EVENTS];

	for (int round = 0; round < 10; round++) {
		struct stored_block blocks[TRIMMED_EVENTS / 500];
		const size_t count = 1U << below(4), each = TRIMMED_EVENTS / count;
		struct store *store = new_store();
		struct store_snapshot before;

		for (size_t i = 0; i < count; i++) {
			if (!below(3))
				store_end_segment(store);
			blocks[i] = append(store, each, events + i * each);
		}

		const uint64_t total = store_totals(store).bytes;
		const struct trim_limit limit = {.bytes = total / 3 + below(total / 2)};

		store_snapshot(store, 0, SIZE_MAX, &before);
		assert_true(store_trim(store, &limit, 0));
		assert_int_equal(store_totals(store).bytes, total);
		assert_false(store_trim(store, &limit, TRIMMED_EVENTS));
		assert_in_range(store_totals(store).bytes, limit.bytes - limit.bytes / 8,
				limit.bytes);
		assert_reads(&before, blocks, count);

		const size_t trimmed = assert_holds_newest(store, events);

		store_close(store);
		store = open_scratch_store((struct store_cursor){0}, NULL);
		assert_int_equal(assert_holds_newest(store, events), trimmed);
		store_close(store);
	}
}

TEST(a_trim_that_lacks_descriptors_waits_for_its_next_turn)
{
	static struct event events[TRIMMED_EVENTS];
	struct store *store = new_store();
	struct rlimit files;

	append(store, TRIMMED_EVENTS - 1, events);
	store_end_segment(store);
	append(store, 1, events + TRIMMED_EVENTS - 1);

	const struct trim_limit limit = {.bytes = store_totals(store).bytes / 2};

	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, files.rlim_max});
	store_trim(store, &limit, TRIMMED_EVENTS);
	setrlimit(RLIMIT_NOFILE, &files);
	assert_int_equal(assert_holds_newest(store, events), 0);
	store_trim(store, &limit, TRIMMED_EVENTS);
	assert_in_range(store_totals(store).bytes, limit.bytes - limit.bytes / 8, limit.bytes);
	store_close(store);
}

static void assert_json_field(const json_t *found, const struct field_schema *schema,
			      union field wanted)
{
	if (schema->kind == FIELD_TEXT)
		assert_string_equal(found ? json_string_value(found) : "", wanted.text->text);
	else if (schema->kind == FIELD_CHOICE)
		assert_string_equal(found ? json_string_value(found) : "",
				    schema->choices[wanted.integer]);
	else if (schema->kind == FIELD_ORDINAL)
		assert_int_equal(found ? json_integer_value(found) : -1,
				 field_shown(schema, wanted.integer));
	else if (schema->kind == FIELD_HEX)
		assert_int_equal(strtoull(json_string_value(found), NULL, 16), wanted.integer);
	else if (schema->kind == FIELD_REAL)
		assert_true(isfinite(wanted.real) ? json_number_value(found) == wanted.real
						  : json_is_null(found));
	else
		assert_int_equal(json_integer_value(found), wanted.integer);
}

static void assert_json_event(const json_t *line, const struct event *event)
{
	const struct event_schema *schema = &event_schemas[event->type];
	const json_t *name = json_object_get(line, "name");

	assert_non_null(line);
	assert_string_equal(json_string_value(json_object_get(line, "type")), schema->type);
	assert_string_equal(name ? json_string_value(name) : "", event->name->text);
	assert_int_equal(json_integer_value(json_object_get(line, "ts")), event->ts);
	assert_int_equal(json_integer_value(json_object_get(line, "dur")), event->dur);
	assert_int_equal(json_integer_value(json_object_get(line, "tid")), event->tid);
	assert_int_equal(json_integer_value(json_object_get(line, "rank")), event->process->rank);
	for (unsigned i = 0, part = 0; i < event_field_count(event->type); i++) {
		const struct field_schema *field = &schema->fields[i];
		const json_t *found = json_object_get(line, field->key);

		part = field->kind == FIELD_TRIPLE_REST ? part + 1 : 0;
		assert_json_field(json_is_array(found) ? json_array_get(found, part) : found, field,
				  event->field[i]);
	}
}

TEST(a_json_reader_finds_every_value)
{
	static struct event events[3000];
	struct store *store = new_store();

	for (size_t done = 0; done < COUNT_OF(events); done += 1000)
		append(store, 1000, events + done);

	struct buffer text = store_as_json(store, below(2000));
	char *rest = text.data;

	for (size_t i = 0; i < COUNT_OF(events); i++) {
		json_t *line = json_loads(strsep(&rest, "\n"), JSON_REJECT_DUPLICATES, NULL);

		assert_json_event(line, &events[i]);
		json_decref(line);
	}
	assert_string_equal(rest, "");
	buffer_free(&text);
	store_close(store);
}

/* Reads it through, and checks it against `json`. */
static struct buffer read_whole(struct json_zst *file, const struct buffer *json)
{
	struct buffer bytes = {0};
	char *text = must_calloc(json->size + 1, 1);
	uint64_t size;

	for (ssize_t count = 1; count; bytes.size += (size_t)count) {
		const size_t wanted = 1 + any_magnitude(18);

		count = json_zst_read(file, buffer_reserve(&bytes, wanted), wanted, bytes.size);
		assert_in_range(count, 0, wanted);
	}
	assert_int_equal(json_zst_size(file, INT64_MAX, &size), 0);
	assert_int_equal(size, bytes.size);
	assert_int_equal(ZSTD_decompress(text, json->size + 1, bytes.data, bytes.size), json->size);
	assert_memory_equal(text, json->data, json->size);
	free(text);
	return bytes;
}

static void assert_same_at_any_offset(struct json_zst *file, const struct buffer *whole, int reads)
{
	while (reads--) {
		char bytes[5000];
		const size_t offset = below(2) ? below(whole->size) : whole->size - below(9000);
		const size_t left = whole->size - offset,
			     count = left < sizeof(bytes) ? left : sizeof(bytes);

		assert_int_equal(json_zst_read(file, bytes, sizeof(bytes), offset), count);
		assert_memory_equal(bytes, whole->data + offset, count);
	}
}

TEST(events_zst_only_grows_and_reads_alike_at_any_offset)
{
	struct store *store = new_store();

	for (int i = 0; i < 7; i++) {
		if (i == 1)
			store_end_segment(store);
		append(store, 4000, NULL);
	}

	struct buffer early_json = store_as_json(store, MIB);
	struct json_zst *early = json_zst_open(store, (struct roster_source){0});

	append(store, 100, NULL);

	/* The later reader goes first, so that the cache passes the earlier one's end. */
	struct buffer late_json = store_as_json(store, MIB);
	struct json_zst *late = json_zst_open(store, (struct roster_source){0});
	struct buffer late_bytes = read_whole(late, &late_json);
	struct buffer early_bytes = read_whole(early, &early_json);

	assert_memory_equal(early_bytes.data, late_bytes.data, early_bytes.size);
	assert_same_at_any_offset(late, &late_bytes, 50);
	unlink(segment_path(store, store_totals(store).end.segment, CACHE_SUFFIX).text);
	assert_same_at_any_offset(early, &early_bytes, 8);
	json_zst_close(early);
	json_zst_close(late);
	store_close(store);
	buffer_free(&early_json);
	buffer_free(&late_json);
	buffer_free(&early_bytes);
	buffer_free(&late_bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(damage_costs_only_the_blocks_that_it_touches),
		cmocka_unit_test(damage_in_any_number_of_places_is_counted_once),
		cmocka_unit_test(a_segment_that_has_gone_costs_only_its_blocks),
		cmocka_unit_test(a_torn_end_is_cut_off_and_the_store_goes_on),
		cmocka_unit_test(a_trim_leaves_the_newest_seven_eighths_and_readers_their_snapshot),
		cmocka_unit_test(a_trim_that_lacks_descriptors_waits_for_its_next_turn),
		cmocka_unit_test(a_json_reader_finds_every_value),
		cmocka_unit_test(events_zst_only_grows_and_reads_alike_at_any_offset),
	};

	seed_chance();
	make_processes(processes, &names);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
