#include "lib/alerts/ledger.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "lib/abi/event.h"
#include "lib/base/memory.h"
#include "lib/base/varint.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"

#define SITE_BYTES 512
#define RANKS_SPELLED_OUT 8
#define RANK_ITEMS 64
#define RANKS_BYTES 2048
/* A file that only grows cannot widen its columns later. */
#define ROW_START "%-13s %-10s %-5s %-20s "

static char *copy_cut(const char *text, size_t length, size_t most)
{
	if (length <= most)
		return must_format("%.*s", (int)length, text);
	return must_format("%.*s...", (int)whole_characters(text, most - strlen("...")), text);
}

static void row_free(struct ledger_row *row)
{
	free(row->ranks);
	free(row->site);
	free(row->text);
}

const struct ledger_row *ledger_find(const struct ledger *ledger, enum alert_kind kind,
				     uint64_t key)
{
	for (size_t i = 0; i < ledger->count; i++)
		if (ledger->rows[i].kind == kind && ledger->rows[i].key == key)
			return &ledger->rows[i];
	return NULL;
}

const struct ledger_row *ledger_standing(const struct ledger *ledger, enum alert_kind kind,
					 uint64_t job)
{
	for (size_t i = ledger->count; i--;) {
		const struct ledger_row *row = &ledger->rows[i];

		if (row->job == job && (row->kind == kind || row->kind == alert_kind_ending(kind)))
			return row->kind == kind ? row : NULL;
	}
	return NULL;
}

/* Drops the kind's hidden row, and counts the others. */
static size_t make_way(struct ledger *ledger, enum alert_kind kind)
{
	size_t kept = 0, shown = 0;

	for (size_t i = 0; i < ledger->count; i++) {
		struct ledger_row *row = &ledger->rows[i];

		if (row->kind == kind && row->is_hidden) {
			row_free(row);
			continue;
		}
		shown += row->kind == kind;
		ledger->rows[kept++] = *row;
	}
	ledger->count = kept;
	return shown;
}

/* It takes over the row's texts. Key 0 is the notice of the limit. */
static bool take_row(struct ledger *ledger, struct ledger_row row)
{
	if (ledger_find(ledger, row.kind, row.key)) {
		row_free(&row);
		return false;
	}

	const size_t shown = make_way(ledger, row.kind);

	if (!row.key && shown != LEDGER_ROWS_OF_A_KIND) {
		row_free(&row);
		return false;
	}
	if (ledger->count && row.ts < ledger->rows[ledger->count - 1].ts) {
		const int64_t later_ns = ledger->rows[ledger->count - 1].ts - row.ts;

		row.lasted_ns = MIN(row.lasted_ns + later_ns, EVENT_TIME_LIMIT);
		row.ts += later_ns;
	}
	ledger->rows = must_realloc(ledger->rows, ledger->count + 2, sizeof(row));
	if (row.key && shown == LEDGER_ROWS_OF_A_KIND)
		ledger->rows[ledger->count++] = (struct ledger_row){
			.kind = row.kind,
			.ts = row.ts,
			.ranks = must_strdup(""),
			.site = must_strdup(""),
			.text = must_format(
				"After %d rows of this kind, further ones are left out.",
				LEDGER_ROWS_OF_A_KIND)};
	row.is_hidden = row.key && shown >= LEDGER_ROWS_OF_A_KIND;
	ledger->rows[ledger->count++] = row;
	return true;
}

/* The latest hang's stands, unless that hang has cleared; else the first death's. */
static void offer_postmortem(struct ledger *ledger, const struct ledger_row *row,
			     struct reader account, struct reader graph)
{
	const char *text = (const char *)account.at;
	const size_t size = reader_left(&account);
	const struct ledger_row *held =
		ledger_find(ledger, ledger->postmortem_kind, ledger->postmortem_key);

