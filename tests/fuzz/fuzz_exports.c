/* A format, and a block with right checksums and any content. The export must succeed. */
#include "lib/export/export.h"
#include "tests/fuzz/fuzz.h"

void fuzz_set_up(void)
{
	for (unsigned i = 0; i < 4 * export_format_count; i++) {
		struct buffer seed = {0};

		put_number(&seed, i % export_format_count);
		put_made_block(&seed);
		add_seed(&seed);
	}
}

void fuzz_one(struct reader in)
{
	static struct buffer block;
	const struct export_request request = {.formats = 1U << get_below(&in, export_format_count),
					       .window = WHOLE_SESSION};
	struct task task = {NULL, "s", INT64_C(1) << 60, .folder = scratch_folder()};
	struct failure why = {"the export failed"};

	if (!make_block(in, &block))
		return;
	empty_scratch();

	struct store *store = open_scratch_store((struct store_cursor){0}, NULL);

	REQUIRE(!store_append(store, &block));
	task.store = store;
	if (export_store(&task, &request, &(struct briefing){0}, &why)) {
		puts(why.text);
		abort();
	}
	store_close(store);
}
