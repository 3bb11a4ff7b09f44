/*
 * Two archives, read and aligned as `gputrace open` does. The input is a run of parts, each with
 * the archive and the file that it belongs to; blocks and node lists get right checksums.
 */
#include "lib/totals/recount.h"
#include "tests/fuzz/archive_parts.h"

#define ARCHIVES 2

void fuzz_set_up(void)
{
	for (int i = 0; i < 4; i++) {
		struct buffer seed = {0}, part = {0};

		for (unsigned first = 0; first < ARCHIVES * ARCHIVE_FILE_COUNT;
		     first += ARCHIVE_FILE_COUNT) {
			put_number(&seed, first + ARCHIVE_MANIFEST);
			archive_format_manifest(&part, "s", &(struct node_list){0});
			put_bytes(&seed, part.data, part.size);
			buffer_free(&part);
			put_number(&seed, first + ARCHIVE_BLOCKS);
			put_made_block(&part);
			put_bytes(&seed, part.data, part.size);
			buffer_free(&part);
			put_number(&seed, first + (i ? ARCHIVE_NODES : ARCHIVE_LOG));
			put_made_node_list(&seed);
		}
		add_seed(&seed);
	}
}

static int check_block(void *context, const struct block_header *header, struct buffer *block,
		       uint64_t missing, struct failure *why)
{
	struct block_header found;

	(void)context, (void)missing, (void)why;
	REQUIRE(!block_header_read(block->data, &found) &&
		block_payload_is_whole(header, block->data + BLOCK_HEADER_BYTES));
	return 0;
}

static char *write_archive(unsigned number, struct buffer *files)
{
	char *folder = must_format("%s/%u", scratch_folder(), number);

	REQUIRE(!make_folders(folder, 0700));
	for (unsigned kind = 0; kind < ARCHIVE_FILE_COUNT; kind++) {
		char *path = must_format("%s/%s", folder, archive_file_names[kind]);

		REQUIRE(!files[kind].size ||
			!replace_file(AT_FDCWD, path, files[kind].data, files[kind].size));
		buffer_free(&files[kind]);
		free(path);
	}
	return folder;
}

void fuzz_one(struct reader in)
{
	struct buffer files[ARCHIVES * ARCHIVE_FILE_COUNT] = {0};
	struct archive archives[ARCHIVES];
	char *folders[ARCHIVES];
	struct failure why;
	int error = 0;

	while (reader_left(&in)) {
		const size_t file = get_number(&in) % COUNT_OF(files);

		add_archive_part(&files[file], file % ARCHIVE_FILE_COUNT, get_bytes(&in));
	}
	empty_scratch();
	for (unsigned i = 0; i < ARCHIVES; i++) {
		folders[i] = write_archive(i, files + i * ARCHIVE_FILE_COUNT);
		error |= archive_open(&archives[i], folders[i], &why)
				 ?: recount_archive(&archives[i], &why);
	}
	if (!error)
		error = archives_align(archives, ARCHIVES, &why);
	for (unsigned i = 0; i < ARCHIVES; i++) {
		if (!error)
			archive_walk(&archives[i], NULL, check_block, NULL, &why);
		archive_close(&archives[i]);
		free(folders[i]);
	}
}
