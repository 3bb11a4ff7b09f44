#include "lib/totals/summary.h"

#include <string.h>
#include <sys/param.h>

#include "lib/base/memory.h"
#include "lib/base/runtime.h"

struct summary *summary_new(void)
{
	struct summary *summary = must_calloc(1, sizeof(*summary));

	summary->row_limit = LIMIT_TABLE_ROWS;
	summary->byte_limit = SIZE_MAX;
	summary->merged_rank = ALL_RANKS;
	return summary;
}

static void free_parts(struct summary *summary)
{
	for (struct map *table = summary->tables; table < summary->tables + TABLE_COUNT; table++) {
		for (size_t i = 0; i < table->count; i++)
			histogram_free(&((struct row *)table->values[i])->histogram);
		map_free(table);
	}
	for (size_t i = 0; i < summary->processes.count; i++)
		free(((struct process_row *)summary->processes.values[i])->positions);
	map_free(&summary->processes);
	map_free(&summary->row_ranks);
	pace_free(&summary->pace);
	comms_free(&summary->comms);
	counters_free(&summary->counters);
	attribution_free(&summary->attribution);
}

void summary_free(struct summary *summary)
{
	free_parts(summary);
	name_pool_free(&summary->names);
	free(summary);
}

void summary_drop_parts(struct summary *summary)
{
	free_parts(summary);
	*summary = (struct summary){.names = summary->names,
				    .events = summary->events,
				    .lost = summary->lost,
				    .processes_unlisted = summary->processes_unlisted,
				    .rows_refused = summary->rows_refused,
				    .last_ns = summary->last_ns,
				    .is_recording = summary->is_recording,
				    .row_limit = summary->row_limit,
				    .byte_limit = summary->byte_limit,
				    .merged_rank = summary->merged_rank};
}

void summary_clear(struct summary *summary)
{
	summary_drop_parts(summary);
	summary->events = summary->lost = summary->processes_unlisted = 0;
	summary->rows_refused = summary->names.refused = 0;
	summary->last_ns = 0;
	summary->is_recording = false;
}

size_t summary_bytes(const struct summary *summary)
{
	const struct comms *comms = &summary->comms;
	size_t bytes = summary->histogram_bytes + summary->names.bytes +
		       map_bytes(&summary->names.map, sizeof(struct name)) +
		       map_bytes(&summary->processes, sizeof(struct process_row)) +
		       map_bytes(&summary->row_ranks, 3 * sizeof(uint64_t)) +
		       map_bytes(&comms->members, 2 * sizeof(struct comm_member)) +
		       map_bytes(&comms->sends, 2 * sizeof(struct placed_sends)) +
		       map_bytes(&comms->roster.holders, 2 * sizeof(struct comm_place)) +
		       map_bytes(&summary->counters.rows, 2 * sizeof(struct counter_row)) +
		       map_bytes(&summary->counters.devices, sizeof(struct device_row));

	for (enum summary_table table = 0; table < TABLE_COUNT; table++)
		bytes += map_bytes(&summary->tables[table],
				   sizeof(struct row) + sizeof(struct row_key));
	return bytes;
}

/* In a full table, what comes without end is folded first, so that the rest still get rows. */
static struct row_key folded_key(struct summary *summary, struct row_key key)
{
	if (key.table == TABLE_COLLECTIVES && !comm_is_world(key.api, (uint64_t)key.detail)) {
		key.detail = (int64_t)FOLDED_COMMS;
		summary->comms.has_folded = true;
	}
	if (key.table == TABLE_RANGES || key.table == TABLE_KERNELS)
		key.name = name_pool_folded(&summary->names, MADE_UP_LABEL, key.name->text);
	return key;
}

struct row *summary_row(struct summary *summary, struct row_key key)
{
	struct map *table = &summary->tables[key.table];
	struct row *row = map_find(table, &key, sizeof(key));

