#pragma once

#include "lib/abi/event.h"
#include "tests/unit/unit.h"

/* All but the times and the process. The names may be from different pools. */
static inline void assert_same_content(const struct event *found, const struct event *wanted)
{
	assert_int_equal(found->type, wanted->type);
	assert_int_equal(found->api, wanted->api);
	assert_int_equal(found->flags, wanted->flags);
	assert_int_equal(found->tid, wanted->tid);
	assert_string_equal(found->name->text, wanted->name->text);
	assert_string_equal(found->site->text, wanted->site ? wanted->site->text : "");
	assert_string_equal(found->function->text, wanted->function ? wanted->function->text : "");
	for (unsigned i = 0; i < event_field_count(wanted->type); i++) {
		if (event_schemas[wanted->type].fields[i].kind == FIELD_TEXT)
			assert_string_equal(found->field[i].text->text,
					    wanted->field[i].text->text);
		else
			assert_int_equal(found->field[i].integer, wanted->field[i].integer);
	}
}
