/* Why something was refused, in words for the user, beside the -errno that is returned. */
#pragma once

struct failure {
	char text[1024];
};

void failure_set(struct failure *why, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Sets the reason, which may quote the old one, and gives -code. */
#define FAIL(why, code, ...)                           \
	__extension__({                                \
		const int failure_code = (code);       \
		failure_set((why), __VA_ARGS__);       \
		failure_code > 0 ? -failure_code : -1; \
	})
