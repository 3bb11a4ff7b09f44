/* For programs that a test steps through lines on their standard input. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                      \
	do {                                                                  \
		if (!(condition)) {                                           \
			printf("wrong: line %d: %s\n", __LINE__, #condition); \
			exit(1);                                              \
		}                                                             \
	} while (0)

/* Says `answer`, and then gives the next line, or NULL at the end. */
static inline const char *next_line(const char *answer)
{
	static char line[4096];

	puts(answer);
	fflush(stdout);
	if (!fgets(line, sizeof(line), stdin)) {
		CHECK(!ferror(stdin));
		return NULL;
	}
	line[strcspn(line, "\n")] = '\0';
	return line;
}
