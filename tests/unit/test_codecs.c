/* What is stored comes back the same, and what is damaged is refused. */
#include <errno.h>

#include "lib/archive/node_record.h"
#include "lib/store/sealed.h"
#include "lib/totals/checkpoint.h"
#include "lib/totals/summary_count.h"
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
		/* As a wait and its messages do, with a `request` between them or not. */
		if (i > 1 && !below(4)) {
			const struct event *other = &events[i - 1 - below(2)];

			events[i].dur = event_is_span(events[i].type) ? other->dur : 0;
			events[i].ts = other->ts + other->dur - events[i].dur;
		}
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

static void make_checkpoint(const struct summary *summary, struct store_cursor end,
			    struct buffer *out)
{
	SCOPED_BUFFER encoded = {0};

	summary_encode(summary, PARTS_ALL, &encoded);
	checkpoint_pack(&encoded, end, out);
}

static struct summary *merged(struct buffer *encoded)
{
	struct summary *summary = summary_new();

	assert_int_equal(summary_merge(summary, encoded->data, encoded->size, PARTS_ALL, 0), 0);
	buffer_free(encoded);
	return summary;
}

static int take_checkpoint(const char *bytes, size_t size)
{
	SCOPED_BUFFER encoded = {0};
	struct store_cursor end;

	return checkpoint_unpack(bytes, size, PARTS_ALL, &encoded, &end);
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
	make_checkpoint(summary, (struct store_cursor){0}, &bytes);
	assert_sees_all_damage(take_checkpoint, &bytes);
	block_encoder_free(&encoder);
	summary_free(summary);
}

