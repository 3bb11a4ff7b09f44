/* What is stored comes back the same, and what is damaged is refused. */
#include <errno.h>

#include "lib/totals/checkpoint.h"
#include "lib/views/views.h"
#include "tests/unit/chance.h"
#include "tests/unit/same_event.h"

#define EVENTS_MAX 500

static struct process_info processes[MADE_PROCESSES];
static struct event events[EVENTS_MAX];

static size_t make_events(struct name_pool *names)
{
	const size_t count = 1 + below(EVENTS_MAX);

	make_processes(processes, names);
	for (size_t i = 0; i < count; i++) {
		events[i] = any_event(processes, names);
		if (i && below(4))
			events[i].process = events[i - 1].process;
	}
	return count;
}

static void add_to_summary(struct summary *summary, size_t count)
{
	for (size_t i = 0; i < count; i++)
		summary_add(summary, &events[i]);
}

static struct block_header encode(struct block_encoder *encoder, size_t count, struct buffer *block)
{
	struct block_header header;

	for (size_t i = 0; i < count; i++)
		block_add_event(encoder, &events[i]);
	block_finish(encoder, 11, 22, block);
	assert_int_equal(block_header_read(block->data, &header), 0);
	return header;
}

static void assert_decodes(struct block_decoder *decoder, const struct block_header *header)
{
	struct event found;

	for (const struct event *wanted = events; wanted < events + header->event_count; wanted++) {
		assert_int_equal(block_next_event(decoder, &found), 1);
		assert_same_content(&found, wanted);
		assert_int_equal(found.ts, wanted->ts + header->shift_ns);
		assert_int_equal(found.dur, wanted->dur);
		assert_memory_equal(found.process, wanted->process,
				    offsetof(struct process_info, host));
		assert_string_equal(found.process->host->text, wanted->process->host->text);
		assert_string_equal(found.process->command->text, wanted->process->command->text);
		assert_true(header->first_ns <= wanted->ts);
		assert_true(header->last_ns >= wanted->ts + wanted->dur);
	}
	assert_int_equal(block_next_event(decoder, &found), 0);
}

TEST(each_block_gives_back_its_events_and_positions)
{
	struct block_encoder encoder = {0};
	struct block_decoder decoder = {0};
	struct name_pool names = {0};
	struct buffer block = {0};

	for (int round = 0; round < 100; round++) {
		const struct block_position place = {
			any_bits(),
			{(uint32_t)below(PROCESS_STREAM + 1), 3, any_bits(), any_bits()}};
		const size_t count = make_events(&names);

		block_add_position(&encoder, place.process_key, &place.position);

		struct block_header header = encode(&encoder, count, &block);

		header.shift_ns = (int64_t)any_magnitude(50) - 5000;
		assert_int_equal(header.event_count, count);
		assert_int_equal(block_open(&decoder, &header, block.data + BLOCK_HEADER_BYTES), 0);
		assert_decodes(&decoder, &header);
		assert_int_equal(decoder.position_count, 1);
		assert_memory_equal(decoder.positions, &place, sizeof(place));
	}
	block_encoder_free(&encoder);
	block_decoder_free(&decoder);
	name_pool_free(&names);
	buffer_free(&block);
}

static int take_block(const char *bytes, size_t size)
{
	struct reader in = reader_of(bytes, size);
	struct block_header header;
	struct buffer taken = {0};
	const int error = block_take(&in, &header, &taken);

	buffer_free(&taken);
	return error;
}

static int take_checkpoint(const char *bytes, size_t size)
{
	struct summary *summary;
	struct store_cursor end;
	const int error = checkpoint_decode(bytes, size, &summary, &end);

	if (!error)
		summary_free(summary);
	return error;
}

static void assert_sees_all_damage(int (*take)(const char *bytes, size_t size),
				   struct buffer *whole)
{
	assert_int_equal(take(whole->data, whole->size), 0);
	for (size_t at = 0; at < whole->size; at += at < BLOCK_HEADER_BYTES ? 1 : 1 + below(50)) {
		const char bit = (char)(1 << below(8));

		whole->data[at] ^= bit;
		assert_int_equal(take(whole->data, whole->size), -EBADMSG);
		whole->data[at] ^= bit;
		assert_int_equal(take(whole->data, at), -EBADMSG);
	}
	buffer_free(whole);
}

TEST(a_flipped_bit_or_a_cut_is_seen)
{
	struct summary *summary = summary_new();
	const size_t count = make_events(&summary->names);
	struct block_encoder encoder = {0};
	struct buffer bytes = {0};

	encode(&encoder, count, &bytes);
	assert_sees_all_damage(take_block, &bytes);
	add_to_summary(summary, count);
	checkpoint_encode(summary, (struct store_cursor){0}, &bytes);
	assert_sees_all_damage(take_checkpoint, &bytes);
	block_encoder_free(&encoder);
	summary_free(summary);
}

