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
	struct buffer file = {0};
	struct summary *summary;
	struct store_cursor end;

	sealed_pack("GTCP", &(struct buffer){(char *)in.at, reader_left(&in), 0}, &file);
	if (!checkpoint_decode(file.data, file.size, &summary, &end)) {
		block_open(&decoder, &header, block.data + BLOCK_HEADER_BYTES);
		summary_add_block(summary, &decoder);
		check_views(summary);
	}
	buffer_free(&file);
}
