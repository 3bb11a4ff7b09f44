/*
 * A summary's stored form: the event counts, and then a section for each part. A section is a
 * number and counted bytes; number N holds the part whose flag is 1 << N, so table N is in section
 * N. A reader passes over the sections that it does not know or want.
 */
#include <errno.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/runtime.h"
#include "lib/store/name_codec.h"
#include "lib/totals/summary_count.h"

#define LEADING_NUMBERS 7 /* before the sections */
#define SECTION_NUMBERS 32
/* A step of a copy ends with either of these, which take a fraction of a millisecond. */
#define STEP_BYTES (128 * KIB)
#define STEP_ROWS 8192
#define RECENT_ROWS 256
#define ROWS_PER_WEIGHING 16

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

static bool is_of_rank(const struct row *row, int32_t rank)
{
	return rank == ALL_RANKS || row->key.rank == rank;
}

/* Up to its histogram, which stays in `in`. */
static inline void get_row(struct row *row, enum summary_table table, struct reader *in,
			   struct name_reader *names)
{
	row->key.table = (uint16_t)table;
	row->key.name = get_name(in, names);
	row->key.detail = table == TABLE_SITES ? get_name(in, names)->index : get_signed(in);
	row->key.rank = get_rank(in);
	row->key.api = (uint16_t)get_api(in);
	row->count = get_number(in);
	row->total_ns = get_number(in);
	row->min_ns = get_number(in);
	row->max_ns = get_number(in);
	row->bytes = get_number(in);
}

/* The entry of summary->row_ranks that a row last used. A node's ranks mostly share one. */
struct recent_ranks {
	uint64_t place[2];
	uint64_t *bits;
};

/* One rank can have processes on several nodes, and must count once. */
static struct row *row_for_all_ranks(struct summary *summary, const struct row_key *key,
				     struct recent_ranks recents[RECENT_ROWS])
{
	struct row *row = summary_cached_row(summary, (enum summary_table)key->table, key->name,
					     key->detail, -1, (enum api)key->api);
	struct recent_ranks *recent = &recents[row->place % RECENT_ROWS];
	const uint32_t rank = (uint32_t)key->rank;
	const uint64_t bit = UINT64_C(1) << rank % 64;

	if (recent->place[0] != (uintptr_t)row || recent->place[1] != rank / 64) {
		recent->place[0] = (uintptr_t)row;
		recent->place[1] = rank / 64;
		recent->bits = map_get(&summary->row_ranks, recent->place, sizeof(recent->place),
				       sizeof(*recent->bits));
	}
	row->rank_count += !(*recent->bits & bit);
	*recent->bits |= bit;
	return row;
}

/* Totals from before sites were kept have their calls merged `into` that table too, at no site. */
static void merge_rows(struct summary *summary, unsigned parts, struct reader *in,
		       enum summary_table table, enum summary_table into)
{
	const bool are_together = parts & PART_RANKS_TOGETHER;
	struct name_reader names = {.pool = &summary->names};
	struct recent_ranks recents[RECENT_ROWS] = {0};
	struct row row = {0};

	for (size_t count = 1; reader_left(in); count++) {
		get_row(&row, table, in, &names);
		row.key.table = (uint16_t)into;
		row.key.detail = into == table ? row.key.detail : NAME_NONE;
		/* A later release may have more kinds of copy. */
		if (in->failed || !is_of_rank(&row, summary->merged_rank) ||
		    (table == TABLE_COPIES && (uint64_t)row.key.detail >= COPY_KIND_COUNT) ||
		    (are_together && !row.count))
			histogram_skip(in);
		else
			row_merge_stored(are_together
						 ? row_for_all_ranks(summary, &row.key, recents)
						 : summary_row(summary, row.key),
					 &row, in);
		if (count % ROWS_PER_WEIGHING == 0 && summary_bytes(summary) > summary->byte_limit)
			reader_fail(in);
	}
	free(names.names);
}

