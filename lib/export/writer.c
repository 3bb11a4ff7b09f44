#include "lib/export/writer.h"

/* No real pid or tid is above this. */
#define PID_LIMIT (1 << 22)

int exporting_analysed(struct exporting *exporting, const struct analysed **analysed)
{
	if (!exporting->is_analysed) {
		/* Its progress is a stage's whole, which would make the export's run backwards. */
		struct task *task = &exporting->analysing;

		*task = *exporting->task;
		task->effort_now = 0;
		exporting->is_analysed = true;
		exporting->analysis_error =
			analysed_open(&exporting->analysed, task, &exporting->window);
	}
	*analysed = &exporting->analysed;
	return exporting->analysis_error;
}

void exporting_drop_analysed(struct exporting *exporting)
{
	if (exporting->is_analysed)
		analysed_close(&exporting->analysed);
	exporting->is_analysed = false;
}

uint32_t site_line(const struct name *site, size_t *file_length)
{
	const char *colon = memrchr(site->text, ':', site->length);
	char *end = NULL;
	const unsigned long line = colon ? strtoul(colon + 1, &end, 10) : 0;

	if (!line || *end || line > UINT32_MAX)
		return 0;
	*file_length = (size_t)(colon - site->text);
	return (uint32_t)line;
}

char *reading_title(const struct reading *reading)
{
	return reading->device == NO_DEVICE
		       ? must_strdup(reading->name)
		       : must_format("device %d %s", reading->device, reading->name);
}

int32_t distinct_id(struct distinct_ids *ids, int32_t id)
{
	if (id <= 0 || id > PID_LIMIT || map_find(&ids->taken, &id, sizeof(id)))
		return PID_LIMIT + ++ids->last_spare;
	map_add(&ids->taken, &id, sizeof(id), 0);
	return id;
}
