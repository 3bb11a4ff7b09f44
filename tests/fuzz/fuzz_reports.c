/* A change for `whatif`, a window's name, and a block with any content, as every report. */
#include "lib/reports/analysed.h"
#include "lib/reports/costs.h"
#include "lib/reports/locate.h"
#include "lib/stacks/profile.h"
#include "tests/fuzz/fuzz.h"

static analysis_report_fn *const reports[] = {report_why,	 report_causes, report_path,
					      report_efficiency, report_steps,	report_stragglers,
					      report_whatif,	 report_costs,	profile_report};

void fuzz_set_up(void)
{
	static const char *const changes[] = {"kernel k* 2x", "range a 1.5x",
					      "ranks 0-1 like-peers",
					      "network ideal\nlatency +10us"};
	static const char *const windows[WINDOW_KIND_COUNT] = {"", "30s", "1ms-2s", "0-3"};

	for (size_t i = 0; i < COUNT_OF(changes) * COUNT_OF(reports); i++) {
		const char *change = changes[i % COUNT_OF(changes)];
		const enum window_kind kind = i % 2 ? WINDOW_WHOLE : i / 2 % WINDOW_KIND_COUNT;
		struct buffer seed = {0};

		put_number(&seed, i % COUNT_OF(reports));
		put_bytes(&seed, change, strlen(change));
		put_number(&seed, kind);
		put_bytes(&seed, windows[kind], strlen(windows[kind]));
		put_made_block(&seed);
		add_seed(&seed);
	}
}

static char *get_text(struct reader *in)
{
	const struct reader text = get_bytes(in);

	return must_format("%.*s", (int)reader_left(&text), text.at);
}

static struct summary *totals_of(const struct buffer *block)
{
	static struct block_decoder decoder;
	struct summary *totals = summary_new();
	struct block_header header;

	block_header_read(block->data, &header);
	if (!block_open(&decoder, &header, block->data + BLOCK_HEADER_BYTES))
		summary_add_block(totals, &decoder);
	return totals;
}

void fuzz_one(struct reader in)
{
	static struct buffer block;
	analysis_report_fn *const report = reports[get_below(&in, COUNT_OF(reports))];
	SCOPED char *change = get_text(&in);
	const enum window_kind kind = (enum window_kind)get_below(&in, WINDOW_KIND_COUNT);
	SCOPED char *window_text = get_text(&in);
	struct window_name name = {0};
	struct window window = WHOLE_SESSION;
	struct buffer text = {0};
	struct failure why = {""};

	if ((kind && window_name_parse(kind, window_text, &name, &why)) || !make_block(in, &block))
		return;
	empty_scratch();

	struct summary *totals = totals_of(&block);
	struct task task = {open_scratch_store((struct store_cursor){0}, NULL), "s",
			    .folder = scratch_folder(), .argument = change, .totals = totals};

	REQUIRE(!store_append(task.store, &block));
	task_begin(&task, 1);
	task_begin_stage(&task, 1);
	if (!window_bracket(totals, &name, &window, &why) &&
	    !window_locate(&task, &name, &window, &why))
		report(&task, &window, &text, &why);
	check_text(&text);
	store_close(task.store);
	summary_free(totals);
}