	if (!size || (row->kind != ALERT_HANG && ledger->postmortem.size && held &&
		      (held->kind != ALERT_HANG || ledger_standing(ledger, ALERT_HANG, held->job))))
		return;
	ledger->postmortem_kind = row->kind;
	ledger->postmortem_key = row->key;
	ledger->postmortem.size = ledger->postmortem_graph.size = 0;
	if (reader_left(&graph) <= LEDGER_POSTMORTEM_BYTES)
		buffer_append(&ledger->postmortem_graph, graph.at, reader_left(&graph));
	if (size <= LEDGER_POSTMORTEM_BYTES) {
		buffer_append(&ledger->postmortem, text, size);
		return;
	}

	static const char notice[] = "\n(the rest is left out)\n";
	const char *end = memrchr(text, '\n', LEDGER_POSTMORTEM_BYTES - strlen(notice));

	buffer_append(&ledger->postmortem, text, end ? (size_t)(end - text) : 0);
	buffer_puts(&ledger->postmortem, notice);
}

static char *list_ranks(const struct alert *alert)
{
	SCOPED int32_t *sorted = must_calloc(alert->rank_count + 1, sizeof(*sorted));
	SCOPED_BUFFER text = {0};

	for (size_t i = 0; i < alert->rank_count; i++)
		sorted[i] = alert->ranks[i];

	const size_t count = sort_unique(sorted, alert->rank_count);

	for (size_t i = 0; count <= RANKS_SPELLED_OUT && i < count; i++)
		buffer_printf(&text, "%s%d", i ? "," : "", sorted[i]);
	if (count > RANKS_SPELLED_OUT)
		format_rank_list(&text, sorted, count, RANK_ITEMS);
	return must_strdup(buffer_text(&text));
}

bool ledger_add(struct ledger *ledger, const struct alert *alert, int64_t ts)
{
	const char *site = alert->site ?: "", *graph = alert->graph ?: "";
	const struct ledger_row row = {
		.kind = alert->kind,
		.key = alert->key,
		.job = alert->job,
		.ts = ts,
		.is_local = alert->is_local,
		.lasted_ns = clamp(alert->lasted_ns, 0, EVENT_TIME_LIMIT),
		.ranks = list_ranks(alert),
		.site = copy_cut(site, strlen(site), SITE_BYTES),
		.text = copy_cut(alert->text, strlen(alert->text), LEDGER_TEXT_BYTES),
	};

	if (!take_row(ledger, row))
		return false;
	if (alert->postmortem)
		offer_postmortem(ledger, &row,
				 reader_of(alert->postmortem, strlen(alert->postmortem)),
				 reader_of(graph, strlen(graph)));
	return true;
}

static const char *as_cell(struct buffer *cell, const char *text)
{
	SCOPED_BUFFER escaped = {0};

	escape_plain(&escaped, *text ? text : "-");
	for (const char *at = buffer_text(&escaped); *at; at++)
		if (*at == ' ')
			buffer_puts(cell, "\\x20");
		else
			buffer_putc(cell, *at);
	return buffer_text(cell);
}

void ledger_render_row(const struct ledger_row *row, struct buffer *out)
{
	SCOPED char *ts = must_format("%" PRId64, row->ts);
	SCOPED_BUFFER ranks = {0}, site = {0};

	buffer_printf(out, ROW_START, ts, alert_kind_names[row->kind], as_cell(&ranks, row->ranks),
		      as_cell(&site, row->site));
	escape_plain(out, *row->text ? row->text : "-");
	buffer_putc(out, '\n');
}

void ledger_render(const struct ledger *ledger, struct buffer *out)
{
	buffer_printf(out, ROW_START "TEXT\n", "TS", "KIND", "RANKS", "SITE");
	for (size_t i = 0; i < ledger->count; i++)
		if (!ledger->rows[i].is_hidden)
			ledger_render_row(&ledger->rows[i], out);
}