/* Frees `found`. */
static void assert_same_views(struct summary *found, const struct summary *wanted)
{
	static void (*const views[])(const struct view *, struct buffer *) = {
		render_kernels,	 render_calls, render_ranges, render_copies,
		render_messages, render_ranks, render_graph};

	assert_int_equal(found->events, wanted->events);
	assert_int_equal(found->lost, wanted->lost);
	assert_int_equal(found->last_ns, wanted->last_ns);
	for (size_t i = 0; i < COUNT_OF(views); i++) {
		struct buffer ours = {0}, theirs = {0};

		views[i](&(struct view){"s", found, ALL_RANKS, wanted->last_ns, NULL}, &ours);
		views[i](&(struct view){"s", wanted, ALL_RANKS, wanted->last_ns, NULL}, &theirs);
		assert_string_equal(buffer_text(&ours), buffer_text(&theirs));
		buffer_free(&ours);
		buffer_free(&theirs);
	}
	summary_free(found);
}

/* This is how a new daemon finds its totals. */
TEST(a_checkpoint_and_the_later_blocks_give_the_same_totals)
{
	struct summary *live = summary_new();
	struct block_encoder encoder = {0};
	struct block_decoder decoder = {0};
	struct buffer saved = {0}, block = {0};

	for (int round = 0; round < 6; round++) {
		const struct store_cursor end = {any_bits(), any_bits(), any_bits()};
		struct store_cursor found_end;
		struct summary *recovered;

		saved.size = 0;
		checkpoint_encode(live, end, &saved);

		const size_t count = make_events(&live->names);
		const struct block_header header = encode(&encoder, count, &block);

		add_to_summary(live, count);
		assert_int_equal(checkpoint_decode(saved.data, saved.size, &recovered, &found_end),
				 0);
		assert_memory_equal(&found_end, &end, sizeof(end));
		assert_int_equal(block_open(&decoder, &header, block.data + BLOCK_HEADER_BYTES), 0);
		assert_int_equal(summary_add_block(recovered, &decoder), 0);
		assert_same_views(recovered, live);
	}
	summary_free(live);
	block_encoder_free(&encoder);
	block_decoder_free(&decoder);
	buffer_free(&saved);
	buffer_free(&block);
}

/* This is how nodes' totals are added up. */
TEST(merged_parts_equal_the_whole)
{
	struct summary *whole = summary_new(), *merged = summary_new();

	for (int node = 0; node < 4; node++) {
		struct summary *part = summary_new();
		const size_t count = make_events(&part->names);
		struct block_encoder encoder = {0};
		struct block_decoder decoder = {0};
		struct buffer block = {0}, encoded = {0};
		const struct block_header header = encode(&encoder, count, &block);

		block_open(&decoder, &header, block.data + BLOCK_HEADER_BYTES);
		summary_add_block(whole, &decoder);
		add_to_summary(part, count);
		summary_encode(part, PARTS_ALL, &encoded);
		assert_int_equal(summary_merge(merged, encoded.data, encoded.size, PARTS_ALL, 0),
				 0);
		summary_free(part);
		block_encoder_free(&encoder);
		block_decoder_free(&decoder);
		buffer_free(&block);
		buffer_free(&encoded);
	}
	assert_same_views(merged, whole);
	summary_free(whole);
}

/* The compiler cannot check these, and a block that broke them would read as damage. */
TEST(the_schema_keeps_to_the_format)
{
	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++) {
		bool has_text = false;

		for (unsigned i = 0; i < EVENT_MAX_FIELDS; i++) {
			const struct field_schema *field = &event_schemas[type].fields[i];

			assert_int_equal(field->key != NULL, i < event_field_count(type));
			has_text |= field->kind == FIELD_TEXT;
			for (unsigned value = 0; value < field->choice_count; value++)
				assert_int_equal(!*field->choices[value],
						 field->optional && !value);
		}
		assert_int_equal(event_has_text(type), has_text);
	}
}

static int by_value(const void *a, const void *b)
{
	return ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

TEST(a_histogram_is_within_a_64th_of_each_quantile)
{
	for (unsigned bits = 1; bits <= 64; bits++) {
		struct histogram halves[2] = {0}, decoded = {0};
		struct buffer encoded = {0};
		uint64_t values[200];

		for (size_t i = 0; i < COUNT_OF(values); i++) {
			values[i] = any_magnitude(bits);
			histogram_add(&halves[below(2)], histogram_bucket(values[i]), 1);
		}
		histogram_encode(&halves[0], &encoded);

		struct reader in = reader_of(encoded.data, encoded.size);

		histogram_decode(&decoded, &in);
		histogram_merge(&decoded, &halves[1]);
		qsort(values, COUNT_OF(values), sizeof(*values), by_value);
		for (size_t i = 0; i < COUNT_OF(values); i++) {
			const uint64_t found = histogram_value(&decoded, i + 1);

			assert_true((found > values[i] ? found - values[i] : values[i] - found) <=
				    values[i] / 64);
		}
		histogram_free(&halves[0]);
		histogram_free(&halves[1]);
		histogram_free(&decoded);
		buffer_free(&encoded);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_block_gives_back_its_events_and_positions),
		cmocka_unit_test(a_flipped_bit_or_a_cut_is_seen),
		cmocka_unit_test(a_checkpoint_and_the_later_blocks_give_the_same_totals),
		cmocka_unit_test(the_schema_keeps_to_the_format),
		cmocka_unit_test(merged_parts_equal_the_whole),
		cmocka_unit_test(a_histogram_is_within_a_64th_of_each_quantile),
	};

	seed_chance();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