/* For totals from before members were kept: who took part in collectives, but not their job. */
static void infer_members(struct summary *summary, struct reader collectives)
{
	struct name_reader names = {.pool = &summary->names};
	struct row row;

	while (reader_left(&collectives)) {
		get_row(&row, TABLE_COLLECTIVES, &collectives, &names);
		histogram_skip(&collectives);

		const struct member_key key = {
			.api = row.key.api, .comm = (uint64_t)row.key.detail, .rank = row.key.rank};
		struct comm_member *member = comms_member(&summary->comms, key, summary->row_limit);

		member->collectives += row.count;
		member->bytes += row.bytes;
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

/* All but the tables, which a copy takes in steps. */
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
	else if (part == PART_COUNTERS)
		counters_put_rows(&summary->counters, out, &names);
	else if (part == PART_DEVICES)
		counters_put_devices(&summary->counters, out, &names);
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
	else if (part == PART_COUNTERS)
		while (reader_left(in))
			counters_merge_row(&summary->counters, in, &names, summary->row_limit);
	else if (part == PART_DEVICES)
		while (reader_left(in))
			counters_merge_device(&summary->counters, in, &names, summary->row_limit);
	else
		merge_rows(summary, parts, in, (enum summary_table)number,
			   (enum summary_table)number);
	free(names.names);
}

/* A bit for each section that holds one of these parts. */
static unsigned sections_for(unsigned parts)
{
	return parts & ((PART_TABLE(TABLE_COUNT) - 1) | (PARTS_ALL & ~(PART_PROCESSES - 1U)) |
			PART_AT_REST);
}

static bool is_wanted(unsigned parts, unsigned number)
{
	return sections_for(parts) >> number & 1;
}

struct summary_copy {
	struct summary *summary;
	struct summary_copy *next; /* of that summary */
	unsigned parts;
	int32_t rank;
	struct buffer counts, sections[SECTION_NUMBERS];
	struct copied_table {
		size_t next, end; /* the places of the rows whose turn is to come */
		bool *went_early; /* by place */
		struct name_writer names;
	} tables[TABLE_COUNT];
};

static struct summary_copy *copy_all_but_tables(const struct summary *summary, unsigned parts,
						int32_t rank)
{
	struct summary_copy *copy = must_calloc(1, sizeof(*copy));
	struct buffer *counts = &copy->counts;

	copy->parts = parts;
	copy->rank = rank;
	put_number(counts, summary->events);
	put_number(counts, summary->lost);
	put_number(counts, summary->processes_unlisted);
	put_number(counts, summary->rows_refused);
	put_number(counts, summary->names.refused);
	put_signed(counts, summary->last_ns);
	put_number(counts, summary->is_recording);
	for (unsigned number = 0; number < SECTION_NUMBERS; number++) {
		if (!is_wanted(parts, number))
			continue;
		if (number >= TABLE_COUNT)
			put_section(summary, number, &copy->sections[number]);
		else if (summary->tables[number].count)
			copy->tables[number] = (struct copied_table){
				.end = summary->tables[number].count,
				must_calloc(summary->tables[number].count, sizeof(bool)),
				name_writer_for(&summary->names)};
	}
	return copy;
}

/* Returns how many bytes that made. */
static size_t copy_row(struct summary_copy *copy, const struct summary *summary,
		       const struct row *row)
{
	struct buffer *section = &copy->sections[row->key.table];
	const size_t before = section->size;

	if (is_of_rank(row, copy->rank))
		put_row(summary, section, &copy->tables[row->key.table].names, row);
	return section->size - before;
}

static bool copy_some_rows(struct summary_copy *copy, const struct summary *summary)
{
	size_t bytes = 0, rows = 0;

	for (enum summary_table number = 0; number < TABLE_COUNT; number++) {
		for (struct copied_table *table = &copy->tables[number]; table->next < table->end;
		     table->next++) {
			if (bytes >= STEP_BYTES || rows++ == STEP_ROWS)
				return false;
			if (!table->went_early[table->next])
				bytes += copy_row(copy, summary,
						  summary->tables[number].values[table->next]);
		}
	}
	return true;
}

struct summary_copy *summary_copy_begin(struct summary *summary, unsigned parts, int32_t rank)
{
	struct summary_copy *copy = copy_all_but_tables(summary, parts, rank);

	copy->summary = summary;
	copy->next = summary->copies;
	summary->copies = copy;
	/* Without its shortcuts, each row passes through summary_row before it next changes. */
	if (parts & (PART_TABLE(TABLE_COUNT) - 1)) {
		memset(summary->latest_rows, 0, sizeof(summary->latest_rows));
		memset(summary->row_cache, 0, sizeof(summary->row_cache));
	}
	return copy;
}

void summary_copy_before_change(struct summary *summary, struct row *row)
{
	row->at_site = NULL; /* a shortcut too */
	for (struct summary_copy *copy = summary->copies; copy; copy = copy->next) {
		const struct copied_table *table = &copy->tables[row->key.table];

		if (row->place < table->next || row->place >= table->end ||
		    table->went_early[row->place])
			continue;
		table->went_early[row->place] = true;
		copy_row(copy, summary, row);
	}
}

bool summary_copy_step(struct summary_copy *copy)
{
	struct summary_copy **link = &copy->summary->copies;

	if (!copy_some_rows(copy, copy->summary))
		return false;
	while (*link != copy)
		link = &(*link)->next;
	*link = copy->next;
	return true;
}

void summary_finish_copies(struct summary *summary)
{
	for (struct summary_copy *copy = summary->copies; copy; copy = copy->next)
		while (!copy_some_rows(copy, summary))
			continue;
}

/* Positions are of no use before their processes. */
static size_t order_of(const struct summary_copy *copy, unsigned number)
{
	return 1U << number == PART_POSITIONS ? SIZE_MAX : copy->sections[number].size;
}

void summary_copy_end(struct summary_copy *copy, struct buffer *out)
{
	buffer_append(out, copy->counts.data, copy->counts.size);
	for (unsigned left = sections_for(copy->parts), first; left; left &= ~(1U << first)) {
		first = (unsigned)__builtin_ctz(left);
		for (unsigned number = first; number < SECTION_NUMBERS; number++)
			if (left >> number & 1 && order_of(copy, number) < order_of(copy, first))
				first = number;
		put_number(out, first);
		put_bytes(out, copy->sections[first].data, copy->sections[first].size);
		buffer_free(&copy->sections[first]);
	}
	for (enum summary_table number = 0; number < TABLE_COUNT; number++) {
		free(copy->tables[number].went_early);
		free(copy->tables[number].names.numbers);
	}
	buffer_free(&copy->counts);
	free(copy);
}

void summary_encode(const struct summary *summary, unsigned parts, struct buffer *out)
{
	struct summary_copy *copy = copy_all_but_tables(summary, parts, ALL_RANKS);

	while (!copy_some_rows(copy, summary))
		continue;
	summary_copy_end(copy, out);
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
		if (is_wanted(parts & ~PART_AT_REST, number))
			merge_section(summary, number, parts, &section, shift_ns);
		if (section.failed)
			reader_fail(&in);
	}
	if (absent & PART_STEPS && events && !summary->pace.is_told)
		summary->pace.is_incomplete = true;
	if (absent & PART_MEMBERS)
		infer_members(summary, collectives);
	if (absent & PART_TABLE(TABLE_SITES))
		merge_rows(summary, parts, &calls, TABLE_CALLS, TABLE_SITES);
	return summary_bytes(summary) > summary->byte_limit ? -E2BIG : in.failed ? -EBADMSG : 0;
}

