/* Which devices a process's agent says that it uses. */
#pragma once

#include "fs/daemon/ingest/process/process.h"

/* What the process's kernel events call it. */
struct device_use {
	enum api api;
	int64_t number;
};

/* `address` is a pci_address, or ADDRESS_OF_PROCESSORS. */
static inline bool process_uses_device(const struct process *process, uint64_t address,
				       struct device_use *use)
{
	for (size_t i = 0; i < LIMIT_DEVICES; i++) {
		const uint64_t entry = process->page->devices[i];
		const uint64_t api = entry >> DEVICE_API_SHIFT;

		if (!entry)
			break;
		*use = (struct device_use){(enum api)api, (uint16_t)(entry >> PCI_ADDRESS_BITS)};
		if (api < API_COUNT && entry == device_entry(use->api, use->number, address))
			return true;
	}
	return false;
}
