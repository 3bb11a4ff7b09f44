#include "lib/totals/checkpoint.h"

#include <fcntl.h>

#include "lib/base/io.h"
#include "lib/store/sealed.h"

#define CHECKPOINT_MAGIC "GTCP"
#define CHECKPOINT_MAX_BYTES GIB

void checkpoint_encode(const struct summary *summary, struct store_cursor end, struct buffer *out)
{
	SCOPED_BUFFER raw = {0};

	put_number(&raw, end.segment);
	put_number(&raw, end.offset);
	put_number(&raw, end.sequence);
	summary_encode(summary, PARTS_ALL, &raw);
	sealed_pack(CHECKPOINT_MAGIC, &raw, out);
}

int checkpoint_decode(const void *bytes, size_t size, struct summary **summary,
		      struct store_cursor *end)
{
	SCOPED_BUFFER raw = {0};
	int error = sealed_unpack(CHECKPOINT_MAGIC, bytes, size, CHECKPOINT_MAX_BYTES, &raw);
	struct reader in = reader_of(raw.data, raw.size);
	struct summary *decoded = summary_new();
	struct store_cursor cursor;

	cursor.segment = get_number(&in);
	cursor.offset = get_number(&in);
	cursor.sequence = get_number(&in);
	if (!error)
		error = summary_merge(decoded, in.at, reader_left(&in), PARTS_ALL, 0);
	if (error) {
		summary_free(decoded);
		return error;
	}
	*summary = decoded;
	*end = cursor;
	return 0;
}

int checkpoint_write(const char *path, const struct summary *summary, struct store_cursor end)
{
	SCOPED_BUFFER bytes = {0};

	checkpoint_encode(summary, end, &bytes);

	return replace_file(AT_FDCWD, path, bytes.data, bytes.size);
}

int checkpoint_read(const char *path, struct summary **summary, struct store_cursor *end)
{
	SCOPED_BUFFER bytes = {0};
	int error = read_file(AT_FDCWD, path, CHECKPOINT_MAX_BYTES, &bytes);

	if (!error)
		error = checkpoint_decode(bytes.data, bytes.size, summary, end);
	return error;
}