static struct reader sections_of(struct reader in)
{
	for (int i = 0; i < LEADING_NUMBERS; i++)
		get_number(&in);
	return in;
}

/* A bit for each section that is whole. */
static unsigned find_sections(struct reader *sections)
{
	unsigned present = 0;

	while (reader_left(sections)) {
		const uint64_t number = get_below(sections, SECTION_NUMBERS);

		get_bytes(sections);
		present |= (unsigned)!sections->failed << number;
	}
	return present;
}

static void append_sections(struct buffer *out, struct reader sections, unsigned wanted)
{
	while (reader_left(&sections)) {
		const uint8_t *start = sections.at;
		const uint64_t number = get_below(&sections, SECTION_NUMBERS);

		get_bytes(&sections);
		if (!sections.failed && wanted >> number & 1)
			buffer_append(out, start, (size_t)(sections.at - start));
	}
}

bool summary_holds(struct reader start, unsigned parts)
{
	struct reader sections = sections_of(start);

	return !sections.failed && !(sections_for(parts) & ~find_sections(&sections));
}

void summary_select(struct reader start, unsigned parts, struct buffer *out)
{
	const struct reader sections = sections_of(start);

	/* What an earlier release's totals lack is inferred from these. */
	if (!summary_holds(start, parts))
		parts |= PART_TABLE(TABLE_CALLS) | PART_TABLE(TABLE_COLLECTIVES);
	buffer_append(out, start.at, (size_t)(sections.at - start.at));
	append_sections(out, sections, sections_for(parts));
}

bool summary_renew_counts(struct buffer *older, const struct buffer *newer)
{
	const struct reader held = sections_of(reader_of(older->data, older->size));
	const struct reader news = sections_of(reader_of(newer->data, newer->size));
	const bool fits = !held.failed && !news.failed && !reader_left(&news) &&
			  newer->size == older->size - reader_left(&held);

	if (fits)
		memcpy(older->data, newer->data, newer->size);
	return fits;
}

int summary_complete(struct buffer *newer, const struct buffer *older)
{
	struct reader in = sections_of(reader_of(newer->data, newer->size));
	const unsigned present = find_sections(&in);

	if (in.failed)
		return -EBADMSG;
	append_sections(newer, sections_of(reader_of(older->data, older->size)), ~present);
	/* A head keeps thousands, so none may have room to spare. */
	newer->capacity = newer->size + 1;
	newer->data = must_realloc(newer->data, newer->capacity, 1);
	return 0;
}
