/* CTF 1.8: a folder with `metadata` and one stream file for each source that has events. */
#include "lib/export/ctf/ctf.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/abi/clock.h"
#include "lib/base/io.h"
#include "lib/export/writer.h"

#define PACKET_MAGIC 0xc1fc1fc1
#define METADATA_OPENING "/* CTF 1.8 */\n\nenv {\n\ttracer_name = \"gputrace\";\n"
/* The most that an event takes besides its texts. */
#define EVENT_BYTES (64 + EVENT_MAX_FIELDS * sizeof(int64_t))

/* Each host API's source follows these, at SOURCE_HOST + api. */
enum source {
	SOURCE_SESSION,
	SOURCE_ANNOTATIONS,
	SOURCE_DEVICE,
	SOURCE_HANDLES,
	SOURCE_COUNTERS,
	SOURCE_SAMPLES,
	SOURCE_HOST,
	SOURCE_COUNT = SOURCE_HOST + API_COUNT
};
static const char *const source_names[] = {"session",  "annotations", "device", "handles",
					   "counters", "samples",     "host"};

/* A type that is not here is the session's. */
static const enum source sources[EVENT_TYPE_COUNT] = {
	[EVENT_KERNEL] = SOURCE_DEVICE,	    [EVENT_COPY] = SOURCE_DEVICE,
	[EVENT_CALL] = SOURCE_HOST,	    [EVENT_SEND] = SOURCE_HOST,
	[EVENT_RECV] = SOURCE_HOST,	    [EVENT_COLL] = SOURCE_HOST,
	[EVENT_RANGE] = SOURCE_ANNOTATIONS, [EVENT_MARK] = SOURCE_ANNOTATIONS,
	[EVENT_COUNTER] = SOURCE_COUNTERS,  [EVENT_HANDLE] = SOURCE_HANDLES,
	[EVENT_COMM] = SOURCE_HOST,	    [EVENT_REQUEST] = SOURCE_HOST,
	[EVENT_SAMPLE] = SOURCE_SAMPLES,    [EVENT_DEVICE] = SOURCE_COUNTERS,
	[EVENT_RUNQUEUE] = SOURCE_COUNTERS,
};

/* These two are laid out as `layout` declares them. */
struct packet_head {
	uint32_t magic, stream_id;
	uint64_t stream_instance_id;
	uint64_t timestamp_begin, timestamp_end, content_size, packet_size;
	uint64_t packet_seq_num, events_discarded;
};

struct __attribute__((packed)) event_prefix {
	uint8_t id;
	uint64_t timestamp;
	int32_t rank, pid, tid;
	uint32_t process;
};

static const char layout[] =
	"typealias integer { size = 8; align = 8; signed = false; } := uint8_t;\n"
	"typealias integer { size = 32; align = 8; signed = false; } := uint32_t;\n"
	"typealias integer { size = 32; align = 8; signed = true; } := int32_t;\n"
	"typealias integer { size = 64; align = 8; signed = false; } := uint64_t;\n"
	"typealias integer { size = 64; align = 8; signed = true; } := int64_t;\n"
	"typealias integer { size = 64; align = 8; signed = false; base = 16; } := hex64_t;\n"
	"typealias integer { size = 64; align = 8; map = clock.session.value; } := time64_t;\n"
	"typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := real64_t;\n\n"
	"trace {\n\tmajor = 1;\n\tminor = 8;\n"
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	"\tbyte_order = le;\n"
#else
	"\tbyte_order = be;\n"
#endif
	"\tpacket.header := struct {\n"
	"\t\tuint32_t magic;\n\t\tuint32_t stream_id;\n\t\tuint64_t stream_instance_id;\n"
	"\t};\n};\n\n"
	"stream {\n\tid = 0;\n"
	"\tpacket.context := struct {\n"
	"\t\ttime64_t timestamp_begin;\n\t\ttime64_t timestamp_end;\n"
	"\t\tuint64_t content_size;\n\t\tuint64_t packet_size;\n"
	"\t\tuint64_t packet_seq_num;\n\t\tuint64_t events_discarded;\n"
	"\t};\n"
	"\tevent.header := struct {\n\t\tuint8_t id;\n\t\ttime64_t timestamp;\n\t};\n"
	"\tevent.context := struct {\n"
	"\t\tint32_t _rank;\n\t\tint32_t _pid;\n\t\tint32_t _tid;\n\t\tuint32_t _process;\n"
	"\t};\n};\n";

struct stream {
	struct output output; /* its pending bytes are the open packet */
	struct packet_head head;
};

struct ctf {
	const struct task *task;
	const char *folder;
	struct stream streams[SOURCE_COUNT];
};

