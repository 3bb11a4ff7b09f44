#include "lib/export/rocpd/schema.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/io.h"
#include "lib/base/memory.h"

/*
 * ROCm's reader compares each table with its own, down to the quotes in a default or a check and
 * the order of the foreign keys. @ stands for a part's suffix.
 */
/* clang-format off */
#define REFERENCES(table) " REFERENCES rocpd_" table "@ (id) ON UPDATE CASCADE"
#define MAY_LINK(column, table) ", " column " INTEGER" REFERENCES(table)
#define LATE_LINK(column, table) ", FOREIGN KEY (" column ")" REFERENCES(table)
#define CHOICE(column, words) ", " column " TEXT CHECK (\"" column "\" IN (" words "))"
#define LINK(column, table) MAY_LINK(column, table) " NOT NULL"
#define JSON(column) ", " column " JSONB NOT NULL DEFAULT \"{}\""
#define EXTDATA JSON("extdata")
#define IN_PROCESS LINK("nid", "info_node") LINK("pid", "info_process")
#define MAY_QUEUE ", queue_id INTEGER" MAY_LINK("stream_id", "info_stream")
#define LATE_QUEUE LATE_LINK("queue_id", "info_queue")
#define LATE_EVENT LATE_LINK("event_id", "event")
#define MAY_EVENT MAY_LINK("event_id", "event")
#define SPAN ", start BIGINT NOT NULL, \"end\" BIGINT NOT NULL"
#define AXES(column) \
	", " column "_x INTEGER NOT NULL, " column "_y INTEGER NOT NULL, " column "_z INTEGER NOT NULL"

