#include "agent/cuda/devices.h"

#include <cuda.h>
#include <dlfcn.h>

#include "agent/core/devices.h"
#include "agent/cuda/follow.h"
#include "agent/hook/hook.h"

static _Atomic uint64_t noted; /* a bit for each */

void cuda_devices_note(int64_t number)
{
	if ((uint64_t)number < 64 && !(noted >> number & 1))
		noted |= UINT64_C(1) << number;
}

static uint64_t address_of(int number)
{
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
	__typeof__(cuDeviceGetPCIBusId) *get =
		driver ? hook_dlsym(driver, "cuDeviceGetPCIBusId") : NULL;
	char text[32];

	cuda_calls_are_ours = true;
	const bool is_known = get && get(text, sizeof(text), number) == CUDA_SUCCESS;

	cuda_calls_are_ours = false;
	return is_known ? pci_address_of(text) : 0;
}

void cuda_devices_tell(void)
{
	for (uint64_t left = noted; left; left &= left - 1) {
		const int number = __builtin_ctzll(left);

		if (!agent_has_told_device(API_CUDA, number))
			agent_tell_device(API_CUDA, number, address_of(number));
	}
}
