/* A program that a test steps: it runs a command for each line, and answers "= RESULT". */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SCRIPT_WORDS 10

/* The words after the verb, and their values as numbers. Missing ones are "" and 0. */
struct line {
	const char *word[SCRIPT_WORDS];
	long number[SCRIPT_WORDS];
};

struct command {
	const char *verb;
	long (*run)(const struct line *line);
};

/* `commands` ends with a NULL verb. */
static inline int run_script(const struct command *commands)
{
	char text[256];

	setvbuf(stdout, NULL, _IOLBF, 0);
	while (fgets(text, sizeof(text), stdin)) {
		const char *verb = strtok(text, " \n");
		const struct command *command = commands;
		struct line line;

		for (int i = 0; i < SCRIPT_WORDS; i++) {
			const char *word = strtok(NULL, " \n");

			line.word[i] = word ? word : "";
			line.number[i] = strtol(line.word[i], NULL, 0);
		}
		while (command->verb && (!verb || strcmp(command->verb, verb) != 0))
			command++;
		if (!command->verb)
			return 2;
		printf("= %ld\n", command->run(&line));
	}
	return 0;
}