static bool can_nest(enum event_type type)
{
	return type == EVENT_SEND || type == EVENT_RECV || type == EVENT_COLL;
}

static bool has_site(enum event_type type)
{
	return event_is_span(type) || type == EVENT_MARK || type == EVENT_COUNTER ||
	       type == EVENT_REQUEST || type == EVENT_FAULT;
}

static void declare_choice(struct buffer *out, const char *key, const char *const *choices,
			   unsigned count)
{
	buffer_puts(out, "\t\tenum : uint8_t {");
	for (unsigned i = 0; i < count; i++)
		buffer_printf(out, "%s \"%s\" = %u", i ? "," : "", *choices[i] ? choices[i] : "-",
			      i);
	buffer_printf(out, " } _%s;\n", key);
}

/* Readers drop the underscore, which keeps a key from being taken for a keyword. */
static void declare_field(struct buffer *out, const struct field_schema *field)
{
	static const char *const types[] = {
		[FIELD_INTEGER] = "int64_t", [FIELD_DURATION] = "int64_t",
		[FIELD_REAL] = "real64_t",   [FIELD_HEX] = "hex64_t",
		[FIELD_TEXT] = "string",     [FIELD_TRIPLE] = "int64_t",
		[FIELD_ORDINAL] = "int64_t",
	};

	if (field->kind == FIELD_CHOICE)
		declare_choice(out, field->key, field->choices, field->choice_count);
	else if (field->kind != FIELD_TRIPLE_REST)
		buffer_printf(out, "\t\t%s _%s%s;\n", types[field->kind], field->key,
			      field->kind == FIELD_TRIPLE ? "[3]" : "");
}

static void declare_event(struct buffer *out, enum event_type type)
{
	buffer_printf(out, "\nevent {\n\tname = \"%s\";\n\tid = %u;\n\tstream_id = 0;\n",
		      event_schemas[type].type, type);
	buffer_puts(out, "\tfields := struct {\n\t\tstring _name;\n");
	declare_choice(out, "api", api_names, API_COUNT);
	if (event_is_span(type))
		buffer_puts(out, "\t\tint64_t _dur;\n\t\tuint8_t _unfinished;\n");
	if (can_nest(type))
		buffer_puts(out, "\t\tuint8_t _nested;\n");
	for (unsigned i = 0; i < event_field_count(type); i++)
		declare_field(out, &event_schemas[type].fields[i]);
	if (has_site(type))
		buffer_puts(out, "\t\tstring _site;\n\t\tstring _function;\n");
	buffer_puts(out, "\t};\n};\n");
}

/* No text of a traced program goes in here. */
static int write_metadata(const struct timeline *timeline, const char *folder)
{
	const int64_t epoch_ns = timeline->epoch_ns;
	const int64_t seconds = epoch_ns / NS_PER_S - (epoch_ns % NS_PER_S < 0);
	SCOPED char *path = must_format("%s/metadata", folder);
	struct output output;

	output_open(&output, timeline->task, path);
	buffer_printf(&output.pending,
		      METADATA_OPENING "\ttracer_version = \"%s\";\n"
				       "\tsession = \"%s\";\n};\n\n"
				       "clock {\n\tname = session;\n\tfreq = 1000000000;\n"
				       "\toffset_s = %" PRId64 ";\n\toffset = %" PRId64 ";\n"
				       "\tabsolute = true;\n};\n\n%s",
		      GPUTRACE_VERSION, timeline->task->session, seconds,
		      (epoch_ns % NS_PER_S + NS_PER_S) % NS_PER_S, layout);
	for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++)
		declare_event(&output.pending, type);
	return output_close(&output);
}

/* The caller frees it. */
static char *stream_name(unsigned source)
{
	return source > SOURCE_HOST ? must_format("host_%s", api_names[source - SOURCE_HOST])
				    : must_strdup(source_names[source]);
}

static bool is_own_file(const char *name)
{
	bool is_own = !strcmp(name, "metadata");

	for (unsigned source = 0; source < SOURCE_COUNT; source++) {
		SCOPED char *own = stream_name(source);

		is_own |= !strcmp(name, own);
	}
	return is_own;
}

bool ctf_is_export(const char *folder)
{
	SCOPED char *path = must_format("%s/metadata", folder);
	SCOPED_BUFFER metadata = {0};
	struct listing listing;
	bool is_export = !list_folder(AT_FDCWD, folder, &listing);

	for (size_t i = 0; i < listing.count; i++)
		is_export &= is_own_file(listing.names[i]);
	if (is_export && listing.count)
		is_export = !read_file(AT_FDCWD, path, MIB, &metadata) &&
			    !strncmp(buffer_text(&metadata), METADATA_OPENING,
				     strlen(METADATA_OPENING));
	listing_free(&listing);
	return is_export;
}

