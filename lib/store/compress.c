#include "lib/store/compress.h"

#include "lib/base/memory.h"

/* ZSTD_c_literalCompressionMode, under the name that the shared library has for it. */
#define ENTROPY_CODE_LITERALS ZSTD_c_experimentalParam5

void compress_frame(ZSTD_CCtx **context, const struct buffer *raw, int level, struct buffer *out)
{
	const size_t bound = ZSTD_compressBound(raw->size);

	if (!*context)
		*context = must_have(ZSTD_createCCtx());

	ZSTD_CCtx_setParameter(*context, ZSTD_c_compressionLevel, level);
	/* The fast levels would leave this out. A library that refuses it only compresses less. */
	ZSTD_CCtx_setParameter(*context, ENTROPY_CODE_LITERALS, 1);

	const size_t size =
		ZSTD_compress2(*context, buffer_reserve(out, bound), bound, raw->data, raw->size);

	/* With room for the worst case, only memory can be lacking. */
	must_have(ZSTD_isError(size) ? NULL : out);
	out->size += size;
}
