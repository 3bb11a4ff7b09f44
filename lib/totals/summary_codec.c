/*
 * A summary's stored form: the event counts, and then a section for each part. A section is a
 * number and counted bytes; number N holds the part whose flag is 1 << N, so table N is in section
 * N. A reader passes over the sections that it does not know or want.
 */
#include <errno.h>

#include "lib/base/memory.h"
#include "lib/base/runtime.h"
#include "lib/store/name_codec.h"
#include "lib/totals/summary.h"

#define LEADING_NUMBERS 7 /* before the sections */
#define SECTION_NUMBERS 32

static int64_t get_time(struct reader *in, int64_t shift_ns)
{
	const int64_t ns = (int64_t)((uint64_t)get_signed(in) + (uint64_t)shift_ns);

	return ns > -EVENT_TIME_LIMIT && ns < EVENT_TIME_LIMIT ? ns : (int64_t)reader_fail(in);
}

static void put_row(const struct summary *summary, struct buffer *out, struct name_writer *names,
		    const struct row *row)
{
	put_name(out, names, row->key.name);
	if (row->key.table == TABLE_SITES)
		put_name(out, names, row_site(&summary->names, row));
	else
		put_signed(out, row->key.detail);
	put_rank(out, row->key.rank);
	put_number(out, row->key.api);
	put_number(out, row->count);
	put_number(out, row->total_ns);
	put_number(out, row->min_ns);
	put_number(out, row->max_ns);
	put_number(out, row->bytes);
	histogram_encode(&row->histogram, out);
}

/* One rank can have processes on several nodes, and must count once. */
static void merge_with_other_ranks(struct summary *summary, const struct row *row)
{
	const uint32_t rank = (uint32_t)row->key.rank;
	struct row_key key = row->key;

	key.rank = -1;

	struct row *together = summary_row(summary, key);
	const uint64_t place[] = {(uintptr_t)together, rank / 64}, bit = UINT64_C(1) << rank % 64;
	uint64_t *ranks = map_get(&summary->row_ranks, place, sizeof(place), sizeof(*ranks));

	together->rank_count += !(*ranks & bit);
	*ranks |= bit;
	row_merge(together, row);
}

/* The caller frees its histogram. */
static struct row get_row(enum summary_table table, struct reader *in, struct name_reader *names)
{
	struct row row = {.key.table = (uint16_t)table};

	row.key.name = get_name(in, names);
	row.key.detail = table == TABLE_SITES ? get_name(in, names)->index : get_signed(in);
	row.key.rank = get_rank(in);
	row.key.api = (uint16_t)get_api(in);
	row.count = get_number(in);
	row.total_ns = get_number(in);
	row.min_ns = get_number(in);
	row.max_ns = get_number(in);
	row.bytes = get_number(in);
	histogram_decode(&row.histogram, in);
	return row;
}

/* It frees the row's histogram. */
static void merge_row(struct summary *summary, unsigned parts, const struct reader *in,
		      struct row row)
{
	/* A later release may have more kinds of copy. */
	const bool is_known = !in->failed && (row.key.table != TABLE_COPIES ||
					      (uint64_t)row.key.detail < COPY_KIND_COUNT);

	if (is_known && !(parts & PART_RANKS_TOGETHER))
		row_merge(summary_row(summary, row.key), &row);
	else if (is_known && row.count)
		merge_with_other_ranks(summary, &row);
	histogram_free(&row.histogram);
}

/* For totals from before members were kept: who took part in collectives, but not their job. */
static void infer_members(struct summary *summary, struct reader collectives)
{
	struct name_reader names = {.pool = &summary->names};

	while (reader_left(&collectives)) {
		struct row row = get_row(TABLE_COLLECTIVES, &collectives, &names);
		const struct member_key key = {
			.api = row.key.api, .comm = (uint64_t)row.key.detail, .rank = row.key.rank};
		struct comm_member *member = comms_member(&summary->comms, key, summary->row_limit);

		member->collectives += row.count;
		member->bytes += row.bytes;
		histogram_free(&row.histogram);
	}
	free(names.names);
}