	if (!row && table->count >= summary->row_limit) {
		key = folded_key(summary, key);
		row = map_find(table, &key, sizeof(key));
	}
	if (!row && table->count >= summary->row_limit + summary->row_limit / 8) {
		summary->rows_refused++;
		key.name = &name_overflow;
		if (key.table != TABLE_COPIES)
			key.detail = key.table >= TABLE_MESSAGES ? -1 : 0;
		if (table->count >= 2 * summary->row_limit)
			key.rank = -1;
		row = map_find(table, &key, sizeof(key));
	}
	if (!row) {
		row = map_add(table, &key, sizeof(key), sizeof(*row));
		row->key = key;
		row->place = table->count - 1;
		row->histogram.bytes_tally = &summary->histogram_bytes;
	}
	if (summary->copies)
		summary_copy_before_change(summary, row);
	return row;
}

static void add_resolved(struct summary *summary, const struct placed_sends *sends)
{
	const struct placed_sends_key *key = &sends->key;
	struct row *row = summary_row(
		summary,
		(struct row_key){&name_empty, roster_find(&summary->comms.roster, &key->to),
				 (int32_t)key->from, (uint16_t)key->to.place.api, TABLE_MESSAGES});

	row->count += sends->count;
	row->bytes += sends->bytes;
}

void summary_add_sends(struct summary *summary, const struct placed_sends *sends)
{
	struct placed_sends *kept = comms_sends(&summary->comms, &sends->key, summary->row_limit);

	if (kept) {
		kept->count += sends->count;
		kept->bytes += sends->bytes;
	} else {
		summary->comms.has_folded = true;
		add_resolved(summary, sends);
	}
}

void summary_resolve_sends(struct summary *summary)
{
	for (size_t i = 0; i < summary->comms.sends.count; i++)
		add_resolved(summary, summary->comms.sends.values[i]);
	map_free(&summary->comms.sends);
}

uint64_t row_p99(const struct row *row)
{
	if (!row->histogram.length || row->count < 100)
		return row->max_ns;

	const uint64_t value = histogram_value(&row->histogram, row->count - row->count / 100);

	return value < row->min_ns ? row->min_ns : value > row->max_ns ? row->max_ns : value;
}

/* One that merges nodes has more rows, and so room for more processes. */
static size_t process_limit(const struct summary *summary)
{
	return LIMIT_PROCESS_ROWS * MAX(summary->row_limit / LIMIT_TABLE_ROWS, 1);
}

/* Keeps the running processes and the latest others, so that a long session stays bounded. */
static void unlist_old_processes(struct summary *summary)
{
	struct map old = summary->processes;

	summary->processes = (struct map){0};
	for (size_t i = 0; i < old.count; i++) {
		const struct process_row *row = old.values[i];
		const bool stays = i >= old.count - process_limit(summary) / 4 ||
				   (row->state == STATE_RUNNING &&
				    summary->processes.count < process_limit(summary) / 2);

		if (stays) {
			memcpy(map_add(&summary->processes, &row->info.key, sizeof(row->info.key),
				       sizeof(*row)),
			       row, sizeof(*row));
		} else {
			summary->processes_unlisted++;
			free(row->positions);
		}
	}
	map_free(&old);
}

struct process_row *summary_process(struct summary *summary, const struct process_info *info)
{
	struct process_row *row = summary->last_process;

	if (!row || row->info.key != info->key)
		row = map_find(&summary->processes, &info->key, sizeof(info->key));
	if (!row) {
		if (summary->processes.count >= process_limit(summary))
			unlist_old_processes(summary);
		row = map_add(&summary->processes, &info->key, sizeof(info->key), sizeof(*row));
		row->info = *info;
		row->recorded_since = NOT_RECORDING;
	}
	row->info.rank = info->rank;
	row->info.job = info->job;
	return summary->last_process = row;
}

void summary_set_position(struct summary *summary, uint64_t process_key,
			  const struct stream_position *position)
{
	struct process_row *row = map_find(&summary->processes, &process_key, sizeof(process_key));
	size_t i = 0;

	if (!row || !may_come_back(row))
		return;
	while (i < row->position_count && row->positions[i].stream != position->stream)
		i++;
	if (i == row->position_count)
		(void)ARRAY_PUSH(row->positions, row->position_count);
	/*
	 * A new daemon may store a loss before the agent has sent it the stream's latest ring.
	 * That position names an older ring, so only its count of lost events is taken.
	 */
	if (position->generation >= row->positions[i].generation)
		row->positions[i] = *position;
	row->positions[i].lost = position->lost;
}