/* The columns that follow `id` and `guid`. Readers want every table, even an empty one. */
static const struct {
	const char *name, *columns;
} tables[] = {
	{"string", ", string TEXT NOT NULL UNIQUE"},
	{"info_node", ", hash BIGINT NOT NULL UNIQUE, machine_id TEXT NOT NULL UNIQUE"
		", system_name TEXT, hostname TEXT, \"release\" TEXT, version TEXT"
		", hardware_name TEXT, domain_name TEXT"},
	{"info_process", LINK("nid", "info_node") ", ppid INTEGER, pid INTEGER NOT NULL"
		", init BIGINT, fini BIGINT, start BIGINT, \"end\" BIGINT, command TEXT"
		JSON("environment") EXTDATA},
	{"info_thread", LINK("nid", "info_node") ", ppid INTEGER" LINK("pid", "info_process")
		", tid INTEGER NOT NULL, name TEXT, start BIGINT, \"end\" BIGINT" EXTDATA},
	{"info_agent", IN_PROCESS CHOICE("type", "'CPU', 'GPU'")
		", absolute_index INTEGER, logical_index INTEGER"
		", type_index INTEGER, uuid INTEGER, name TEXT, model_name TEXT, vendor_name TEXT"
		", product_name TEXT, user_name TEXT" EXTDATA},
	{"info_queue", IN_PROCESS ", name TEXT" EXTDATA},
	{"info_stream", IN_PROCESS ", name TEXT" EXTDATA},
	{"info_pmc", IN_PROCESS MAY_LINK("agent_id", "info_agent")
		CHOICE("target_arch", "'CPU', 'GPU'")
		", event_code INT, instance_id INTEGER, name TEXT NOT NULL, symbol TEXT NOT NULL"
		", description TEXT, long_description TEXT DEFAULT \"\", component TEXT"
		", units TEXT DEFAULT \"\"" CHOICE("value_type", "'ABS', 'ACCUM', 'RELATIVE'")
		", block TEXT, expression TEXT, is_constant INTEGER, is_derived INTEGER" EXTDATA},
	{"info_code_object", IN_PROCESS MAY_LINK("agent_id", "info_agent") ", uri TEXT"
		", load_base BIGINT, load_size BIGINT, load_delta BIGINT"
		CHOICE("storage_type", "'FILE', 'MEMORY'") EXTDATA},
	{"info_kernel_symbol", IN_PROCESS LINK("code_object_id", "info_code_object")
		", kernel_name TEXT, display_name TEXT, kernel_object INTEGER"
		", kernarg_segment_size INTEGER, kernarg_segment_alignment INTEGER"
		", group_segment_size INTEGER, private_segment_size INTEGER, sgpr_count INTEGER"
		", arch_vgpr_count INTEGER, accum_vgpr_count INTEGER" EXTDATA},
	{"track", LINK("nid", "info_node") MAY_LINK("pid", "info_process")
		MAY_LINK("tid", "info_thread") MAY_LINK("name_id", "string") EXTDATA},
	{"event", MAY_LINK("category_id", "string") ", stack_id INTEGER, parent_stack_id INTEGER"
		", correlation_id INTEGER" JSON("call_stack") JSON("line_info") EXTDATA},
	{"arg", LINK("event_id", "event") ", position INTEGER NOT NULL, type TEXT NOT NULL"
		", name TEXT NOT NULL, value TEXT" EXTDATA},
	{"pmc_event", ", event_id INTEGER" LINK("pmc_id", "info_pmc") ", value REAL DEFAULT 0.0"
		", extdata JSONB DEFAULT \"{}\"" LATE_EVENT},
	{"region", IN_PROCESS LINK("tid", "info_thread") SPAN LINK("name_id", "string") MAY_EVENT
		EXTDATA},
	{"sample", LINK("track_id", "track") ", timestamp BIGINT NOT NULL" MAY_EVENT EXTDATA},
	{"kernel_dispatch", IN_PROCESS MAY_LINK("tid", "info_thread") LINK("agent_id", "info_agent")
		LINK("kernel_id", "info_kernel_symbol") ", dispatch_id INTEGER NOT NULL"
		LINK("queue_id", "info_queue") LINK("stream_id", "info_stream") SPAN
		", private_segment_size INTEGER, group_segment_size INTEGER" AXES("workgroup_size")
		AXES("grid_size") MAY_LINK("region_name_id", "string") MAY_EVENT EXTDATA},
	{"memory_copy", IN_PROCESS MAY_LINK("tid", "info_thread") SPAN LINK("name_id", "string")
		MAY_LINK("dst_agent_id", "info_agent") ", dst_address INTEGER"
		MAY_LINK("src_agent_id", "info_agent") ", src_address INTEGER, size INTEGER NOT NULL"
		MAY_QUEUE ", region_name_id INTEGER, event_id INTEGER" EXTDATA LATE_QUEUE
		LATE_LINK("region_name_id", "string") LATE_EVENT},
	{"memory_allocate", IN_PROCESS MAY_LINK("tid", "info_thread")
		MAY_LINK("agent_id", "info_agent")
		CHOICE("type", "'ALLOC', 'FREE', 'REALLOC', 'RECLAIM'")
		CHOICE("level", "'REAL', 'VIRTUAL', 'SCRATCH'") SPAN
		", address INTEGER, size INTEGER NOT NULL" MAY_QUEUE ", event_id INTEGER" EXTDATA
		LATE_QUEUE LATE_EVENT},
};

/*
 * ROCm's reader refuses a view whose name it does not know. In one, `x` is the row that it shows,
 * and # stands for the part's node.
 */
#define NID(column) "ifnull(#, " column ") AS nid"
#define JOIN(table, alias, column) "\n JOIN rocpd_" table "@ " alias " ON " alias ".id = " column
#define JOIN_SOURCE(owner) \
	JOIN("event", "e", "x.event_id") JOIN("string", "c", "e.category_id") \
	JOIN("info_thread", "t", owner ".tid") JOIN("info_process", "p", owner ".pid")
#define JOIN_QUEUE JOIN("info_queue", "q", "x.queue_id") JOIN("info_stream", "st", "x.stream_id")
#define TIMES ", x.start, x.\"end\", x.\"end\" - x.start AS duration"
#define STACK ", e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id"
#define EVENT ", x.event_id" STACK ", e.extdata, e.call_stack, e.line_info"
#define AGENT(alias, prefix) \
	", " alias ".absolute_index AS " prefix "_abs_index" \
	", " alias ".logical_index AS " prefix "_log_index" \
	", " alias ".type_index AS " prefix "_type_index, " alias ".type AS " prefix "_type"