/* For totals from before sites were kept: each call, at no site. */
static void infer_sites(struct summary *summary, unsigned parts, struct reader calls)
{
	struct name_reader names = {.pool = &summary->names};

	while (reader_left(&calls)) {
		struct row row = get_row(TABLE_CALLS, &calls, &names);

		row.key.table = TABLE_SITES;
		row.key.detail = NAME_NONE;
		merge_row(summary, parts, &calls, row);
	}
	free(names.names);
}

static void merge_sends(struct summary *summary, struct reader *in)
{
	const struct placed_sends sends = comms_get_sends(in);

	if (!in->failed)
		summary_add_sends(summary, &sends);
}

static void put_process(struct buffer *out, struct name_writer *names,
			const struct process_row *row)
{
	put_process_info(out, names, &row->info);
	put_number(out, row->state);
	put_number(out, row->events);
	put_number(out, row->lost);
	put_number(out, row->mpi_ns);
	put_number(out, row->recorded_ns);
	put_number(out, row->recorded_since != NOT_RECORDING);
	if (row->recorded_since != NOT_RECORDING)
		put_signed(out, row->recorded_since);
}

static void merge_process(struct summary *summary, struct reader *in, struct name_reader *names,
			  int64_t shift_ns)
{
	const struct process_info info = get_process_info(in, names);

	if (in->failed)
		return;

	struct process_row *row = summary_process(summary, &info);

	row->state = (enum process_state)get_below(in, PROCESS_STATE_COUNT);
	row->events += get_number(in);
	row->lost += get_number(in);
	row->mpi_ns += get_number(in);
	row->recorded_ns += get_number(in);
	row->recorded_since = get_number(in) ? get_time(in, shift_ns) : NOT_RECORDING;
}

static void put_positions(struct buffer *out, const struct process_row *row)
{
	for (size_t i = 0; i < row->position_count; i++)
		block_position_write(out, row->info.key, &row->positions[i]);
}

static void merge_position(struct summary *summary, struct reader *in)
{
	const struct block_position entry = block_position_read(in);

	summary_set_position(summary, entry.process_key, &entry.position);
}

static void put_section(const struct summary *summary, unsigned number, struct buffer *out)
{
	const unsigned part = 1U << number;
	const struct map *processes = &summary->processes;
	struct name_writer names = name_writer_for(&summary->names);

	if (part == PART_STEPS)
		pace_put(out, &summary->pace);
	else if (part == PART_PROCESSES)
		for (size_t i = 0; i < processes->count; i++)
			put_process(out, &names, processes->values[i]);
	else if (part == PART_POSITIONS)
		for (size_t i = 0; i < processes->count; i++)
			put_positions(out, processes->values[i]);
	else if (part == PART_ROSTER)
		comms_put_roster(&summary->comms, out);
	else if (part == PART_PLACED_SENDS)
		comms_put_sends(&summary->comms, out);
	else if (part == PART_MEMBERS)
		comms_put_members(&summary->comms, out, &names);
	else
		for (size_t i = 0; i < summary->tables[number].count; i++)
			put_row(summary, out, &names, summary->tables[number].values[i]);
	free(names.numbers);
}

static void merge_section(struct summary *summary, unsigned number, unsigned parts,
			  struct reader *in, int64_t shift_ns)
{
	const unsigned part = 1U << number;
	struct name_reader names = {.pool = &summary->names};

