#include "fs/top/watch.h"

#include <stdio.h>
#include <string.h>

#include "lib/abi/clock.h"
#include "lib/base/memory.h"
#include "lib/base/runtime.h"

enum waits_column {
	COLUMN_RANK,
	COLUMN_AGE = 3,
	COLUMN_CALL,
	COLUMNS_USED
};

static int fetch(struct watch *watch, const char *file, struct buffer *out)
{
	struct buffer text = {0};
	const int error = client_fetch(&watch->place, WORDS("cat", watch->session, file), &text,
				       &watch->trouble);

	buffer_free(error ? &text : out);
	if (!error) {
		buffer_text(&text);
		*out = text;
	}
	return error;
}

static void read_wait(struct map *calls, char *line)
{
	char *cells[COLUMNS_USED], *rest = NULL;

	for (size_t i = 0; i < COLUMNS_USED; i++) {
		cells[i] = strtok_r(i ? NULL : line, " ", &rest);
		if (!cells[i])
			return;
	}

	const int32_t rank = (int32_t)strtol(cells[COLUMN_RANK], NULL, 10);
	const double age_ns = strtod(cells[COLUMN_AGE], NULL);
	struct call_in_flight *call = map_get(calls, &rank, sizeof(rank), sizeof(*call));

	if (age_ns >= call->age_ns) {
		call->age_ns = age_ns;
		snprintf(call->name, sizeof(call->name), "%s", cells[COLUMN_CALL]);
	}
}

/* The totals hold only finished calls, and a rank that is stuck in one is in MPI all the same. */
static void count_unfinished_calls(const struct map *calls, struct snapshot *snapshot)
{
	for (size_t i = 0; i < calls->count; i++) {
		const struct call_in_flight *call = calls->values[i];
		struct item *rank = snapshot_rank(snapshot, *(const int32_t *)map_key(call));
		const struct name name = {call->name, .length = (uint32_t)strlen(call->name)};

		if (rank && !strncmp(call->name, WORLD_CALL_PREFIX, strlen(WORLD_CALL_PREFIX)))
			rank->value[call_opens_or_closes_world(&name) ? MEASURE_MPI_SETUP_TIME
								      : MEASURE_MPI_TIME] +=
				call->age_ns;
	}
}

bool watch_is_recording(const struct watch *watch)
{
	return watch->state && !strcmp(watch->state, "recording");
}

static void add_look(struct watch *watch, char *metrics, char *waits)
{
	struct look *look = watch->looks;

	snapshot_free(&look[RECENT_INTERVALS].snapshot);
	memmove(look + 1, look, RECENT_INTERVALS * sizeof(*look));
	watch->look_count += watch->look_count <= RECENT_INTERVALS;
	*look = (struct look){.monotonic_ns = monotonic_ns()};
	snapshot_read(&look->snapshot, metrics);

	map_free(&watch->calls);
	strsep(&waits, "\n");
	while (waits)
		read_wait(&watch->calls, strsep(&waits, "\n"));
	if (watch_is_recording(watch))
		count_unfinished_calls(&watch->calls, &look->snapshot);
}

void watch_look(struct watch *watch)
{
	SCOPED_BUFFER metrics = {0}, waits = {0};

	if (!fetch(watch, "status", &watch->status) && !fetch(watch, "hang", &watch->hang) &&
	    !fetch(watch, "alerts", &watch->alerts) && !fetch(watch, "metrics", &metrics) &&
	    !fetch(watch, ".gist", &watch->why) && !fetch(watch, "waits", &waits) &&
	    !fetch(watch, "devices", &watch->devices) &&
	    !fetch(watch, "counters", &watch->counters)) {
		watch->trouble.text[0] = '\0';
		free(watch->state);
		watch->state = status_value(watch->status.data, "state");
		add_look(watch, metrics.data, waits.data);
	}
}

void watch_free(struct watch *watch)
{
	for (size_t i = 0; i < watch->look_count; i++)
		snapshot_free(&watch->looks[i].snapshot);
	free(watch->state);
	buffer_free(&watch->status);
	buffer_free(&watch->hang);
	buffer_free(&watch->alerts);
	buffer_free(&watch->why);
	buffer_free(&watch->devices);
	buffer_free(&watch->counters);
	map_free(&watch->calls);
}
