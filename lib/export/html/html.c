/*
 * report.html: one file that needs nothing else. Sentences and tables are plain HTML. The charts
 * are drawn by the scripts in web/ from one JSON object, whose size does not follow the job's.
 */
#include "lib/export/html/assets.h"
#include "lib/export/html/charts.h"
#include "lib/export/html/lanes.h"
#include "lib/export/html/story.h"
#include "lib/export/html/survey.h"
#include "lib/export/html/tables.h"
#include "lib/reports/window_totals.h"
#include "lib/stacks/profile.h"
#include "lib/timeline/output.h"

/* Whatever got into the page, a browser would fetch and send nothing. */
#define POLICY \
	"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:"

static int put_timeline(struct sheet *sheet, const struct grid_rows *rows,
			const struct findings *findings)
{
	struct analysis *analysis = sheet->analysed->analysis;
	const struct covered covered = analysis_covered(analysis);
	SCOPED_BUFFER causes = {0}, path = {0};
	const int is_drawn = analysis_render_causes(analysis, &causes)
				     ?: analysis_render_path(analysis, &path) ?: put_lanes(sheet, rows);

	if (is_drawn < 0)
		return is_drawn;
	if (is_drawn) {
		begin_section(sheet, "timeline", "Timeline", "");
		buffer_puts(&sheet->body, "<figure id=\"lanes\"></figure>");
		put_folded_table(&sheet->body, "Causes, by what mending each would gain", "causes",
				 buffer_text(&causes));
		put_folded_table(&sheet->body, "The critical path", "path", buffer_text(&path));
		buffer_puts(&sheet->body, END_SECTION);
	}
	/* Start-up alone is no reason to show it. */
	if ((double)(is_drawn ? covered.to_ns - covered.from_ns : 0) <
	    (covered.is_cut ? 0.95 : 0.5) * (double)findings->work_ns) {
		begin_section(sheet, "whole", "Whole run",
			      is_drawn ? "The timeline covers only the part that is marked here."
				       : "");
		buffer_puts(&sheet->body, "<figure id=\"overview\"></figure>" END_SECTION);
	}
	return 0;
}

static void put_messages(struct sheet *sheet, const struct findings *findings)
{
	const bool has_matrix = put_matrix(sheet);
	SCOPED_BUFFER comms = {0};

	if (!has_matrix && !findings->has_sizes)
		return;
	begin_section(sheet, "messages", "Messages", "");
	buffer_printf(&sheet->body, "<div class=\"pair\">%s%s</div>",
		      has_matrix ? "<figure id=\"matrix\"></figure>" : "",
		      findings->has_sizes ? "<figure id=\"sizes\"></figure>" : "");
	sheet_table(sheet, "comms", render_comms, &comms);
	put_folded_table(&sheet->body, "Communicators", "comms", comms.data);
	buffer_puts(&sheet->body, END_SECTION);
}

static void put_table_section(struct sheet *sheet, const char *file,
			      void (*render)(const struct view *view, struct buffer *out),
			      const char *title, const char *lead)
{
	SCOPED_BUFFER text = {0};

	sheet_table(sheet, file, render, &text);
	if (!table_has_rows(text.data))
		return;
	begin_section(sheet, file, title, lead);
	put_table(&sheet->body, file, text.data);
	buffer_puts(&sheet->body, END_SECTION);
}

static int put_profile(struct sheet *sheet, struct failure *why)
{
	SCOPED_BUFFER profile = {0};
	/* The survey's pass has been all of this stage's progress. */
	task_begin_stage(sheet->exporting->task, 0);

	const int error =
		profile_report(sheet->exporting->task, &sheet->exporting->window, &profile, why);

	if (!error && put_flame(sheet, buffer_text(&profile))) {
		begin_section(
			sheet, "profile", "Flame graph",
			"By the wall clock, with callers on top. Choose a frame to widen it, or the top one for all threads.");
		buffer_puts(&sheet->body, "<figure id=\"flame\"></figure>" END_SECTION);
	}
	return error;
}

static void put_devices(struct sheet *sheet, const struct findings *findings)
{
	const char *devices = sheet_file(sheet, "devices");

	if (!table_has_rows(devices) && !findings->has_counters)
		return;
	begin_section(sheet, "devices", table_has_rows(devices) ? "Devices" : "Counters", "");
	if (table_has_rows(devices))
		put_table(&sheet->body, "devices", devices);
	buffer_puts(&sheet->body,
		    findings->has_counters ? "<figure id=\"counters\"></figure>" : "");
	put_folded_table(&sheet->body, "Counters of the whole session", "counters",
			 sheet_file(sheet, "counters"));
	buffer_puts(&sheet->body, END_SECTION);
}

