/* Tells the daemon which devices the process uses, so that it can match their readings to ranks. */
#pragma once

#include "agent/core/base/state.h"

/* `number` is as in the runtime's kernel events. True also if there is nobody to tell. */
bool agent_has_told_device(enum api api, int64_t number);

/* `address` is a pci_address, ADDRESS_OF_PROCESSORS or 0 for unknown. Any thread may call it. */
void agent_tell_device(enum api api, int64_t number, uint64_t address);
