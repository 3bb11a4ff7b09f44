#include "lib/export/rocpd/database.h"

#include <errno.h>
#include <string.h>

#include "lib/abi/event.h"
#include "lib/timeline/output.h"

/*
 * A failed export is thrown away whole, so there is nothing for a journal to protect. The
 * cache holds the schema, all of which each new table reads.
 */
static const char settings[] =
	"PRAGMA page_size = 4096; PRAGMA journal_mode = OFF;"
	"PRAGMA cache_size = -16384; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF;"
	"PRAGMA locking_mode = EXCLUSIVE; BEGIN;";

/* Old versions of SQLite take 999 parameters at most. */
#define BATCH_ROWS 48

/* clang-format off */
#define SPAN "nid, pid, tid, start, \"end\", event_id"

/* In `values`, ?a is the row's first number, and so on through its texts. */
static const struct insert {
	const char *table, *columns, *values;
} inserts[ROW_KIND_COUNT] = {
	[ROW_METADATA] = {"metadata", "tag, value", "?a, ?b"},
	[ROW_STRING] = {"string", "string", "?a"},
	[ROW_NODE] = {"info_node", "hash, machine_id, hostname, system_name", "?a, ?b, ?b, 'Linux'"},
	[ROW_PROCESS] = {"info_process", "nid, pid, init, start, fini, \"end\", extdata"
		", environment, command", "?a, ?b, ?c, ?c, ?d, ?d, '{\"rank\":' || ?e || '}', "
		"'{\"MPI_RANK\":\"' || ?e || '\"}', ?f"},
	[ROW_THREAD] = {"info_thread", "nid, pid, tid", "?a, ?b, ?c"},
	/* Device -1 is the host. */
	[ROW_AGENT] = {"info_agent", "nid, pid, absolute_index, logical_index, type_index, type, name",
		"?a, ?b, ?c + 1, ?c + 1, max(?c, 0), CASE ?d WHEN 'host' THEN 'CPU' ELSE 'GPU' END, "
		"CASE ?d WHEN 'host' THEN ?d ELSE ?d || ' device ' || ?c END"},
	[ROW_QUEUE] = {"info_queue", "nid, pid, name", "?a, ?b, 'Queue ' || ?c"},
	[ROW_STREAM] = {"info_stream", "nid, pid, name", "?a, ?b, 'Stream ' || ?c"},
	[ROW_CODE_OBJECT] = {"info_code_object", "nid, pid, agent_id", "?a, ?b, ?c"},
	[ROW_SYMBOL] = {"info_kernel_symbol", "nid, pid, code_object_id, kernel_name, display_name",
		"?a, ?b, ?c, ?d, ?d"},
	[ROW_TRACK] = {"track", "nid, pid, tid, name_id", "?a, ?b, ?c, ?d"},
	[ROW_COUNTER] = {"info_pmc", "nid, pid, agent_id, target_arch, name, symbol, units, value_type",
		"?a, ?b, ?c, CASE WHEN ?d THEN 'GPU' ELSE 'CPU' END, ?e, ?e, ?f, 'ABS'"},
	[ROW_EVENT] = {"event", "category_id, stack_id, parent_stack_id, correlation_id, extdata"
		", line_info", "?a, ?b, ?c, ?d, ?e, ?f"},
	[ROW_ARGUMENT] = {"arg", "event_id, position, type, name, value", "?a, ?b, ?c, ?d, ?e"},
	[ROW_REGION] = {"region", SPAN ", name_id, extdata", "?a, ?b, ?c, ?d, ?e, ?f, ?g, ?h"},
	[ROW_SAMPLE] = {"sample", "track_id, timestamp, event_id, extdata", "?a, ?b, ?c, ?d"},
	[ROW_COUNTER_VALUE] = {"pmc_event", "event_id, pmc_id, value", "?a, ?b, real_of_bits(?c)"},
	[ROW_KERNEL] = {"kernel_dispatch", SPAN ", region_name_id, queue_id, stream_id, agent_id"
		", kernel_id, dispatch_id, workgroup_size_x, workgroup_size_y, workgroup_size_z"
		", grid_size_x, grid_size_y, grid_size_z, extdata",
		"?a, ?b, ?c, ?d, ?e, ?f, ?g, ?h, ?h, ?i, ?j, ?k, ?l, ?m, ?n, ?o, ?p, ?q, ?r"},
	[ROW_COPY] = {"memory_copy", SPAN ", region_name_id, queue_id, stream_id, name_id"
		", src_agent_id, dst_agent_id, size, extdata",
		"?a, ?b, ?c, ?d, ?e, ?f, ?g, ?h, ?h, ?i, ?j, ?k, ?l, ?m"},
};
/* clang-format on */

static void check(struct rocpd_database *database, int result)
{
	if (result == SQLITE_OK || result == SQLITE_DONE || database->error)
		return;

	int cause = 0;

	/* sqlite3_system_errno misses a failed COMMIT. */
	if (result == SQLITE_IOERR)
		sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_LAST_ERRNO, &cause);
	if (result == SQLITE_FULL || cause)
		database->error = cause ? -cause : -ENOSPC;
	else
		database->error = FAIL(database->why, EIO, "SQLite says: %s",
				       sqlite3_errmsg(database->connection));
}

static void execute(struct rocpd_database *database, const char *sql)
{
	if (!database->error)
		check(database, sqlite3_exec(database->connection, sql, NULL, NULL, NULL));
}

