#include "lib/totals/checkpoint.h"

#include <errno.h>
#include <fcntl.h>

#include "lib/base/io.h"
#include "lib/store/sealed.h"

#define CHECKPOINT_MAGIC "GTCP"
#define CHECKPOINT_MAX_BYTES (4 * GIB)
#define FIRST_LOOK_BYTES (64 * KIB)

void checkpoint_pack(const struct buffer *summary, struct store_cursor end, struct buffer *out)
{
	SCOPED_BUFFER raw = {0};

	put_number(&raw, end.segment);
	put_number(&raw, end.offset);
	put_number(&raw, end.sequence);
	buffer_append(&raw, summary->data, summary->size);
	sealed_pack(CHECKPOINT_MAGIC, &raw, out);
}

int checkpoint_unpack(const void *bytes, size_t size, unsigned parts, struct buffer *summary,
		      struct store_cursor *end)
{
	for (uint64_t most = FIRST_LOOK_BYTES; most <= CHECKPOINT_MAX_BYTES; most *= 16) {
		SCOPED_BUFFER raw = {0};
		const int error = sealed_unpack_start(CHECKPOINT_MAGIC, bytes, size, most, &raw);
		struct reader in = reader_of(raw.data, raw.size);
		struct store_cursor cursor;

		cursor.segment = get_number(&in);
		cursor.offset = get_number(&in);
		cursor.sequence = get_number(&in);
		if (error || in.failed)
			return error ?: -EBADMSG;
		if (raw.size < most || summary_holds(in, parts)) {
			summary_select(in, parts, summary);
			*end = cursor;
			return 0;
		}
	}
	return -EBADMSG;
}

int checkpoint_write(const char *path, const struct buffer *summary, struct store_cursor end)
{
	SCOPED_BUFFER bytes = {0};

	checkpoint_pack(summary, end, &bytes);

	return replace_file(AT_FDCWD, path, bytes.data, bytes.size);
}

int checkpoint_read(const char *path, unsigned parts, struct buffer *summary,
		    struct store_cursor *end)
{
	SCOPED_BUFFER bytes = {0};

	return read_file(AT_FDCWD, path, CHECKPOINT_MAX_BYTES, &bytes)
		       ?: checkpoint_unpack(bytes.data, bytes.size, parts, summary, end);
}
