/* cl_khr_command_buffer, whose functions a program can only get by asking for their addresses. */
#pragma once

/* The address to give a program that asked for `function`, which the runtime has at `real`. */
void *opencl_wrap_extension(const char *function, void *real);