#define MACHINE \
	NID("n.id") ", n.machine_id, n.system_name, n.hostname, n.\"release\" AS system_release" \
	", n.version AS system_version, p.guid, p.ppid, p.pid"
/* These two come after ROCm's columns. */
#define RANK ", json_extract(p.extdata, '$.rank') AS rank"
#define RANK_AND_ARGS RANK ", x.extdata AS args"
/* ROCm gives these in microseconds. */
#define TOP(rows) \
	"name, count(*) AS total_calls, sum(duration) / 1e3 AS total_duration" \
	", avg(duration) / 1e3 AS average" \
	", 1e2 * sum(duration) / total(sum(duration)) OVER () AS percentage" \
	"\n FROM (" rows ") GROUP BY name ORDER BY total_duration DESC"
#define DURATIONS(view) "SELECT name, duration FROM " view

static const struct {
	const char *name, *selection; /* one with an @ is repeated for each part */
} views[] = {
	{"processes", MACHINE ", p.init, p.start, p.\"end\", p.fini, p.command" RANK
		"\n FROM rocpd_info_process@ p" JOIN("info_node", "n", "p.nid")},
	{"threads", MACHINE ", t.tid, t.start, t.\"end\", t.name" RANK "\n FROM rocpd_info_thread@ t"
		JOIN("info_process", "p", "t.pid") JOIN("info_node", "n", "t.nid")},
	{"regions", "x.id, x.guid, c.string AS category, s.string AS name, " NID("x.nid")
		", p.pid, t.tid" TIMES EVENT RANK_AND_ARGS "\n FROM rocpd_region@ x"
		JOIN("string", "s", "x.name_id") JOIN_SOURCE("x")},
	{"region_args", "x.id, x.guid, " NID("x.nid") ", p.pid, a.type, a.name, a.value"
		"\n FROM rocpd_region@ x JOIN rocpd_arg@ a USING (event_id)"
		JOIN("info_process", "p", "x.pid")},
	{"samples", "x.id, x.guid, c.string AS category, s.string AS name, " NID("k.nid")
		", p.pid, t.tid, x.timestamp" EVENT RANK_AND_ARGS "\n FROM rocpd_sample@ x"
		JOIN("track", "k", "x.track_id") JOIN("string", "s", "k.name_id") JOIN_SOURCE("k")},
	{"sample_regions", "id, guid, category, name, nid, pid, tid, timestamp AS start"
		", timestamp AS \"end\", 0 AS duration, event_id, stack_id, parent_stack_id, corr_id"
		", extdata, call_stack, line_info, rank, args FROM samples"},
	{"regions_and_samples", "* FROM regions UNION ALL SELECT * FROM sample_regions"},
	{"kernels", "x.id, x.guid, t.tid, c.string AS category, r.string AS region"
		", k.display_name AS name, " NID("x.nid") ", p.pid" AGENT("a", "agent")
		", k.code_object_id"
		", x.kernel_id, x.dispatch_id, x.stream_id, x.queue_id, q.name AS queue"
		", st.name AS stream" TIMES
		", grid_size_x AS grid_x, grid_size_y AS grid_y, grid_size_z AS grid_z"
		", workgroup_size_x AS workgroup_x, workgroup_size_y AS workgroup_y"
		", workgroup_size_z AS workgroup_z, x.group_segment_size AS lds_size"
		", x.private_segment_size AS scratch_size, k.arch_vgpr_count AS vgpr_count"
		", k.accum_vgpr_count, k.sgpr_count, k.group_segment_size AS static_lds_size"
		", k.private_segment_size AS static_scratch_size" STACK RANK_AND_ARGS
		"\n FROM rocpd_kernel_dispatch@ x" JOIN("info_kernel_symbol", "k", "x.kernel_id")
		JOIN("info_agent", "a", "x.agent_id") JOIN("string", "r", "x.region_name_id")
		JOIN_QUEUE JOIN_SOURCE("x")},
	{"memory_copies", "x.id, x.guid, c.string AS category, " NID("x.nid") ", p.pid, t.tid"
		TIMES ", s.string AS name, r.string AS region_name, x.stream_id, x.queue_id"
		", st.name AS stream_name, q.name AS queue_name, x.size"
		", dst.name AS dst_device" AGENT("dst", "dst_agent") ", x.dst_address"
		", src.name AS src_device" AGENT("src", "src_agent") ", x.src_address"
		STACK RANK_AND_ARGS "\n FROM rocpd_memory_copy@ x" JOIN("string", "s", "x.name_id")
		JOIN("string", "r", "x.region_name_id") JOIN("info_agent", "dst", "x.dst_agent_id")
		JOIN("info_agent", "src", "x.src_agent_id") JOIN_QUEUE JOIN_SOURCE("x")},
	{"top_kernels", TOP(DURATIONS("kernels"))},
	{"top", TOP(DURATIONS("kernels") " UNION ALL " DURATIONS("memory_copies") " UNION ALL "
		DURATIONS("regions"))},
};
/* clang-format on */

