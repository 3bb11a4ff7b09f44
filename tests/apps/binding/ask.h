/* Every way to reach the function that FUNCTION names. The tests compile these files many times. */
#pragma once

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define QUOTE(name) #name
#define QUOTED(name) QUOTE(name)
#define NAME QUOTED(FUNCTION)

/* Zeros suit any parameters. */
typedef int any_function();
#define CALL(function) (function)(0L, 0L, 0L, 0L, 0L, 0L)

__attribute__((weak)) any_function FUNCTION;

static inline void tell(const char *who, const char *way, any_function *found)
{
	const char *error = dlerror();
	Dl_info place;

	if (!found)
		printf("%s, %s: absent, %s\n", who, way, error ? "with an error" : "no error");
	else if (dladdr(found, &place))
		printf("%s, %s: %s of %s answers %d\n", who, way, place.dli_sname,
		       strrchr(place.dli_fname, '/'), CALL(found));
	fflush(stdout); /* a dlmopen namespace has a C library of its own */
}

static inline void ask(const char *who)
{
	static any_function *volatile in_data = FUNCTION;

	tell(who, "weak", FUNCTION);
	tell(who, "data", in_data);
	tell(who, "default", dlsym(RTLD_DEFAULT, NAME));
	tell(who, "next", dlsym(RTLD_NEXT, NAME));
	tell(who, "versioned", dlvsym(RTLD_DEFAULT, NAME, "V1"));
	if (FUNCTION)
		printf("%s, call: answers %d; the pointers are %s\n", who, CALL(FUNCTION),
		       in_data == FUNCTION && dlsym(RTLD_DEFAULT, NAME) == FUNCTION ? "one"
										    : "several");
	fflush(stdout);
}
