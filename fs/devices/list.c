/* What `count` can sample on this machine, for this user. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/devices/modes.h"
#include "lib/base/io.h"
#include "lib/base/memory.h"
#include "lib/counters/processor.h"
#include "lib/text/table.h"

struct offer {
	struct table table;
	struct failure lacks[2]; /* an example among the software counters, and the hardware ones */
};

static void add_row(struct table *table, const char *name, const char *scope, const char *text)
{
	table_text(table, name);
	table_text(table, scope);
	table_text(table, text);
}

static void offer_if_it_opens(const char *name, bool is_hardware, void *context)
{
	struct offer *offer = context;
	struct failure why, *lack = &offer->lacks[is_hardware];

	if (!processor_counter_try(name, geteuid(), &why))
		add_row(&offer->table, name, "process",
			is_hardware ? "counted by the processor" : "counted by the kernel");
	else if (is_hardware ? !strcmp(name, "instructions") : !*lack->text)
		failure_set(lack, "%s: %s", name, why.text);
}

int serve_list(void)
{
	SCOPED bool *is_offered = must_calloc(gpu_counter_count, sizeof(*is_offered));
	struct offer offer = {0};
	SCOPED_BUFFER out = {0};
	struct failure why;
	const bool has_gpu = !find_gpu_counters(is_offered, &why);

	table_begin(&offer.table, "NAME SCOPE DESCRIPTION");
	processor_counters_list(offer_if_it_opens, &offer);
	for (size_t i = 0; i < gpu_counter_count; i++)
		if (is_offered[i])
			add_row(&offer.table, gpu_counters[i].name, "device",
				gpu_counters[i].description);
	table_finish(&offer.table, &out);

	const int error = write_all(STDOUT_FILENO, out.data, out.size);

	if (error) {
		fprintf(stderr, "gputrace: cannot write the list: %s\n", strerror(-error));
		return 1;
	}
	for (size_t i = 0; i < COUNT_OF(offer.lacks); i++)
		if (*offer.lacks[i].text)
			fprintf(stderr, "gputrace: not listed are counters such as %s\n",
				offer.lacks[i].text);
	if (!has_gpu)
		fprintf(stderr, "gputrace: no GPU counter is listed: %s\n", why.text);
	return 0;
}
