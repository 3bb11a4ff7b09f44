/* The device: one thread that works through one queue. */
#pragma once

#include "tests/doubles/cupti/double.h"

extern const struct double_tool *_Atomic device_tool;

/* `end`, if not NULL, gets the time at which the work ends. */
void device_submit(const struct double_work *work, _Atomic uint64_t *end);
void device_wait(void);
bool device_idle(void);
