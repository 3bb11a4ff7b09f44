#include "lib/export/html/story.h"

#include <ctype.h>
#include <sys/param.h>
#include <time.h>

#include "lib/abi/clock.h"
#include "lib/client/client.h"
#include "lib/export/html/tables.h"
#include "lib/text/escape.h"
#include "lib/text/units.h"
#include "lib/views/sums.h"

#define LINE_CHARACTERS 2000
#define VERDICT_CHARACTERS 200

static void put_line(struct buffer *out, const char *line, size_t most)
{
	const size_t whole = strcspn(line, "\n"), size = size_of_characters(line, whole, most);

	put_html_escaped(out, line, size);
	buffer_puts(out, size < whole ? "..." : "");
}

static void put_fact(struct buffer *out, size_t count, const char *noun)
{
	buffer_printf(out, "<li><b>%zu</b> %s%s", count, noun, count == 1 ? "" : "s");
}

static void put_job(struct sheet *sheet)
{
	const struct task *task = sheet->exporting->task;
	const struct view view = {task->session, sheet->counted ?: task->totals, .rank = ALL_RANKS};
	size_t count;
	SCOPED const struct process_row **processes = sorted_processes(&view, &count);
	struct map ranks = {0}, hosts = {0};

	for (size_t i = 0; i < count; i++) {
		map_get(&ranks, &processes[i]->info.rank, sizeof(int32_t), 1);
		map_get(&hosts, processes[i]->info.host->text, processes[i]->info.host->length, 1);
	}
	buffer_puts(&sheet->body, "<header><h1>");
	put_html_name(&sheet->body,
		      count ? processes[0]->info.command->text : "No process was traced");
	buffer_printf(&sheet->body, "</h1><ul class=\"facts\"><li>session <b>%s</b>",
		      task->session);
	put_fact(&sheet->body, ranks.count, "rank");
	put_fact(&sheet->body, hosts.count, "host");
	buffer_printf(&sheet->body, "<li><b>%s</b> events",
		      readable_count((double)view.summary->events).text);
	map_free(&ranks);
	map_free(&hosts);
}

static void put_window(struct buffer *out, const struct window *window)
{
	if (window->from_ns != INT64_MIN)
		buffer_printf(out, "<li>from <b>%.3f s</b>", (double)window->from_ns / NS_PER_S);
	if (window->to_ns != INT64_MAX)
		buffer_printf(out, "<li>to <b>%.3f s</b>", (double)window->to_ns / NS_PER_S);
	if (!window->ranks.count)
		return;
	buffer_puts(out, "<li>tables and charts show only ranks <b>");
	format_ranks(out, &window->ranks);
	buffer_puts(out, "</b>");
}

/* What the reader must know before trusting the rest. */
static void put_gaps(struct buffer *out, const char *status)
{
	static const char *const gaps[][2] = {
		{"lost", "events were lost"},
		{"damaged", "events are damaged"},
		{"newer", "events need a later gputrace"},
		{"trimmed", "old events were trimmed"},
		{"ranks_absent", "ranks are not traced"},
	};
	SCOPED char *unseen = status_value(status, "unseen");

	for (size_t i = 0; i < COUNT_OF(gaps); i++)
		if (status_number(status, gaps[i][0]) > 0)
			buffer_printf(out, "<li class=\"warning\"><b>%s</b> %s",
				      readable_count(status_number(status, gaps[i][0])).text,
				      gaps[i][1]);
	if (unseen)
		buffer_printf(out, "<li class=\"warning\">some of <b>%s</b> could not be seen",
			      unseen);
}

void put_heading(struct sheet *sheet)
{
	const time_t epoch = sheet->exporting->task->epoch_ns / NS_PER_S;
	struct tm civil;
	char date[64];

	strftime(date, sizeof(date), "%F %R UTC", gmtime_r(&epoch, &civil));
	put_job(sheet);
	buffer_printf(&sheet->body, "<li>time 0 is <b>%s</b>", date);
	put_window(&sheet->body, &sheet->exporting->window);
	put_gaps(&sheet->body, sheet_file(sheet, "status"));
	buffer_puts(&sheet->body, "</ul></header>\n");
}

