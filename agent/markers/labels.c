#include "agent/markers/labels.h"

#include "agent/core/session/pages.h"

static unsigned place_of(uint32_t label)
{
	return ((label >> SPELLING_SHIFT) - 1) % SPELLINGS;
}

/* NAME_NONE if the text is too long, or too many are in use. */
static uint32_t spell(const char *text)
{
	const size_t size = strnlen(text, SPELLING_BYTES) + 1;

	if (size > SPELLING_BYTES || agent_state != AGENT_TRACED)
		return NAME_NONE;

	struct page_spellings *spellings = pages_spellings();

	for (uint64_t taken = spellings->taken; ~taken;) {
		const unsigned place = (unsigned)__builtin_ctzll(~taken);

		if (atomic_compare_exchange_weak(&spellings->taken, &taken,
						 taken | UINT64_C(1) << place)) {
			memcpy(spellings->texts[place], text, size);
			return (place + 1) << SPELLING_SHIFT | NAME_OVERFLOW;
		}
	}
	return NAME_NONE;
}

static uint32_t lasting_id(const char *text)
{
	return agent_name_within(BUDGET_LASTING_LABELS, text) ?: agent_name_refuse();
}

uint32_t agent_label_anew(const char *text)
{
	if (!text || !*text)
		return NAME_NONE;
	return agent_name_within(BUDGET_LABELS, text) ?: spell(text) ?: lasting_id(text);
}

void agent_drop_label(uint32_t label)
{
	if (label > LABEL_ID_MASK)
		pages_spellings()->taken &= ~(UINT64_C(1) << place_of(label));
}

uint32_t agent_make_lasting(uint32_t label)
{
	const uint32_t id = label > LABEL_ID_MASK
				    ? lasting_id(pages_spellings()->texts[place_of(label)])
				    : label;

	agent_drop_label(label);
	return id;
}

uint32_t agent_relabel(uint32_t old, uint32_t label)
{
	agent_drop_label(old);
	return agent_sited_as(label & LABEL_ID_MASK, old & LABEL_ID_MASK) |
	       (label & ~LABEL_ID_MASK);
}

void agent_emit_spelled_label(struct agent_thread *thread, uint64_t header, uint32_t label,
			      uint64_t start, uint64_t end, const int64_t *fields)
{
	agent_emit_spelled(thread, header, start, end, fields,
			   pages_spellings()->texts[place_of(label)]);
	agent_drop_label(label);
}
