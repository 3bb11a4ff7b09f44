/* The bus addresses of the devices that work has run on. */
#pragma once

#include <stdint.h>

/* For any thread, also inside CUPTI's callbacks, where the driver must not be called. */
void cuda_devices_note(int64_t number);

/* On the worker: asks the driver about those that the daemon has not been told of. */
void cuda_devices_tell(void);
