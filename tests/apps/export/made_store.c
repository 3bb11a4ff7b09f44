#include "tests/apps/export/made_store.h"

#include <err.h>
#include <string.h>

#include "lib/base/io.h"
#include "lib/ctl/command.h"

static void say_damage(void *context, const char *text)
{
	(void)context;
	warnx("%s", text);
}

static void require(int error, const char *what)
{
	if (error)
		errx(1, "%s: %s", what, strerror(-error));
}

void made_store_open(struct made_store *made, const char *folder)
{
	struct failure why;

	*made = (struct made_store){0};
	require(make_folders(folder, 0700), folder);
	if (store_open(&made->store, folder, &(struct store_cursor){0}, say_damage, NULL, &why))
		errx(1, "%s", why.text);
}

void made_store_end_block(struct made_store *made)
{
	if (!made->encoder.event_count)
		return;
	block_finish(&made->encoder, 1, 0, &made->block);
	require(store_append(made->store, &made->block), "the store");
}

void made_store_add(struct made_store *made, const struct event *event)
{
	block_add_event(&made->encoder, event);
	if (block_is_full(&made->encoder))
		made_store_end_block(made);
}

void made_store_close(struct made_store *made)
{
	store_close(made->store);
	block_encoder_free(&made->encoder);
	name_pool_free(&made->names);
	buffer_free(&made->block);
}

void made_store_export(struct made_store *made, const char *line, struct task task)
{
	struct command_list list;
	struct failure why = {""};

	made_store_end_block(made);
	require(make_folders(task.folder, 0700), task.folder);
	if (commands_parse(line, strlen(line), &list, &why))
		errx(2, "%s", why.text);
	task.store = made->store;
	task.session = "made";
	task.epoch_ns = MADE_EPOCH_NS;

	const int error =
		export_store(&task, &list.commands[0].export, &(struct briefing){0}, &why);

	if (error && task_explain(&task, error, "the export", &why))
		errx(1, "%s", why.text);
	commands_free(&list);
}