/* Under a verdict, the lines that begin with a percentage are the first rows of `causes`. */
static void put_sentences(struct buffer *out, const char *lines, bool are_causes)
{
	size_t cause = 0;

	for (const char *line = lines; *line; line = next_line(line)) {
		char *rest;
		const long percent = strtol(line, &rest, 10);

		if (rest == line || strncmp(rest, "%: ", strlen("%: ")) != 0) {
			buffer_printf(out, "<p class=\"%s\">",
				      line == lines  ? "pace"
				      : *line == ' ' ? "sequel"
						     : "note");
			put_line(out, line + strspn(line, " "), LINE_CHARACTERS);
			continue;
		}
		buffer_puts(out, "<p class=\"share\"");
		if (are_causes)
			buffer_printf(out, " data-cause=\"%zu\"", cause++);
		buffer_printf(out, "><b>%ld%%</b> <span>", percent);
		put_line(out, rest + strlen("%: "), LINE_CHARACTERS);
		buffer_puts(out, "</span>");
	}
}

static void put_efficiency(struct buffer *out, const char *lines)
{
	buffer_puts(out, *lines ? "<dl class=\"efficiency\"><p>Efficiency</p>" : "<dl hidden>");
	for (const char *line = lines; *line; line = next_line(line)) {
		const double percent = 100 * strtod(strchr(line, ' '), NULL);

		buffer_puts(out, "<dt>");
		for (const char *at = line; *at != ' '; at++)
			buffer_putc(out, *at == '_' ? ' ' : *at);
		buffer_printf(out, "<dd><i style=\"--share:%.0f%%\"></i>%.0f%%", percent, percent);
	}
	buffer_puts(out, "</dl>");
}

int put_why(struct sheet *sheet)
{
	struct analysis *analysis = sheet->analysed->analysis;
	SCOPED_BUFFER why = {0}, efficiency = {0};
	struct buffer *out = &sheet->body;
	struct verdict verdict;
	const int error = analysis_verdict(analysis, &verdict)
				  ?: analysis_render_why(analysis, &why)
				  ?: analysis_render_efficiency(analysis, &efficiency);

	if (error)
		return error;
	begin_section(sheet, "why", "Why", "");
	buffer_printf(out, "<div class=\"card %s\"><div><h3 class=\"verdict\">",
		      verdict.kind > VERDICT_NONE ? "slowed" : "");
	put_line(out, buffer_text(&why), VERDICT_CHARACTERS);
	buffer_puts(out, verdict.kind == VERDICT_NONE ? ": no cause is worth 5% of the time</h3>"
						      : "</h3>");
	put_sentences(out, next_line(why.data), verdict.kind > VERDICT_NONE);
	buffer_puts(out, "</div>");
	put_efficiency(out, buffer_text(&efficiency));
	buffer_puts(out, "</div>" END_SECTION);
	return 0;
}

static void put_alert(struct buffer *out, const struct ledger_row *row)
{
	SCOPED_BUFFER text = {0};
	const bool is_relief = row->kind == ALERT_RESUMED || row->kind == ALERT_RECOVERED;

	buffer_printf(out, "\n<li data-ts=\"%jd\"><b class=\"%s\">%s</b><div><small>at %s",
		      (intmax_t)row->ts, is_relief ? "relief" : "alarm",
		      alert_kind_names[row->kind], readable_duration((double)row->ts).text);
	buffer_puts(out, *row->ranks ? " &middot; ranks " : "");
	put_html_name(out, row->ranks);
	buffer_puts(out, *row->site ? " &middot; " : "");
	put_html_name(out, row->site);
	buffer_puts(out, "</small>");
	escape_plain(&text, row->text);
	put_line(out, buffer_text(&text), LINE_CHARACTERS);
	buffer_puts(out, "</div>");
}

void put_alerts(struct sheet *sheet)
{
	const struct ledger *ledger = &sheet->exporting->briefing->alerts;
	const size_t start = sheet->body.size;
	size_t shown = 0;

	begin_section(sheet, "alerts", "Alerts", ledger->count ? "" : "None.");
	buffer_puts(&sheet->body, "<ol class=\"alerts\">");
	for (; shown < ledger->count && sheet->body.size - start < TABLE_BYTES; shown++)
		if (!ledger->rows[shown].is_hidden)
			put_alert(&sheet->body, &ledger->rows[shown]);
	buffer_puts(&sheet->body, "</ol>");
	if (shown < ledger->count)
		buffer_puts(
			&sheet->body,
			"<p class=\"note\">The session's file <code>alerts</code> has later ones.</p>");
	buffer_puts(&sheet->body, END_SECTION);
}

