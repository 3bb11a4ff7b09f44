/* The doors' machine code. It reads `doors` and `doors_opener`, which doors.c defines. */
#pragma once

#define DOOR_COUNT 4096 /* an MPI library takes about 700 */
#define DOOR_BYTES 56	/* of struct hook_door */
#define DOOR_CODE_BYTES 16

extern __attribute__((visibility("hidden"))) char door_code[]; /* each door's, in order */
extern __attribute__((visibility("hidden"))) char open_door[];

static inline char *thread_pointer(void)
{
#ifdef __x86_64__
	char *pointer; /* GCC has the built-in function for this machine only from version 11 */

	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
#else
	return __builtin_thread_pointer();
#endif
}
