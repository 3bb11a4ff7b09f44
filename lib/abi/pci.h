/* A device's place on the bus, which no *_VISIBLE_DEVICES changes, as one number. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define PCI_ADDRESS_BITS 40

/* No GPU is at 0, the host bridge's. The function is left out: partitions of one GPU differ in it.
 */
static inline uint64_t pci_address(uint64_t domain, uint64_t bus, uint64_t device)
{
	return (domain & 0xffffff) << 16 | (bus & 0xff) << 8 | (device & 0xff);
}

/* From "0000:3b:00.0". 0 for any other text. */
static inline uint64_t pci_address_of(const char *text)
{
	char *end;
	const uint64_t domain = strtoul(text, &end, 16);
	const uint64_t bus = *end == ':' ? strtoul(end + 1, &end, 16) : 0;

	return *end == ':' ? pci_address(domain, bus, strtoul(end + 1, NULL, 16)) : 0;
}

struct pci_text {
	char text[20];
};

static inline struct pci_text pci_text(uint64_t address)
{
	struct pci_text bus;

	snprintf(bus.text, sizeof(bus.text), "%04x:%02x:%02x.0",
		 (unsigned)(address >> 16 & 0xffffff), (unsigned)(address >> 8 & 0xff),
		 (unsigned)(address & 0xff));
	return bus;
}