/* Frees `found`. */
static void assert_same_views(struct summary *found, const struct summary *wanted)
{
	static void (*const views[])(const struct view *, struct buffer *) = {
		render_kernels,	 render_calls, render_ranges, render_copies,
		render_messages, render_ranks, render_graph,  render_sites};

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
		struct buffer encoded = {0};

		saved.size = 0;
		make_checkpoint(live, end, &saved);

		const size_t count = make_events(&live->names);
		const struct block_header header = encode(&encoder, count, &block);

		add_to_summary(live, count);
		assert_int_equal(
			checkpoint_unpack(saved.data, saved.size, PARTS_ALL, &encoded, &found_end),
			0);

		struct summary *recovered = merged(&encoded);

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

/* More than one node would list, and the last rank of each node is the first of the next. */
TEST(ranks_merged_together_count_once_and_all_their_processes_are_listed)
{
	const int32_t nodes = 70, each = 1000;
	struct summary *merged = summary_new();

	merged->row_limit = LIMIT_MERGED_ROWS;
	for (int32_t node = 0; node < nodes; node++) {
		struct summary *part = summary_new();
		struct row_key key = {name_pool_text(&part->names, "k"), .api = API_CUDA};
		SCOPED_BUFFER encoded = {0};

		for (key.rank = node * each; key.rank <= (node + 1) * each; key.rank++) {
			summary_process(part, &(struct process_info){key.rank + node, 1, key.rank,
								     1, &name_empty, &name_empty});
			for (uint64_t ns = 10; ns <= 20; ns += 10)
				add_durations(summary_row(part, key), 1, ns, ns);
		}
		summary_encode(part, PARTS_ALL, &encoded);
		assert_int_equal(summary_merge(merged, encoded.data, encoded.size,
					       PARTS_ALL | PART_RANKS_TOGETHER, 0),
				 0);
		summary_free(part);
	}

	const struct row *row = merged->tables[TABLE_KERNELS].values[0];
	const uint64_t listed = nodes * (each + 1);

	assert_int_equal(merged->processes.count, listed);
	assert_int_equal(row->rank_count, nodes * each + 1);
	assert_int_equal(row->total_ns, 30 * listed);
	assert_int_equal(histogram_value(&row->histogram, listed), 10);
	assert_int_equal(histogram_value(&row->histogram, listed + 1), 20);
	summary_free(merged);
}

TEST(new_counts_go_over_the_old_only_if_that_harms_no_part)
{
	struct summary *node = summary_new();
	SCOPED_BUFFER held = {0};

	add_to_summary(node, make_events(&node->names));
	node->events = 126;
	summary_encode(node, PARTS_ALL, &held);
	/* 128 takes a byte more. */
	for (node->events = 127; node->events <= 128; node->events++) {
		SCOPED_BUFFER counts = {0}, whole = {0};

		summary_encode(node, 0, &counts);
		summary_encode(node, PARTS_ALL, &whole);
		assert_false(summary_renew_counts(&held, &whole));
		assert_int_equal(summary_renew_counts(&held, &counts), node->events == 127);
		if (node->events == 127)
			assert_memory_equal(held.data, whole.data, whole.size);
	}
	summary_free(node);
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

/* Enough for many steps of a copy, with calls at sites among them. */
static void add_many_rows(struct summary *summary, int count)
{
	for (int i = 0; i < count; i++) {
		SCOPED char *name = must_format("name %d", (int)below(3000));
		SCOPED char *site = must_format("site %d", (int)below(2));

		summary_add(summary, &(struct event){.type = below(2) ? EVENT_RANGE : EVENT_CALL,
						     .api = API_MPI,
						     .dur = (int64_t)any_magnitude(30),
						     .name = name_pool_text(&summary->names, name),
						     .site = name_pool_text(&summary->names, site),
						     .process = &processes[below(MADE_PROCESSES)]});
	}
}

static struct summary *large_summary(void)
{
	struct summary *summary = summary_new();

	add_to_summary(summary, make_events(&summary->names));
	add_many_rows(summary, 30000);
	return summary;
}

static struct summary *copy_at_once(const struct summary *summary)
{
	struct buffer encoded = {0};

	summary_encode(summary, PARTS_ALL, &encoded);
	return merged(&encoded);
}

TEST(copies_made_in_steps_show_the_moment_at_which_each_began)
{
	struct summary *live = large_summary(), *wanted[2];
	struct summary_copy *copies[2];

	for (int i = 0; i < 2; i++) {
		wanted[i] = copy_at_once(live);
		copies[i] = summary_copy_begin(live, PARTS_ALL, ALL_RANKS);
		add_many_rows(live, 3000);
		assert_false(summary_copy_step(copies[i]));
	}
	for (int i = 0; i < 2; i++) {
		struct buffer encoded = {0};

		do
			add_many_rows(live, 300);
		while (!summary_copy_step(copies[i]));
		summary_copy_end(copies[i], &encoded);
		assert_same_views(merged(&encoded), wanted[i]);
		summary_free(wanted[i]);
	}
	assert_null(live->copies);
	summary_free(live);
}

TEST(a_small_part_of_a_checkpoint_is_read_without_the_large_ones)
{
	struct summary *live = large_summary(), *found = summary_new();
	SCOPED_BUFFER saved = {0}, start = {0}, encoded = {0};
	struct store_cursor end;

	make_checkpoint(live, (struct store_cursor){0}, &saved);
	assert_int_equal(sealed_unpack("GTCP", saved.data, saved.size, 64 * KIB, &start), -E2BIG);
	assert_int_equal(sealed_unpack_start("GTCP", saved.data, saved.size, 64 * KIB, &start), 0);

	const struct reader after_cursor = reader_of(start.data + 3, start.size - 3);

	assert_true(summary_holds(after_cursor, PART_PROCESSES));
	assert_false(summary_holds(after_cursor, PART_TABLE(TABLE_RANGES)));
	assert_int_equal(checkpoint_unpack(saved.data, saved.size, PART_PROCESSES, &encoded, &end),
			 0);
	assert_int_equal(summary_merge(found, encoded.data, encoded.size, PART_PROCESSES, 0), 0);
	assert_int_equal(found->processes.count, live->processes.count);
	encoded.size = 0;
	assert_int_equal(checkpoint_unpack(saved.data, saved.size, PARTS_ALL, &encoded, &end), 0);
	assert_same_views(merged(&encoded), live);
	summary_free(found);
	summary_free(live);
}

TEST(an_honest_file_is_within_its_limit_however_well_it_packs)
{
	struct node_record record = {.state = NODE_ARCHIVED};
	SCOPED_BUFFER file = {0};
	struct node_list list;

	memset(buffer_reserve(&record.summary, 16 * MIB), 0, 16 * MIB);
	record.summary.size = 16 * MIB;
	node_list_encode(&(struct node_list){.records = &record, .count = 1}, &file);
	assert_int_equal(node_list_decode(file.data, file.size, &list), 0);
	assert_int_equal(list.records->summary.size, 16 * MIB);
	node_list_free(&list);
	node_record_free(&record);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(copies_made_in_steps_show_the_moment_at_which_each_began),
		cmocka_unit_test(a_small_part_of_a_checkpoint_is_read_without_the_large_ones),
		cmocka_unit_test(an_honest_file_is_within_its_limit_however_well_it_packs),
		cmocka_unit_test(each_block_gives_back_its_events_and_positions),
		cmocka_unit_test(a_flipped_bit_or_a_cut_is_seen),
		cmocka_unit_test(a_checkpoint_and_the_later_blocks_give_the_same_totals),
		cmocka_unit_test(the_schema_keeps_to_the_format),
		cmocka_unit_test(merged_parts_equal_the_whole),
		cmocka_unit_test(
			ranks_merged_together_count_once_and_all_their_processes_are_listed),
		cmocka_unit_test(new_counts_go_over_the_old_only_if_that_harms_no_part),
		cmocka_unit_test(a_histogram_is_within_a_64th_of_each_quantile),
	};

	seed_chance();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
