#include "lib/store/sealed.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "lib/abi/hash.h"
#include "lib/store/block.h"
#include "lib/store/compress.h"

/* Little-endian. */
struct sealed_header {
	char magic[4];
	uint32_t version;
	uint64_t checksum; /* of the frame, seeded with the version */
};

void sealed_pack(const char *magic, const struct buffer *raw, struct buffer *out)
{
	struct sealed_header header = {.version = htole32(STORE_VERSION)};
	SCOPED_BUFFER frame = {0};
	ZSTD_CCtx *zstd = NULL;

	compress_frame(&zstd, raw, 1, &frame);
	memcpy(header.magic, magic, sizeof(header.magic));
	header.checksum = htole64(hash_bytes(frame.data, frame.size, STORE_VERSION));
	buffer_append(out, &header, sizeof(header));
	buffer_append(out, frame.data, frame.size);
	ZSTD_freeCCtx(zstd);
}

int sealed_unpack(const char *magic, const void *bytes, size_t size, size_t most,
		  struct buffer *raw)
{
	struct sealed_header header;

	if (size <= sizeof(header))
		return -EBADMSG;
	memcpy(&header, bytes, sizeof(header));

	const char *frame = (const char *)bytes + sizeof(header);

	size -= sizeof(header);
	if (memcmp(header.magic, magic, sizeof(header.magic)) != 0 ||
	    le64toh(header.checksum) != hash_bytes(frame, size, le32toh(header.version)))
		return -EBADMSG;
	if (le32toh(header.version) > STORE_VERSION)
		return -EPROTONOSUPPORT;

	const unsigned long long raw_size = ZSTD_getFrameContentSize(frame, size);

	if (raw_size > most ||
	    ZSTD_decompress(buffer_reserve(raw, raw_size), raw_size, frame, size) != raw_size)
		return -EBADMSG;
	raw->size += raw_size;
	return 0;
}
