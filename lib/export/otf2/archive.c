#include "lib/export/otf2/archive.h"

#include <errno.h>
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/abi/clock.h"
#include "lib/export/otf2/folder.h"
#include "lib/text/escape.h"

/* The largest definition must fit: a group of about 100,000 ranks. */
#define DEFINITION_CHUNK_BYTES MIB
#define STRING_BYTES 64

static const struct {
	const char *name;
	OTF2_MarkerSeverity severity;
} markers[NOTED_COUNT] = {
	[NOTED_COMMAND] = {"command", OTF2_SEVERITY_NONE},
	[NOTED_FAULT] = {"fault", OTF2_SEVERITY_LOW},
	[NOTED_DEATH] = {"died", OTF2_SEVERITY_HIGH},
	[NOTED_LOSS] = {"lost events", OTF2_SEVERITY_HIGH},
	[NOTED_ALERT] = {"alert", OTF2_SEVERITY_MEDIUM},
};

/* The library has one handler of errors for the whole process. */
static _Thread_local struct otf2_archive *of_this_thread;

__attribute__((format(printf, 6, 0))) static OTF2_ErrorCode
note_error(void *context, const char *file, uint64_t line, const char *function,
	   OTF2_ErrorCode code, const char *format, va_list arguments)
{
	struct otf2_archive *archive = of_this_thread;
	const int cause = errno;
	SCOPED_BUFFER text = {0};

	(void)context, (void)file, (void)line;
	if (archive && archive->is_closing && !strcmp(function, "otf2_file_write_buffered")) {
		archive->is_abandoned = true;
		longjmp(archive->escape, 1);
	}
	if (code <= OTF2_SUCCESS || !archive || archive->error)
		return code;
	if (format)
		buffer_vprintf(&text, format, arguments);
	archive->is_abandoned = !archive->is_closing;
	/* The first codes are the library's names for errno's. */
	if (code >= OTF2_ERROR_E2BIG && code <= OTF2_ERROR_EXDEV && cause)
		archive->error = -cause;
	else
		archive->error = FAIL(archive->why, EIO, "OTF2 says: %s: %s",
				      OTF2_Error_GetDescription(code), buffer_text(&text));
	return code;
}

static void take_errors(void)
{
	OTF2_Error_RegisterCallback(note_error, NULL);
}

void otf2_check(struct otf2_archive *archive, OTF2_ErrorCode code)
{
	if (code != OTF2_SUCCESS && !archive->error)
		archive->error =
			FAIL(archive->why, EIO, "OTF2 says: %s", OTF2_Error_GetDescription(code));
}

static OTF2_FlushType may_flush(void *context, OTF2_FileType type, OTF2_LocationRef location,
				void *writer, bool is_final)
{
	(void)type, (void)location, (void)writer, (void)is_final;
	return ((const struct otf2_archive *)context)->error ? OTF2_NO_FLUSH : OTF2_FLUSH;
}

/* A writer that is refused a second chunk writes out its first. Left alone it would take 128 MiB.
 */
static void *give_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
			uint64_t size)
{
	(void)context, (void)type, (void)location;
	return *chunk ? NULL : (*chunk = must_realloc(NULL, size, 1));
}

static void take_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
		       bool is_final)
{
	(void)context, (void)type, (void)location, (void)is_final;
	free(*chunk);
	*chunk = NULL;
}

static void define_clock(struct otf2_archive *archive, const struct timeline *timeline)
{
	int64_t first_ns = timeline->processes.count ? INT64_MAX : 0;

	for (size_t i = 0; i < timeline->processes.count; i++) {
		first_ns = MIN(first_ns, timeline_process_at(timeline, i)->first_ns);
		archive->last_ns = MAX(archive->last_ns, timeline_process_at(timeline, i)->last_ns);
	}
	DEFINE(archive, ClockProperties, NS_PER_S, (uint64_t)first_ns,
	       (uint64_t)(archive->last_ns - first_ns),
	       (uint64_t)timeline->epoch_ns + (uint64_t)first_ns);
}

