/* The direction and size of copies, maps and migrations. */
#pragma once

#include "agent/opencl/call.h"

/* These follow the command that the call has enqueued, if it moves data. */
void opencl_copy_made(struct opencl_call *call, enum copy_kind kind, size_t bytes);
void opencl_mapped(struct opencl_call *call, const void *pointer, cl_map_flags flags, size_t bytes);
void opencl_unmapped(struct opencl_call *call, const void *pointer);
void opencl_migrated(struct opencl_call *call, cl_mem_migration_flags flags, size_t bytes);

/* The bytes in a region of an image, or with NULL of a buffer. */
size_t opencl_region_bytes(cl_mem image, const size_t *region);
size_t opencl_objects_bytes(cl_uint count, const cl_mem *objects);

void opencl_svm_allocated(const void *pointer, size_t size);
void opencl_svm_freed(cl_uint count, void *const *pointers);
/* Memory from clSVMAlloc counts as the device's, and all other as the host's. */
enum copy_kind opencl_svm_copy_kind(const void *to, const void *from);
size_t opencl_svm_bytes(cl_uint count, const void *const *pointers, const size_t *sizes);

void opencl_memory_forked(void);