static struct stream *stream_of(struct ctf *ctf, const struct event *event)
{
	const enum source kind = sources[event->type];
	const unsigned source = kind + (kind == SOURCE_HOST ? event->api : 0);
	struct stream *stream = &ctf->streams[source];

	if (!stream->head.magic) {
		SCOPED char *name = stream_name(source);
		SCOPED char *path = must_format("%s/%s", ctf->folder, name);

		output_open(&stream->output, ctf->task, path);
		stream->head = (struct packet_head){PACKET_MAGIC, .stream_instance_id = source};
	}
	return stream;
}

static void extend_packet(struct stream *stream, int64_t ts)
{
	if (!stream->output.pending.size) {
		stream->head.timestamp_begin = (uint64_t)ts;
		buffer_append(&stream->output.pending, &stream->head, sizeof(stream->head));
	}
	stream->head.timestamp_end = (uint64_t)ts;
}

static int end_packet(struct stream *stream)
{
	struct buffer *packet = &stream->output.pending;

	if (!packet->size)
		return stream->output.error;
	stream->head.content_size = stream->head.packet_size = 8 * packet->size;
	memcpy(packet->data, &stream->head, sizeof(stream->head));
	stream->head.packet_seq_num++;
	return output_flush(&stream->output);
}

/* Writes a text, and makes room again for the rest of the event. */
static char *put_text(struct buffer *out, const char *at, const struct name *text)
{
	out->size = (size_t)(at - out->data);
	return mempcpy(buffer_reserve(out, text->length + EVENT_BYTES), text->text,
		       text->length + 1);
}

static void put_event(struct buffer *out, const struct event *event, uint32_t process)
{
	const struct field_schema *schema = event_schemas[event->type].fields;
	const struct event_prefix head = {(uint8_t)event->type, (uint64_t)event->ts,
					  event->process->rank, event->process->pid,
					  event->tid,		process};
	char *at = mempcpy(buffer_reserve(out, sizeof(head)), &head, sizeof(head));

	at = put_text(out, at, event->name);
	*at++ = (char)event->api;
	if (event_is_span(event->type)) {
		at = mempcpy(at, &event->dur, sizeof(event->dur));
		*at++ = (char)!!(event->flags & EVENT_UNFINISHED);
	}
	if (can_nest(event->type))
		*at++ = (char)!!(event->flags & EVENT_NESTED);
	for (unsigned i = 0; i < event_field_count(event->type); i++) {
		if (schema[i].kind == FIELD_TEXT)
			at = put_text(out, at, event->field[i].text);
		else if (schema[i].kind == FIELD_CHOICE)
			*at++ = (char)event->field[i].integer;
		else
			at = mempcpy(at,
				     &(int64_t){field_shown(&schema[i], event->field[i].integer)},
				     sizeof(int64_t));
	}
	if (has_site(event->type))
		at = put_text(out, put_text(out, at, event->site), event->function);
	out->size = (size_t)(at - out->data);
}

static int write_event(struct ctf *ctf, const struct event *event, uint32_t process)
{
	struct stream *stream = stream_of(ctf, event);
	const bool is_loss = event->type == EVENT_LOST;

	/* Readers count a loss as the change between two packets, so one must end just before. */
	if (is_loss) {
		extend_packet(stream, event->ts);
		end_packet(stream);
		stream->head.events_discarded += (uint64_t)event->field[LOST_COUNT].integer;
	}
	extend_packet(stream, event->ts);
	put_event(&stream->output.pending, event, process);
	if (is_loss || stream->output.pending.size >= OUTPUT_CHUNK_BYTES)
		return end_packet(stream);
	return stream->output.error;
}

static int ctf_write(struct exporting *exporting, const char *path, struct failure *why)
{
	struct timeline *timeline = exporting->timeline;
	struct ctf ctf = {.task = timeline->task, .folder = path};
	const struct timeline_thread *thread;
	struct event event;
	int result = mkdir(path, 0700) ? -errno : write_metadata(timeline, path);

	(void)why;
	if (!result)
		result = timeline_rewind(timeline, PASS_PLAIN);
	while (!result && (result = timeline_next(timeline, &event, &thread)) > 0)
		result = write_event(&ctf, &event, thread->process->index);
	for (struct stream *stream = ctf.streams; stream < ctf.streams + SOURCE_COUNT; stream++) {
		if (!stream->head.magic)
			continue;
		end_packet(stream);

		const int error = output_close(&stream->output);

		result = result ? result : error;
	}
	return result;
}

const struct export_writer ctf_writer = {ctf_write, .effort = 1};