struct rocpd_part rocpd_new_part(int64_t node)
{
	const uint64_t high = random_id(), low = random_id();
	struct rocpd_part part = {.suffix = "_", .node = node};

	snprintf(part.guid, sizeof(part.guid), "%08x-%04x-4%03x-8%03x-%012" PRIx64,
		 (unsigned)(high >> 32), (unsigned)(high >> 16 & 0xffff), (unsigned)(high & 0xfff),
		 (unsigned)(low & 0xfff), low >> 16);
	memcpy(part.suffix + 1, part.guid, sizeof(part.guid));
	for (char *dash; (dash = strchr(part.suffix, '-'));)
		*dash = '_';
	return part;
}

static void expand(struct buffer *out, const char *sql, const struct rocpd_part *part)
{
	for (; *sql; sql++) {
		if (*sql == '@')
			buffer_puts(out, part->suffix);
		else if (*sql == '#')
			buffer_printf(out, "nullif(%" PRId64 ", 0)", part->node);
		else
			buffer_putc(out, *sql);
	}
}

void rocpd_tables(struct buffer *out, const struct rocpd_part *part)
{
	SCOPED_BUFFER sql = {0};

	buffer_puts(&sql, "CREATE TABLE rocpd_metadata@ (id INTEGER NOT NULL PRIMARY KEY"
			  ", tag TEXT NOT NULL, value TEXT NOT NULL);");
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		buffer_printf(&sql,
			      "CREATE TABLE rocpd_%s@ (id INTEGER NOT NULL PRIMARY KEY"
			      ", guid TEXT NOT NULL DEFAULT \"%s\"%s);",
			      tables[i].name, part->guid, tables[i].columns);
	expand(out, buffer_text(&sql), part);
}

static void put_view(struct buffer *out, const char *name, const char *selection,
		     const struct rocpd_part *parts, size_t count)
{
	buffer_printf(out, "CREATE VIEW %s AS", name);
	for (size_t i = 0; i < (strchr(selection, '@') ? count : 1); i++) {
		buffer_puts(out, i ? "\nUNION ALL SELECT " : " SELECT ");
		expand(out, selection, &parts[i]);
	}
	buffer_putc(out, ';');
}

void rocpd_views(struct buffer *out, const struct rocpd_part *parts, size_t count)
{
	put_view(out, "rocpd_metadata", "* FROM rocpd_metadata@", parts, count);
	for (size_t i = 0; i < COUNT_OF(tables); i++) {
		SCOPED char *name = must_format("rocpd_%s", tables[i].name);
		SCOPED char *selection = must_format("* FROM %s@", name);

		put_view(out, name, selection, parts, count);
	}
	for (size_t i = 0; i < COUNT_OF(views); i++)
		put_view(out, views[i].name, views[i].selection, parts, count);
}