static void real_of_bits(sqlite3_context *context, int count, sqlite3_value **arguments)
{
	(void)count;
	sqlite3_result_double(context,
			      (union field){.integer = sqlite3_value_int64(arguments[0])}.real);
}

static sqlite3_stmt *prepare(struct rocpd_database *database, const struct insert *insert,
			     unsigned rows)
{
	sqlite3_stmt *statement = NULL;
	SCOPED_BUFFER sql = {0};

	buffer_printf(&sql, "INSERT INTO rocpd_%s%s (id, %s) VALUES ", insert->table,
		      database->parts[database->part_count - 1].suffix, insert->columns);
	for (int row = 0, last = 0; row < (int)rows; row++) {
		const int first = last + 2;

		buffer_printf(&sql, "%s(?%d, ", row ? ", " : "", last + 1);
		for (const char *at = insert->values; *at; at++) {
			buffer_putc(&sql, *at);
			if (*at != '?')
				continue;

			const int number = first + *++at - 'a';

			buffer_printf(&sql, "%d", number);
			last = number > last ? number : last;
		}
		buffer_putc(&sql, ')');
	}
	check(database,
	      sqlite3_prepare_v2(database->connection, buffer_text(&sql), -1, &statement, NULL));
	return statement;
}

int rocpd_open(struct rocpd_database *database, const struct task *task, const char *path,
	       struct failure *why)
{
	struct output file;

	/* SQLite would make the file readable by all. */
	output_open(&file, task, path);
	*database = (struct rocpd_database){.error = output_close(&file), .why = why};
	check(database, sqlite3_open_v2(path, &database->connection,
					SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, "unix-none"));
	execute(database, settings);
	if (!database->error)
		check(database,
		      sqlite3_create_function(database->connection, "real_of_bits", 1, SQLITE_UTF8,
					      NULL, real_of_bits, NULL, NULL));
	return database->error;
}

static void insert_waiting(struct rocpd_database *database, enum rocpd_row row)
{
	struct rocpd_table *table = &database->tables[row];
	const bool is_batch = table->waiting == BATCH_ROWS;
	sqlite3_stmt **insert = is_batch ? &table->insert_batch : &table->insert_one;
	const int64_t *number = (const void *)table->numbers.data;
	const char *text = table->texts.data;

	if (table->waiting && !*insert && !database->error)
		*insert = prepare(database, &inserts[row], is_batch ? BATCH_ROWS : 1);
	for (int bound = 0; table->waiting && !database->error;) {
		for (size_t i = 0; i < table->numbers_per_row; i++)
			sqlite3_bind_int64(*insert, ++bound, *number++);
		for (size_t i = 0; i < table->texts_per_row; i++) {
			const size_t length = strlen(text);

			sqlite3_bind_text(*insert, ++bound, text, (int)length, SQLITE_STATIC);
			text += length + 1;
		}
		if (--table->waiting && is_batch)
			continue;
		check(database, sqlite3_step(*insert));
		sqlite3_reset(*insert);
		bound = 0;
	}
	table->waiting = table->numbers.size = table->texts.size = 0;
}

static void end_part(struct rocpd_database *database)
{
	for (enum rocpd_row row = 0; row < ROW_KIND_COUNT; row++) {
		struct rocpd_table *table = &database->tables[row];

		insert_waiting(database, row);
		sqlite3_finalize(table->insert_one);
		sqlite3_finalize(table->insert_batch);
		buffer_free(&table->numbers);
		buffer_free(&table->texts);
		*table = (struct rocpd_table){.last_id = table->last_id};
	}
}

void rocpd_begin_part(struct rocpd_database *database, int64_t node)
{
	const struct rocpd_part part = rocpd_new_part(node);
	const char *const tags[][2] = {{"schema_version", "3.0.0"},   {"schema_version_major", "3"},
				       {"schema_version_minor", "0"}, {"schema_version_patch", "0"},
				       {"uuid", part.suffix},	      {"guid", part.guid}};
	SCOPED_BUFFER sql = {0};

	end_part(database);
	*ARRAY_PUSH(database->parts, database->part_count) = part;
	rocpd_tables(&sql, &part);
	execute(database, buffer_text(&sql));
	for (size_t i = 0; i < COUNT_OF(tags); i++)
		rocpd_insert(database, ROW_METADATA, NOTHING, tags[i], COUNT_OF(tags[i]));
}

int rocpd_close(struct rocpd_database *database)
{
	SCOPED_BUFFER sql = {0};

	end_part(database);
	rocpd_views(&sql, database->parts, database->part_count);
	buffer_puts(&sql, "COMMIT");
	execute(database, buffer_text(&sql));
	check(database, sqlite3_close(database->connection));
	free(database->parts);
	return database->error;
}

int64_t rocpd_insert(struct rocpd_database *database, enum rocpd_row row, const int64_t *numbers,
		     size_t number_count, const char *const *texts, size_t text_count)
{
	struct rocpd_table *table = &database->tables[row];
	const int64_t id = ++table->last_id;

	table->numbers_per_row = 1 + number_count;
	table->texts_per_row = text_count;
	buffer_append(&table->numbers, &id, sizeof(id));
	if (number_count)
		buffer_append(&table->numbers, numbers, number_count * sizeof(*numbers));
	for (size_t i = 0; i < text_count; i++)
		buffer_append(&table->texts, texts[i], strlen(texts[i]) + 1);
	if (++table->waiting == BATCH_ROWS)
		insert_waiting(database, row);
	return id;
}
