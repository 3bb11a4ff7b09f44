#include "lib/reports/window_events.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/jsonl/json_zst.h"
#include "lib/store/compress.h"
#include "lib/timeline/output.h"
#include "lib/timeline/scan.h"

struct writing {
	struct scan scan;
	struct json_writer json;
	struct buffer text;
	ZSTD_CCtx *zstd;
	struct output output;
};

static int write_frame(struct writing *writing)
{
	buffer_reserve(&writing->text, 1);
	compress_frame(&writing->zstd, &writing->text, FRAME_LEVEL, &writing->output.pending);
	writing->text.size = 0;
	return output_flush_if_full(&writing->output);
}

static int write_block(struct writing *writing)
{
	int result;

	writing->json.last_ns = writing->scan.reader.reached_ns;
	map_free(&writing->json.roster.answers);
	do {
		result = json_write(&writing->json, &writing->scan.reader, FRAME_TEXT_BYTES,
				    &writing->text);
		if (result > 0 && writing->text.size >= FRAME_TEXT_BYTES)
			result = write_frame(writing) ?: 1;
	} while (result > 0 && json_is_mid_block(&writing->json));
	return result;
}

int window_events(struct task *task, const struct window *window)
{
	struct writing writing = {.json = {.roster.source = task->roster,
					   .has_window = true,
					   .from_ns = window->from_ns,
					   .to_ns = window->to_ns}};
	int result = output_open_scratch(&writing.output, task);
	const int error = scan_open(&writing.scan, task, window->from_ns, window->to_ns);

	result = result ?: error;
	while (result >= 0 && (result = scan_seek(&writing.scan)) > 0)
		result = write_block(&writing);
	/* Also an empty one, since zstdcat takes a file of no frames for a broken one. */
	result = result ?: write_frame(&writing) ?: output_flush(&writing.output);
	if (!result && (result = fcntl(writing.output.fd, F_DUPFD_CLOEXEC, 0)) < 0)
		result = -errno;
	output_close(&writing.output);
	scan_close(&writing.scan);
	json_writer_free(&writing.json);
	ZSTD_freeCCtx(writing.zstd);
	buffer_free(&writing.text);
	return result;
}