	if (part == PART_STEPS)
		pace_merge(&summary->pace, in, shift_ns);
	else if (part == PART_PROCESSES)
		while (reader_left(in))
			merge_process(summary, in, &names, shift_ns);
	else if (part == PART_POSITIONS)
		while (reader_left(in))
			merge_position(summary, in);
	else if (part == PART_ROSTER)
		while (reader_left(in))
			comms_merge_holder(&summary->comms, in, summary->row_limit);
	else if (part == PART_PLACED_SENDS)
		while (reader_left(in))
			merge_sends(summary, in);
	else if (part == PART_MEMBERS)
		while (reader_left(in))
			comms_merge_member(&summary->comms, in, &names, summary->row_limit);
	else
		while (reader_left(in))
			merge_row(summary, parts, in,
				  get_row((enum summary_table)number, in, &names));
	free(names.names);
}

static bool is_wanted(unsigned parts, unsigned number)
{
	const unsigned known = (PART_TABLE(TABLE_COUNT) - 1) | (PARTS_ALL & ~(PART_PROCESSES - 1U));

	return (parts & known) >> number & 1;
}

void summary_encode(const struct summary *summary, unsigned parts, struct buffer *out)
{
	struct buffer section = {0};

	put_number(out, summary->events);
	put_number(out, summary->lost);
	put_number(out, summary->processes_unlisted);
	put_number(out, summary->rows_refused);
	put_number(out, summary->names.refused);
	put_signed(out, summary->last_ns);
	put_number(out, summary->is_recording);
	for (unsigned number = 0; number < SECTION_NUMBERS; number++) {
		if (!is_wanted(parts, number))
			continue;
		section.size = 0;
		put_section(summary, number, &section);
		put_number(out, number);
		put_bytes(out, section.data, section.size);
	}
	buffer_free(&section);
}

int summary_merge(struct summary *summary, const void *bytes, size_t size, unsigned parts,
		  int64_t shift_ns)
{
	struct reader in = reader_of(bytes, size), collectives = reader_of(NULL, 0),
		      calls = collectives;
	unsigned absent = parts;
	const uint64_t events = get_number(&in);

	summary->events += events;
	summary->lost += get_number(&in);
	summary->processes_unlisted += get_number(&in);
	summary->rows_refused += get_number(&in);
	summary->names.refused += get_number(&in);

	const int64_t last_ns = get_time(&in, shift_ns);

	summary->last_ns = last_ns > summary->last_ns ? last_ns : summary->last_ns;
	summary->is_recording |= get_number(&in) != 0;
	while (reader_left(&in)) {
		const unsigned number = (unsigned)get_below(&in, SECTION_NUMBERS);
		struct reader section = get_bytes(&in);

		absent &= ~(1U << number);
		if (number == TABLE_COLLECTIVES)
			collectives = section;
		if (number == TABLE_CALLS)
			calls = section;
		if (is_wanted(parts, number))
			merge_section(summary, number, parts, &section, shift_ns);
		if (section.failed)
			reader_fail(&in);
	}
	if (absent & PART_STEPS && events && !summary->pace.is_told)
		summary->pace.is_incomplete = true;
	if (absent & PART_MEMBERS)
		infer_members(summary, collectives);
	if (absent & PART_TABLE(TABLE_SITES))
		infer_sites(summary, parts, calls);
	return in.failed ? -EBADMSG : 0;
}

static struct reader sections_of(const struct buffer *encoded)
{
	struct reader in = reader_of(encoded->data, encoded->size);

	for (int i = 0; i < LEADING_NUMBERS; i++)
		get_number(&in);
	return in;
}

int summary_complete(struct buffer *newer, const struct buffer *older)
{
	struct reader in = sections_of(newer);
	uint32_t present = 0;

	while (reader_left(&in)) {
		present |= 1U << get_below(&in, SECTION_NUMBERS);
		get_bytes(&in);
	}
	if (in.failed)
		return -EBADMSG;
	for (in = sections_of(older); reader_left(&in);) {
		const uint8_t *start = in.at;
		const uint64_t number = get_below(&in, SECTION_NUMBERS);

		get_bytes(&in);
		if (!in.failed && !(present >> number & 1))
			buffer_append(newer, start, (size_t)(in.at - start));
	}
	return 0;
}
