/* What an event has that rocpd has no column for: as JSON, and as rows of rocpd_arg. */
#pragma once

#include "lib/abi/event.h"
#include "lib/export/rocpd/database.h"

/* Each overwrites `json`, and returns its text. The fields before `first` have a column. */
const char *arguments_json(struct buffer *json, const struct event *event, unsigned first);
const char *message_json(struct buffer *json, const struct event *event);
const char *line_json(struct buffer *json, const struct event *event);

void arguments_insert(struct rocpd_database *database, const struct event *event, int64_t event_id,
		      struct buffer *scratch);
