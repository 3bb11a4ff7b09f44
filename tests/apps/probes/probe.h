/* The ways in which code asks whether a runtime is there. It prints each answer. */
#pragma once

#include <dlfcn.h>
#include <stdio.h>

static inline void print_lookup(const char *who, void *handle, const char *name)
{
	const void *found = dlsym(handle, name);

	printf("%s %s: %s, %s\n", who, name, found ? "found" : "absent",
	       dlerror() ? "error" : "no error");
}

static inline void print_lookups(const char *who)
{
	static const char *const names[] = {
		"hipMalloc",	  "hipGetDeviceCount", "hipLibraryUnload", "__hipRegisterFunction",
		"hsa_init",	  "roctxRangePushA",   "cnrtInvokeKernel", "__bangRegisterFunction",
		"puts",		  "MPI_Init",	       "PMPI_Send",	   "clCreateContext",
		"cuptiSubscribe",
	};

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
		print_lookup(who, RTLD_DEFAULT, names[i]);
		print_lookup("next", RTLD_NEXT, names[i]);
		print_lookup("program", dlopen(NULL, RTLD_LAZY), names[i]);
	}
}
