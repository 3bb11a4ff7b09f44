#pragma once

#include <zstd.h>

#include "lib/base/buffer.h"

/* Appends one zstd frame to `out`. It makes the context if that is NULL; the caller frees it. */
void compress_frame(ZSTD_CCtx **context, const struct buffer *raw, int level, struct buffer *out);
