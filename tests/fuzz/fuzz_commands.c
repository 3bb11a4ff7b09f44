/* The text of `ctl`. What is accepted must mean the same once tidied, or printed and read again. */
#include <string.h>

#include "lib/counters/gpu.h"
#include "lib/counters/processor.h"
#include "lib/ctl/command.h"
#include "tests/fuzz/fuzz.h"

void fuzz_set_up(void)
{
	add_text_seed("start for 1.5 s\nmark a # b\r\nstop\nexit\ntrace +all -mpi\nheal");
	add_text_seed(
		"buffer 16 MiB\noverflow block\nkeep 30m\nkeep 200M\nkeep all\nattach 1\ndetach");
	add_text_seed("export ctf, rocpd from 1s to 2s ranks 0-3, 8\nexport perfetto last 5us");
	add_text_seed("delay * 1 5ms count 3\ndelay kernel k* 1ns ranks *\nfail 2 after 1h hang");
	add_text_seed("sample 200 Hz for 2s ranks 1-3\nsample off\nstep MPI_All*");
	add_text_seed("count cycles:u, LLC-loads, r01c2, msr/tsc/, sm-active, a__b.sum every 10ms");
	add_text_seed("\357\273\277STOP\032");
}

static void check_same(const struct command *command, const char *text)
{
	struct command_list again;
	struct failure why;

	REQUIRE(!commands_parse(text, strlen(text), &again, &why) && again.count == 1);
	REQUIRE(again.commands->kind == command->kind);
	if (command->kind == COMMAND_MARK)
		REQUIRE(!strcmp(again.commands->mark, command->mark));
	else if (command->kind == COMMAND_STEP)
		REQUIRE(!strcmp(again.commands->step, command->step));
	else
		REQUIRE(!memcmp((const char *)&again.commands->rule, (const char *)&command->rule,
				sizeof(*command) - offsetof(struct command, rule)));
	commands_free(&again);
}

static void look_up(const struct count_request *request)
{
	const struct count_request part = count_request_for(request, false);
	struct processor_counter counter;
	struct failure why;

	REQUIRE(part.count + count_request_for(request, true).count == request->count);
	for (size_t i = 0; i < part.count; i++)
		REQUIRE(processor_counter_find(&counter, part.names[i], &why) || *counter.name);
}

void fuzz_one(struct reader in)
{
	struct command_list list;
	struct failure why = {""};

	if (commands_parse((const char *)in.at, reader_left(&in), &list, &why))
		REQUIRE(why.text[0] && !list.count);
	for (const struct command *one = list.commands; one && one < list.commands + list.count;
	     one++) {
		struct buffer printed = {0};

		check_same(one, one->text);
		if (one->kind == COMMAND_DELAY || one->kind == COMMAND_FAIL)
			format_rule_command(&printed, &one->rule);
		if (one->kind == COMMAND_KEEP)
			format_keep_command(&printed, one->keep);
		if (one->kind == COMMAND_COUNT)
			look_up(&one->count);
		if (printed.size)
			check_same(one, buffer_text(&printed));
		buffer_free(&printed);
	}
	commands_free(&list);
}