static void put_more_tables(struct sheet *sheet)
{
	static const struct {
		const char *file, *title;
		void (*render)(const struct view *view, struct buffer *out);
	} tables[] = {{"calls", "Calls", render_calls},
		      {"copies", "Copies", render_copies},
		      {"ranks", "Processes", render_ranks}};

	begin_section(sheet, "more", "More", "");
	for (size_t i = 0; i < COUNT_OF(tables); i++) {
		SCOPED_BUFFER text = {0};

		sheet_table(sheet, tables[i].file, tables[i].render, &text);
		put_folded_table(&sheet->body, tables[i].title, tables[i].file, text.data);
	}
	buffer_puts(&sheet->body, END_SECTION);
}

static int put_findings(struct sheet *sheet, const struct grid_rows *rows, struct failure *why)
{
	struct findings findings = {0};
	int error = put_survey(sheet, rows, &findings) ?: put_timeline(sheet, rows, &findings);

	if (error)
		return error;
	if (put_steps(sheet)) {
		begin_section(sheet, "steps", "Steps", "");
		buffer_puts(&sheet->body, "<figure id=\"step-times\"></figure>" END_SECTION);
	}
	put_messages(sheet, &findings);
	put_table_section(sheet, "kernels", render_kernels, "Kernels",
			  "Time on the devices, added up over all ranks.");
	put_table_section(sheet, "sites", render_sites, "Sites",
			  "Time in calls to the runtimes, by the line that made them.");
	put_table_section(sheet, "ranges", render_ranges, "Ranges",
			  "Time in the program's own ranges.");
	error = findings.has_samples ? put_profile(sheet, why) : 0;
	put_devices(sheet, &findings);
	return error;
}

static int put_sections(struct sheet *sheet, struct failure *why)
{
	put_heading(sheet);
	if (is_in_trouble(sheet))
		put_trouble_notice(sheet);

	int error = put_why(sheet);

	if (error)
		return error;

	struct grid_rows rows = grid_rows_of(sheet);

	buffer_puts(&sheet->data, "\"rows\":");
	grid_put_rows(&sheet->data, &rows);
	put_alerts(sheet);
	if (is_in_trouble(sheet))
		put_hang(sheet);
	error = put_findings(sheet, &rows, why);
	if (!is_in_trouble(sheet))
		put_hang(sheet);
	put_more_tables(sheet);
	free(rows.items);
	return error;
}

static int save(struct sheet *sheet, const char *path)
{
	const struct task *task = sheet->exporting->task;
	struct output output;

	output_open(&output, task, path);
	buffer_printf(&output.pending,
		      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
		      "<meta http-equiv=\"Content-Security-Policy\" content=\"" POLICY "\">\n"
		      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
		      "<link rel=\"icon\" href=\"data:,\"><title>%s - gputrace</title>\n"
		      "<style>\n%s</style></head>\n"
		      "<body><nav><b>gputrace</b>%s</nav>\n<main>%s"
		      "<noscript><p class=\"note\">The charts need JavaScript.</p></noscript>\n"
		      "<footer>Made by gputrace " GPUTRACE_VERSION "</footer></main>\n"
		      "<script type=\"application/json\" id=\"data\">{%s}</script>\n"
		      "<script type=\"module\">\n%s</script></body></html>\n",
		      task->session, report_style, buffer_text(&sheet->menu),
		      buffer_text(&sheet->body), buffer_text(&sheet->data), report_script);
	return output_close(&output);
}

/* The session's own tables also count what `keep` has trimmed, and cost nothing. */
static int count_window(struct sheet *sheet)
{
	struct exporting *exporting = sheet->exporting;

	if (exporting->briefing->files.count &&
	    windows_are_equal(&exporting->window, &WHOLE_SESSION))
		return 0;
	/* As for the analysis, this pass is not the stage's progress. */
	return window_totals(&exporting->analysing, &exporting->window, &sheet->counted);
}

static int html_write(struct exporting *exporting, const char *path, struct failure *why)
{
	struct sheet sheet = {.exporting = exporting};
	const int error = exporting_analysed(exporting, &sheet.analysed)
				  ?: count_window(&sheet) ?: put_sections(&sheet, why) ?: save(&sheet, path);

	if (sheet.counted)
		summary_free(sheet.counted);
	buffer_free(&sheet.menu);
	buffer_free(&sheet.body);
	buffer_free(&sheet.data);
	return error;
}

static const char *const files[] = {"status",	"kernels",  "calls",	 "ranges", "copies",
				    "sites",	"messages", "comms",	 "ranks",  "devices",
				    "counters", "hang",	    "waits.dot", "stacks", NULL};

const struct export_writer html_writer = {html_write, .effort = 1, .needs_no_timeline = true,
					  .is_briefed = true, .files = files};
