/*
 * Device times need a queue with profiling, so the agent turns it on. These stand in for the
 * functions through which the program could notice that, or the events that the agent holds.
 */
#pragma once

#include "agent/opencl/device/api.h"

cl_command_queue opencl_create_queue(cl_context context, cl_device_id device,
				     cl_command_queue_properties properties, cl_int *error);
cl_command_queue opencl_create_queue_from_list(cl_context context, cl_device_id device,
					       const cl_queue_properties *properties,
					       cl_int *error);
cl_int opencl_set_queue_property(cl_command_queue handle, cl_command_queue_properties properties,
				 cl_bool enable, cl_command_queue_properties *old);
cl_int opencl_get_queue_info(cl_command_queue handle, cl_uint what, size_t size, void *value,
			     size_t *size_out);
cl_int opencl_get_event_info(cl_event event, cl_uint what, size_t size, void *value,
			     size_t *size_out);
cl_int opencl_get_profiling_info(cl_event event, cl_uint what, size_t size, void *value,
				 size_t *size_out);
