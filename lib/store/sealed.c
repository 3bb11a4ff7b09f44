#include "lib/store/sealed.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "lib/abi/hash.h"
#include "lib/base/memory.h"
#include "lib/store/block.h"
#include "lib/store/compress.h"

/* How much more memory a stored form may take once it is read. */
#define MOST_GROWTH 16

/* Little-endian. */
struct sealed_header {
	char magic[4];
	uint32_t version;
	uint64_t checksum; /* of the frame, seeded with the version */
};

/* With a frame that zstd skips, so that no honest file is taken for one that asks for too much. */
static void pad(struct buffer *frame, size_t raw_size)
{
	const uint64_t unpacked = (uint64_t)raw_size * MOST_GROWTH;

	if (unpacked <= LIMIT_UNPACKED(frame->size))
		return;

	const size_t size = (unpacked - LIMIT_UNPACKED(frame->size)) / LIMIT_UNPACKED_FACTOR;
	const uint32_t header[] = {htole32(ZSTD_MAGIC_SKIPPABLE_START), htole32((uint32_t)size)};

	buffer_append(frame, header, sizeof(header));
	memset(buffer_reserve(frame, size), 0, size);
	frame->size += size;
}

void sealed_pack(const char *magic, const struct buffer *raw, struct buffer *out)
{
	struct sealed_header header = {.version = htole32(STORE_VERSION)};
	SCOPED_BUFFER frame = {0};
	ZSTD_CCtx *zstd = NULL;

	compress_frame(&zstd, raw, 1, &frame);
	pad(&frame, raw->size);
	memcpy(header.magic, magic, sizeof(header.magic));
	header.checksum = htole64(hash_bytes(frame.data, frame.size, STORE_VERSION));
	buffer_append(out, &header, sizeof(header));
	buffer_append(out, frame.data, frame.size);
	ZSTD_freeCCtx(zstd);
}

static int decompress_start(ZSTD_inBuffer frame, size_t size, struct buffer *raw)
{
	ZSTD_DCtx *zstd = must_have(ZSTD_createDCtx());
	ZSTD_outBuffer out = {buffer_reserve(raw, size), size, 0};
	const bool has_failed = ZSTD_isError(ZSTD_decompressStream(zstd, &out, &frame));

	ZSTD_freeDCtx(zstd);
	if (has_failed || out.pos != size)
		return -EBADMSG;
	raw->size += size;
	return 0;
}

static int unpack(const char *magic, const void *bytes, size_t size, size_t most, bool may_cut,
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

	if (raw_size >= ZSTD_CONTENTSIZE_ERROR)
		return -EBADMSG;
	if (raw_size > most && !may_cut)
		return -E2BIG;
	return decompress_start((ZSTD_inBuffer){frame, size, 0}, MIN(raw_size, most), raw);
}

int sealed_unpack(const char *magic, const void *bytes, size_t size, size_t most,
		  struct buffer *raw)
{
	return unpack(magic, bytes, size, most, false, raw);
}

int sealed_unpack_start(const char *magic, const void *bytes, size_t size, size_t most,
			struct buffer *raw)
{
	return unpack(magic, bytes, size, most, true, raw);
}
