/*
 * scripted STORE FOLDER LINE [CANCEL_AT] adds the events on its input to a store, and exports it.
 * It makes the cases that no real job gives on demand. Each line of input is `block`, or
 *     TYPE API FLAGS HOST RANK PID TID TS DUR NAME SITE FUNCTION FIELD...
 * where a text is x and then hexadecimal bytes. It prints the progress, and cancels at CANCEL_AT.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "lib/abi/hash.h"
#include "lib/base/memory.h"
#include "tests/apps/export/made_store.h"

static char *take_word(char **line)
{
	char *word = strsep(line, " \n");

	if (!word || !*word)
		errx(2, "a line is too short");
	return word;
}

static int64_t take_number(char **line)
{
	return strtoll(take_word(line), NULL, 0);
}

static const struct name *take_text(char **line, struct name_pool *names)
{
	char *word = take_word(line);
	const size_t length = strlen(word) / 2;

	for (size_t i = 0; i < length; i++)
		word[i] = (char)strtol((char[]){word[2 * i + 1], word[2 * i + 2], 0}, NULL, 16);
	return name_pool_add(names, word, length);
}

static void add_line(struct made_store *made, char *line)
{
	struct process_info process = {.job = 1,
				       .command = name_pool_text(&made->names, "./app -v")};
	struct event event = {.process = &process};

	event.type = (enum event_type)take_number(&line);
	event.api = (enum api)take_number(&line);
	event.flags = (unsigned)take_number(&line);
	process.host = take_text(&line, &made->names);
	process.rank = (int32_t)take_number(&line);
	process.pid = (int32_t)take_number(&line);
	process.key = hash_bytes(process.host->text, process.host->length, (uint64_t)process.pid);
	event.tid = (int32_t)take_number(&line);
	event.ts = take_number(&line);
	event.dur = take_number(&line);
	event.name = take_text(&line, &made->names);
	event.site = take_text(&line, &made->names);
	event.function = take_text(&line, &made->names);
	for (unsigned i = 0; i < event_field_count(event.type); i++) {
		const enum field_kind kind = event_schemas[event.type].fields[i].kind;

		if (kind == FIELD_TEXT)
			event.field[i].text = take_text(&line, &made->names);
		else if (kind == FIELD_REAL)
			event.field[i].real = strtod(take_word(&line), NULL);
		else
			event.field[i].integer = take_number(&line);
	}
	made_store_add(made, &event);
}

static bool print_progress(const void *cancel_at, int thousandths)
{
	printf("%d\n", thousandths);
	return !cancel_at || thousandths < strtol(cancel_at, NULL, 10);
}

int main(int argc, char **argv)
{
	struct made_store made;
	char *line = NULL;
	size_t size = 0;

	if (argc < 4)
		errx(2, "usage: scripted STORE FOLDER LINE [CANCEL_AT]");
	made_store_open(&made, argv[1]);
	while (getline(&line, &size, stdin) > 0) {
		if (!strcmp(line, "block\n"))
			made_store_end_block(&made);
		else
			add_line(&made, line);
	}
	free(line);
	made_store_export(
		&made, argv[3],
		(struct task){.folder = argv[2], .progress = print_progress, .context = argv[4]});
	made_store_close(&made);
	return 0;
}