int otf2_open(struct otf2_archive *archive, const struct timeline *timeline, const char *path,
	      struct failure *why)
{
	static const OTF2_FlushCallbacks flushing = {.otf2_pre_flush = may_flush};
	static const OTF2_MemoryCallbacks memory = {give_chunk, take_chunk};
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	*archive = (struct otf2_archive){
		.task = timeline->task,
		.of_names = must_calloc(timeline_name_count(timeline), sizeof(*archive->of_names)),
		.path = path,
		.why = why};
	of_this_thread = archive;
	pthread_once(&once, take_errors);
	/* The library makes its files readable by all. */
	if (mkdir(path, 0700))
		return archive->error = -errno;

	OTF2_Archive *handle = archive->handle = OTF2_Archive_Open(
		path, OTF2_NAME, OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN, DEFINITION_CHUNK_BYTES,
		OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);

	otf2_check(archive, OTF2_Archive_SetFlushCallbacks(handle, &flushing, archive)
		?: OTF2_Archive_SetMemoryCallbacks(handle, &memory, NULL)
		?: OTF2_Archive_SetSerialCollectiveCallbacks(handle)
		?: OTF2_Archive_SetCreator(handle, OTF2_CREATOR GPUTRACE_VERSION)
		?: OTF2_Archive_SetDescription(handle, timeline->task->session)
		?: OTF2_Archive_OpenEvtFiles(handle) ?: OTF2_Archive_OpenDefFiles(handle));
	if (!archive->error)
		archive->definitions = OTF2_Archive_GetGlobalDefWriter(handle);
	define_clock(archive, timeline);
	otf2_string(archive, "");
	return archive->error;
}

void otf2_close_events(struct otf2_archive *archive, OTF2_EvtWriter *writer)
{
	if (archive->is_abandoned)
		return;
	archive->is_closing = true;
	if (!setjmp(archive->escape))
		otf2_check(archive, OTF2_Archive_CloseEvtWriter(archive->handle, writer));
	archive->is_closing = false;
}

static void close_handle(struct otf2_archive *archive)
{
	archive->is_closing = true;
	if (setjmp(archive->escape))
		return;
	OTF2_Archive_CloseEvtFiles(archive->handle);
	OTF2_Archive_CloseDefFiles(archive->handle);
	otf2_check(archive, OTF2_Archive_Close(archive->handle));
}

static int empty_file(const char *path, const struct stat *file, int kind)
{
	(void)file;
	if (kind == FTW_F)
		(void)!truncate(path, 0);
	return 0;
}

int otf2_close(struct otf2_archive *archive)
{
	if (archive->handle && !archive->is_abandoned)
		close_handle(archive);
	/* Its files stay open, so removing them would not give their space back. */
	if (archive->is_abandoned)
		ftw(archive->path, empty_file, 2);
	of_this_thread = NULL;
	map_free(&archive->strings);
	free(archive->of_names);
	return archive->error;
}

OTF2_StringRef otf2_string(struct otf2_archive *archive, const char *text)
{
	const size_t length = strlen(text);
	OTF2_StringRef *string = map_find(&archive->strings, text, length);

	if (!string) {
		string = map_add(&archive->strings, text, length, sizeof(*string));
		*string = (OTF2_StringRef)archive->strings.count - 1;
		task_charge(archive->task, STRING_BYTES + length);
		DEFINE(archive, String, *string, text);
	}
	return *string;
}

OTF2_StringRef otf2_name(struct otf2_archive *archive, const struct name *name)
{
	OTF2_StringRef *known = &archive->of_names[name->index];

	if (!*known)
		*known = 1 + otf2_string(archive, name->text);
	return *known - 1;
}

void otf2_mark(struct otf2_archive *archive, enum noted marker, int64_t ts, const char *text)
{
	SCOPED_BUFFER valid = {0};

	if (!archive->markers && !archive->error) {
		archive->markers = OTF2_Archive_GetMarkerWriter(archive->handle);
		for (enum noted each = 0; each < NOTED_COUNT; each++)
			otf2_check(archive, OTF2_MarkerWriter_WriteDefMarker(
						    archive->markers, each, "gputrace",
						    markers[each].name, markers[each].severity));
	}
	escape_utf8(&valid, text);
	if (!archive->error)
		otf2_check(archive,
			   OTF2_MarkerWriter_WriteMarker(
				   archive->markers, (uint64_t)clamp(ts, 0, archive->last_ns), 0,
				   marker, OTF2_MARKER_SCOPE_GLOBAL, 0, buffer_text(&valid)));
}
