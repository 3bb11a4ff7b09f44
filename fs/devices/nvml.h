/* As much of NVML's interface as is used, so that a build needs nothing of NVIDIA's. */
#pragma once

#include <stdint.h>

enum {
	NVML_NOT_SUPPORTED = 3,
	NVML_FUNCTION_NOT_FOUND = 13,
	NVML_GPU_IS_LOST = 15,
	NVML_SM_CLOCK = 1,
	NVML_GPU_TEMPERATURE = 0,
	NVML_UNCORRECTED = 1,
	NVML_SINCE_DRIVER_LOAD = 0,
	NVML_XID_EVENT = 0x8,
	NVML_POWER_CAP = 0x4,
	NVML_HARDWARE_SLOWDOWN = 0x8,
	NVML_SOFTWARE_THERMAL = 0x20,
	NVML_HARDWARE_THERMAL = 0x40,
	NVML_POWER_BRAKE = 0x80,
};

struct nvml_pci {
	char old_text[16];
	unsigned domain, bus, device, model, subsystem;
	char text[32];
};

struct nvml_use {
	unsigned gpu, memory;
};

struct nvml_memory {
	uint64_t total, free, used;
};

/* Its `used` leaves out what the driver has reserved, as nvidia-smi's does. */
struct nvml_memory_v2 {
	unsigned version;
	uint64_t total, reserved, free, used;
};
#define NVML_MEMORY_V2 (sizeof(struct nvml_memory_v2) | 2U << 24)

struct nvml_event {
	void *device;
	uint64_t type, data;
	unsigned gpu_instance, compute_instance;
};

/* Each is without its prefix `nvml`, and returns 0 or an error. */
/* clang-format off */
#define NVML_FUNCTIONS(X) \
	X(Init_v2, void) \
	X(DeviceGetCount_v2, unsigned *count) \
	X(DeviceGetHandleByIndex_v2, unsigned index, void **device) \
	X(DeviceGetName, void *device, char *text, unsigned size) \
	X(DeviceGetUUID, void *device, char *text, unsigned size) \
	X(DeviceGetPciInfo_v3, void *device, struct nvml_pci *pci) \
	X(DeviceGetUtilizationRates, void *device, struct nvml_use *use) \
	X(DeviceGetMemoryInfo, void *device, struct nvml_memory *memory) \
	X(DeviceGetMemoryInfo_v2, void *device, struct nvml_memory_v2 *memory) \
	X(DeviceGetClockInfo, void *device, int clock, unsigned *mhz) \
	X(DeviceGetPowerUsage, void *device, unsigned *milliwatts) \
	X(DeviceGetTemperature, void *device, int sensor, unsigned *celsius) \
	X(DeviceGetCurrentClocksEventReasons, void *device, uint64_t *reasons) \
	X(DeviceGetCurrentClocksThrottleReasons, void *device, uint64_t *reasons) \
	X(DeviceGetTotalEccErrors, void *device, int kind, int since, uint64_t *count) \
	X(EventSetCreate, void **set) \
	X(DeviceRegisterEvents, void *device, uint64_t types, void *set) \
	X(EventSetWait_v2, void *set, struct nvml_event *event, unsigned timeout_ms)
/* clang-format on */