void ledger_encode(const struct ledger *ledger, enum ledger_rows which, struct buffer *out)
{
	SCOPED_BUFFER bytes = {0};

	for (size_t i = 0; i < ledger->count; i++) {
		const struct ledger_row *row = &ledger->rows[i];
		const bool has_postmortem =
			row->kind == ledger->postmortem_kind && row->key == ledger->postmortem_key;

		if (which == ROWS_SHARED && row->is_local)
			continue;
		bytes.size = 0;
		put_number(&bytes, row->kind);
		put_number(&bytes, row->is_local);
		put_number(&bytes, row->key);
		put_number(&bytes, row->job);
		put_signed(&bytes, row->ts);
		put_signed(&bytes, row->lasted_ns);
		put_bytes(&bytes, row->ranks, strlen(row->ranks));
		put_bytes(&bytes, row->site, strlen(row->site));
		put_bytes(&bytes, row->text, strlen(row->text));
		put_bytes(&bytes, ledger->postmortem.data,
			  has_postmortem ? ledger->postmortem.size : 0);
		if (has_postmortem && ledger->postmortem_graph.size)
			put_bytes(&bytes, ledger->postmortem_graph.data,
				  ledger->postmortem_graph.size);
		put_bytes(out, bytes.data, bytes.size);
	}
}

static char *get_text(struct reader *in, size_t most)
{
	const struct reader bytes = get_bytes(in);

	return copy_cut((const char *)bytes.at, reader_left(&bytes), most);
}

/* A later release may add kinds, and may add to the end of a row. Returns 0, 1 or -EBADMSG. */
static int merge_row(struct ledger *ledger, struct reader in, enum ledger_rows which,
		     int64_t shift_ns)
{
	const uint64_t kind = get_number(&in);
	const bool is_local = get_number(&in);

	if (in.failed)
		return -EBADMSG;
	if (kind >= ALERT_KIND_COUNT || (which == ROWS_SHARED && is_local))
		return 0;

	struct ledger_row row = {
		.kind = (enum alert_kind)kind, .key = get_number(&in), .is_local = is_local};

	row.job = get_number(&in);
	row.ts = clamp(get_between(&in, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT) + shift_ns,
		       -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	row.lasted_ns = get_between(&in, 0, EVENT_TIME_LIMIT);
	row.ranks = get_text(&in, RANKS_BYTES);
	row.site = get_text(&in, SITE_BYTES);
	row.text = get_text(&in, LEDGER_TEXT_BYTES);

	const struct reader postmortem = get_bytes(&in);
	const struct reader graph = reader_left(&in) ? get_bytes(&in) : in;

	if (in.failed) {
		row_free(&row);
		return -EBADMSG;
	}
	if (!take_row(ledger, row))
		return 0;

	SCOPED char *told =
		must_have(strndup((const char *)postmortem.at, reader_left(&postmortem)));
	SCOPED_BUFFER account = {0};

	escape_rendered(&account, told);
	offer_postmortem(ledger, &row, reader_of(account.data, account.size), graph);
	return 1;
}

int ledger_merge(struct ledger *ledger, const struct buffer *encoded, enum ledger_rows which,
		 int64_t shift_ns)
{
	struct reader in = reader_of(encoded->data, encoded->size);
	int added = 0;

	for (int rows = 0; reader_left(&in); rows++) {
		const int result = merge_row(ledger, get_bytes(&in), which, shift_ns);

		if (result < 0 || rows > 4 * ALERT_KIND_COUNT * LEDGER_ROWS_OF_A_KIND)
			return -EBADMSG;
		added += result;
	}
	return added;
}

void ledger_free(struct ledger *ledger)
{
	for (size_t i = 0; i < ledger->count; i++)
		row_free(&ledger->rows[i]);
	free(ledger->rows);
	buffer_free(&ledger->postmortem);
	buffer_free(&ledger->postmortem_graph);
	*ledger = (struct ledger){0};
}
