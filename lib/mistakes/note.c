#include "lib/mistakes/note.h"

#include "lib/abi/limits.h"
#include "lib/base/runtime.h"

static void put_name(struct buffer *out, const struct name *name)
{
	put_bytes(out, name ? name->text : "", name ? name->length : 0);
}

void note_put(struct buffer *out, const struct note *note)
{
	put_number(out, note->kind);
	put_number(out, note->api);
	put_number(out, note->flags);
	put_number(out, note->hints);
	put_number(out, note->op);
	put_signed(out, note->rank);
	put_signed(out, note->peer);
	put_signed(out, note->tag);
	put_signed(out, note->size);
	put_number(out, note->job);
	put_number(out, note->comm);
	put_number(out, note->number);
	put_number(out, note->request);
	put_signed(out, note->bytes);
	put_number(out, note->position);
	put_signed(out, note->ns);
	put_signed(out, note->chose_ns);
	put_name(out, note->call);
	put_name(out, note->site);
	put_name(out, note->text);
}

static const struct name *get_name(struct reader *in, struct name_pool *names)
{
	const struct reader text = get_bytes(in);

	return reader_left(&text) ? name_pool_add(names, (const char *)text.at, reader_left(&text))
				  : &name_empty;
}

void note_get(struct reader *in, struct name_pool *names, struct note *note)
{
	note->kind = (enum note_kind)get_below(in, NOTE_KIND_COUNT);
	note->api = get_api(in);
	note->flags = (unsigned)get_number(in);
	note->hints = (unsigned)get_number(in);
	note->op = (enum reduction)get_below(in, REDUCTION_COUNT);
	note->rank = (int32_t)get_between(in, 0, LIMIT_RANK - 1);
	note->peer = (int32_t)get_signed(in);
	note->tag = (int32_t)get_signed(in);
	note->size = (int32_t)get_signed(in);
	note->job = get_number(in);
	note->comm = get_number(in);
	note->number = get_number(in);
	note->request = get_number(in);
	note->bytes = get_signed(in);
	note->position = get_number(in);
	note->ns = get_between(in, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	note->chose_ns = get_between(in, -EVENT_TIME_LIMIT, EVENT_TIME_LIMIT);
	note->call = get_name(in, names);
	note->site = get_name(in, names);
	note->text = get_name(in, names);
	if (note_datatype(note) >= DATATYPE_COUNT)
		note->hints &= ~(unsigned)HINT_DATATYPE;
}

/* What a program's own operation does is not known. */
static bool is_predefined(enum reduction op)
{
	return op != REDUCE_NONE && op != REDUCE_USER;
}

enum difference collectives_differ(const struct note *a, const struct note *b)
{
	if (a->call != b->call && a->call != &name_overflow && b->call != &name_overflow &&
	    !calls_are_alike(a->call, b->call))
		return DIFFER_IN_KIND;
	if ((a->hints | b->hints) & HINT_TWO_GROUPS)
		return DIFFER_NOT;
	if (a->peer != b->peer && a->peer >= 0 && b->peer >= 0)
		return DIFFER_IN_ROOT;
	if (a->op != b->op && is_predefined(a->op) && is_predefined(b->op))
		return DIFFER_IN_OPERATION;
	if (datatypes_differ(a, b))
		return DIFFER_IN_DATATYPE;
	return a->hints & b->hints & HINT_EQUAL_SIZE && a->bytes != b->bytes ? DIFFER_IN_SIZE
									     : DIFFER_NOT;
}
