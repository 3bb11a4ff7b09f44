/* The names of HIP's and CNRT's kernel handles. Nothing here joins the session. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Holds the names that were learnt at a launch. It is forgotten with any other module. */
#define UNKNOWN_MODULE NULL

/*
 * Notes a kernel of `module`, whose `text` lasts until the module is forgotten. Programs register
 * tens of thousands before main and launch few, so the text is neither read nor copied yet.
 */
void kernel_names_add(const void *module, const void *handle, const char *text);

/* As kernel_names_add, for text that does not last. Returns its id. */
uint32_t kernel_names_add_copy(const void *module, const void *handle, const char *text);

/* The module is unloaded, and its handles may come to mean other kernels. */
void kernel_names_forget(const void *module);

/* The name's id, or NAME_NONE. */
uint32_t kernel_names_find(const void *handle);
