/* Saved totals with a right checksum and any content, which a new daemon then adds to. */
#include "lib/store/sealed.h"
#include "lib/totals/checkpoint.h"
#include "tests/fuzz/fuzz.h"

static struct block_header header;
static struct buffer block;

void fuzz_set_up(void)
{
	struct buffer seed = {0};

	put_made_block(&seed);
	REQUIRE(make_block(reader_of(seed.data, seed.size), &block));
	block_header_read(block.data, &header);
	buffer_free(&seed);
	for (int i = 0; i < 8; i++) {
		buffer_append(&seed, (const char[3]){0}, 3); /* the cursor */
		put_made_summary(&seed);
		add_seed(&seed);
	}
}

void fuzz_one(struct reader in)
{
	static struct block_decoder decoder;
	SCOPED_BUFFER file = {0}, encoded = {0};
	struct summary *summary = summary_new(), *of_rank = summary_new();
	struct store_cursor end;

	sealed_pack("GTCP", &(struct buffer){(char *)in.at, reader_left(&in), 0}, &file);
	checkpoint_unpack(file.data, file.size, PARTS_ALL, &encoded, &end);
	of_rank->merged_rank = 1;
	summary_merge(of_rank, encoded.data, encoded.size, PARTS_ALL, 0);
	summary_free(of_rank);
	if (summary_merge(summary, encoded.data, encoded.size, PARTS_ALL, 0)) {
		summary_free(summary);
		return;
	}
	block_open(&decoder, &header, block.data + BLOCK_HEADER_BYTES);
	summary_add_block(summary, &decoder);
	check_views(summary);
}