bool is_in_trouble(const struct sheet *sheet)
{
	const struct ledger *ledger = &sheet->exporting->briefing->alerts;
	const struct ledger_row *row =
		ledger_find(ledger, ledger->postmortem_kind, ledger->postmortem_key);

	return hang_tells_of_trouble(sheet_file(sheet, "hang")) ||
	       (row && (row->kind != ALERT_HANG || ledger_standing(ledger, ALERT_HANG, row->job)));
}

void put_trouble_notice(struct sheet *sheet)
{
	buffer_printf(&sheet->body, "<a class=\"trouble\" href=\"#hang\">%s</a>\n",
		      hang_tells_of_trouble(sheet_file(sheet, "hang"))
			      ? "The job is stuck: see who holds it up."
		      : sheet->exporting->briefing->alerts.postmortem_kind == ALERT_HANG
			      ? "The job hung: see who held it up."
			      : "The job did not end well: see the postmortem.");
}

/* Up to a blank line it is sentences. Returns what follows that. */
static const char *put_account(struct buffer *out, const char *line)
{
	const size_t start = out->size;

	for (const char *first = line; *line && *line != '\n'; line = next_line(line)) {
		if (out->size - start > TEXT_BYTES)
			continue;
		buffer_puts(out, line == first ? "<h3 class=\"verdict\">" : "<p>");
		put_line(out, line, line == first ? VERDICT_CHARACTERS : LINE_CHARACTERS);
		buffer_puts(out, line == first ? "</h3>" : "</p>");
	}
	return line;
}

/* Each paragraph is a stack under its heading. The first ones, which matter most, are unfolded. */
static void put_stacks(struct buffer *out, const char *line)
{
	const size_t start = out->size;

	for (size_t count = 0; *(line += strspn(line, "\n")) && out->size - start < TEXT_BYTES;
	     count++) {
		buffer_printf(out, "<details class=\"stack\"%s><summary>",
			      count < 3 ? " open" : "");
		put_line(out, line, LINE_CHARACTERS);
		buffer_puts(out, "</summary><pre>");
		for (line = next_line(line); *line == ' ' && out->size - start < TEXT_BYTES;
		     line = next_line(line)) {
			put_line(out, line + strspn(line, " "), NAME_CHARACTERS);
			buffer_putc(out, '\n');
		}
		buffer_puts(out, "</pre></details>\n");
	}
	if (*line)
		buffer_puts(
			out,
			"<p class=\"note\">The session's files <code>stacks</code> and <code>postmortem</code> have the rest.</p>");
}

/* The stored texts may come from an archive, which anyone can have written. */
static const char *as_utf8(struct buffer *copy, const struct buffer *stored)
{
	SCOPED char *text = must_format("%.*s", (int)stored->size, stored->data ?: "");

	escape_utf8(copy, text);
	return buffer_text(copy);
}

void put_hang(struct sheet *sheet)
{
	const struct ledger *ledger = &sheet->exporting->briefing->alerts;
	const char *hang = sheet_file(sheet, "hang");
	const bool stands = hang_tells_of_trouble(hang);
	SCOPED_BUFFER postmortem = {0}, old_graph = {0};
	const char *account = stands ? hang : as_utf8(&postmortem, &ledger->postmortem);
	const char *graph = stands ? sheet_file(sheet, "waits.dot")
				   : as_utf8(&old_graph, &ledger->postmortem_graph);

	if (!*account)
		return;
	if (!strncmp(account, "none\n", strlen("none\n")))
		account = next_line(account);
	begin_section(sheet, "hang",
		      stands || ledger->postmortem_kind == ALERT_HANG ? "Hang" : "Postmortem",
		      stands ? "" : "As it was at the time of its alert.");
	buffer_puts(&sheet->body, "<div class=\"card stuck\"><div>");
	account = put_account(&sheet->body, account);
	buffer_puts(&sheet->body, "</div></div>");
	if (*graph) {
		buffer_puts(&sheet->body, "<figure id=\"waits\"></figure>");
		buffer_puts(&sheet->data, ",\n\"waits\":");
		put_json_escaped(&sheet->data, graph,
				 size_of_characters(graph, strlen(graph), TEXT_BYTES));
	}
	put_stacks(&sheet->body, stands ? sheet_file(sheet, "stacks") : account);
	buffer_puts(&sheet->body, END_SECTION);
}
