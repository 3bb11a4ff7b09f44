#include "agent/core/devices.h"

static bool is_same_device(uint64_t entry, uint64_t other)
{
	return entry >> PCI_ADDRESS_BITS == other >> PCI_ADDRESS_BITS;
}

bool agent_has_told_device(enum api api, int64_t number)
{
	for (size_t i = 0; agent_state == AGENT_TRACED && i < LIMIT_DEVICES; i++) {
		const uint64_t entry = agent_page->devices[i];

		if (!entry || is_same_device(entry, device_entry(api, number, 0)))
			return entry != 0;
	}
	return true;
}

void agent_tell_device(enum api api, int64_t number, uint64_t address)
{
	const uint64_t entry = device_entry(api, number, address);

	for (size_t i = 0; agent_state == AGENT_TRACED && i < LIMIT_DEVICES; i++) {
		uint64_t found = 0;

		if (atomic_compare_exchange_strong(&agent_page->devices[i], &found, entry) ||
		    is_same_device(found, entry))
			return;
	}
}
