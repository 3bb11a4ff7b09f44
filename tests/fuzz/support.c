#include <jansson.h>
#include <sys/stat.h>

#include "lib/abi/hash.h"
#include "lib/store/compress.h"
#include "lib/views/views.h"
#include "lib/waits/live_codec.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/chance.h"
#include "tests/unit/plain_hang.h"

#define MADE_EVENTS 30

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const char *corpus;

/* The last argument is the corpus, unless it is one input to run again. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct stat last;

	if (!stat((*argv)[*argc - 1], &last) && S_ISDIR(last.st_mode))
		corpus = (*argv)[*argc - 1];
	seed_chance();
	fuzz_set_up();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	fuzz_one(reader_of(bytes, size));
	return 0;
}

void add_seed(struct buffer *seed)
{
	static unsigned count;
	char *path = corpus ? must_format("%s/seed-%u", corpus, count++) : NULL;

	REQUIRE(!path || !replace_file(AT_FDCWD, path, seed->data, seed->size));
	free(path);
	buffer_free(seed);
}

void add_text_seed(const char *text)
{
	struct buffer seed = {0};

	buffer_puts(&seed, text);
	add_seed(&seed);
}

/* Gives the same events to an encoder and to the summary that it returns. */
static struct summary *make_events(struct block_encoder *encoder)
{
	struct summary *summary = summary_new();
	struct process_info processes[MADE_PROCESSES];

	make_processes(processes, &summary->names);
	for (int i = 0; i < MADE_EVENTS; i++) {
		const struct event event = any_event(processes, &summary->names);

		block_add_event(encoder, &event);
		summary_add(summary, &event);
	}
	return summary;
}

void put_made_block(struct buffer *out)
{
	struct block_encoder encoder = {0};
	struct summary *summary = make_events(&encoder);
	struct buffer block = {0};
	struct block_header header;

	block_finish(&encoder, 1, 0, &block);
	put_number(out, MADE_EVENTS);
	put_number(out, STORE_VERSION - 1);
	buffer_append(out, (const char[5]){0}, 5); /* the header's other numbers */
	block_header_read(block.data, &header);
	out->size += ZSTD_decompress(buffer_reserve(out, header.raw_size), header.raw_size,
				     block.data + BLOCK_HEADER_BYTES, header.payload_size);
	block_encoder_free(&encoder);
	summary_free(summary);
	buffer_free(&block);
}

bool make_block(struct reader in, struct buffer *block)
{
	static ZSTD_CCtx *zstd;
	struct block_header header = {.event_count = (uint32_t)get_number(&in)};

	header.version = 1 + (uint32_t)get_below(&in, STORE_VERSION + 1);
	header.origin_sequence = header.sequence = get_number(&in);
	header.origin = get_number(&in);
	header.first_ns = get_signed(&in);
	header.last_ns = get_signed(&in);
	header.shift_ns = get_signed(&in);
	header.raw_size = (uint32_t)reader_left(&in);
	block->size = 0;
	buffer_reserve(block, BLOCK_HEADER_BYTES);
	block->size = BLOCK_HEADER_BYTES;
	compress_frame(&zstd, &(struct buffer){(char *)in.at, header.raw_size, 0}, 1, block);
	header.payload_size = (uint32_t)(block->size - BLOCK_HEADER_BYTES);
	header.payload_checksum =
		hash_bytes(block->data + BLOCK_HEADER_BYTES, header.payload_size, 0);
	block_header_write(block->data, &header);
	return !block_header_read(block->data, &header);
}

void put_made_summary(struct buffer *out)
{
	struct block_encoder encoder = {0};
	struct summary *summary = make_events(&encoder);

	summary_encode(summary, PARTS_ALL, out);
	summary_free(summary);
	block_encoder_free(&encoder);
}

/* Four ranks that have each waited a minute for something. */
void put_made_live_state(struct buffer *out)
{
	const int64_t minute_ns = INT64_C(60000000000);
	struct live_state state = {0};
	const struct name *name = name_pool_text(&state.names, "MPI_Wait");

	for (int32_t rank = 0; rank < 4; rank++) {
		struct live_target target = {.kind = (enum target_kind)below(TARGET_KERNEL + 1),
					     .name = name,
					     .peer = (int32_t)below(6) + PEER_ANY,
					     .seq = 2};
		struct live_thread thread = {rank + 1, WAIT_IN_CALL, API_MPI,	name,
					     name,     minute_ns,    minute_ns, &target,
					     1,	       name,	     name};
		struct live_comm comm = {.api = API_MPI,
					 .size = 4,
					 .entered = 1 + below(2),
					 .members = name_pool_text(&state.names, "0-2,3")};

		for (size_t i = 0; i < COMM_RECENT; i++)
			comm.recent[i] = name;
		live_add_process(
			&state,
			&(struct live_process){.info = {(uint64_t)rank, 1, rank, rank, name, name},
					       .world_size = 4,
					       .state = below(4) ? STATE_RUNNING : STATE_DIED,
					       .flags = STATUS_MPI_STARTED,
					       .threads = &thread,
					       .thread_count = 1,
					       .comms = &comm,
					       .comm_count = 1});
	}
	live_encode(&state, out);
	live_free(&state);
}

void check_text(struct buffer *text)
{
	json_t *as_utf8 = json_stringn(buffer_text(text), text->size);

	REQUIRE(as_utf8 && strlen(text->data) == text->size && !strpbrk(text->data, "\033\r\a"));
	json_decref(as_utf8);
	buffer_free(text);
}

void check_views(struct summary *summary)
{
	struct summary *copy = summary_new();
	struct buffer text = {0};

	/* The daemon renders a copy, so all that a summary holds must survive its stored form. */
	summary_encode(summary, PARTS_ALL, &text);
	REQUIRE(!summary_merge(copy, text.data, text.size, PARTS_ALL, 0));
	summary_resolve_sends(copy);
	text.size = 0;

	const struct view view = {"s", copy, ALL_RANKS, copy->last_ns, NULL};

	render_kernels(&view, &text);
	render_calls(&view, &text);
	render_sites(&view, &text);
	render_ranges(&view, &text);
	render_copies(&view, &text);
	render_messages(&view, &text);
	render_comms(&view, &text);
	render_ranks(&view, &text);
	render_graph(&view, &text);
	render_metrics(&view, &text);
	check_text(&text);
	summary_free(copy);
	summary_free(summary);
}

void check_live_views(const struct live_state *state)
{
	struct live_state copy = {0};
	struct buffer text = {0};

	live_encode(state, &text);
	REQUIRE(!live_merge(&copy, text.data, text.size));
	text.size = 0;
	render_waits(&copy, &text);
	render_waits_dot(&copy, &text);
	render_hang(&copy, &text);
	check_text(&text);
	live_free(&copy);
}
