#include "lib/mistakes/judge/trial.h"

#include <inttypes.h>

#include "lib/base/runtime.h"
#include "lib/waits/render/phrases.h"
#include "lib/waits/render/rank_list.h"

void notes_free(struct notes *notes)
{
	free(notes->items);
	*notes = (struct notes){0};
}

void finding_add_rank(struct finding *finding, int32_t rank)
{
	*ARRAY_PUSH(finding->ranks, finding->rank_count) = rank;
}

size_t finding_put_ranks(struct finding *finding)
{
	struct rank_list list = {0};

	for (size_t i = 0; i < finding->rank_count; i++)
		rank_list_add(&list, finding->ranks[i]);
	return rank_list_phrase(&finding->text, &list, !finding->text.size);
}

void finding_raise(struct finding *finding, const struct hearing *hearing, enum alert_kind kind,
		   const struct name *site, uint64_t cause)
{
	const uint64_t job = hearing->trial->job;

	hearing->sink.raise(hearing->sink.context,
			    &(struct alert){.kind = kind,
					    .key = alert_key("%" PRIu64 " %" PRIu64 " %s", job,
							     cause, site->text),
					    .job = job,
					    .ranks = finding->ranks,
					    .rank_count = finding->rank_count,
					    .site = site->text,
					    .text = buffer_text(&finding->text)});
	free(finding->ranks);
	buffer_free(&finding->text);
	*finding = (struct finding){0};
}

void put_comm_of(struct buffer *out, const struct note *note)
{
	if (comm_is_world(note->api, note->comm))
		buffer_puts(out, WORLD_NAME);
	else
		buffer_printf(out, "a communicator of %d ranks", note->size);
}

const char *datatype_words(enum datatype datatype)
{
	static const char *const words[DATATYPE_COUNT] = {
		[DATATYPE_UNKNOWN] = "another datatype", [DATATYPE_CHAR] = "characters",
		[DATATYPE_INT16] = "16-bit integers",	 [DATATYPE_INT32] = "32-bit integers",
		[DATATYPE_INT64] = "64-bit integers",	 [DATATYPE_FLOAT32] = "32-bit floats",
		[DATATYPE_FLOAT64] = "64-bit floats",
	};

	return words[datatype];
}

void raise_datatypes(const struct hearing *hearing, const struct note *send,
		     const struct note *receive)
{
	struct finding finding = {0};

	finding_add_rank(&finding, send->rank);
	finding_add_rank(&finding, receive->rank);
	buffer_printf(&finding.text, "Rank %d sent %s with tag %d", send->rank,
		      datatype_words(note_datatype(send)), send->tag);
	put_site(&finding.text, send->site->text);
	buffer_printf(&finding.text, ", and rank %d received them as %s.", receive->rank,
		      datatype_words(note_datatype(receive)));
	finding_raise(&finding, hearing, ALERT_MISMATCH,
		      receive->site->length ? receive->site : send->site,
		      alert_key("message %s", send->site->text));
}
