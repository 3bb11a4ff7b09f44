PACKAGES_build += opencl-c-headers

HAVE_OPENCL_HEADERS := $(call has_header,CL/cl_layer.h,$(CPPFLAGS))

ifeq ($(HAVE_OPENCL_HEADERS),yes)
INCLUDED += opencl
AGENT_OBJECTS += $(call objects,$(wildcard agent/opencl/*.c agent/opencl/*/*.c))
# GCC would zero each call's frame with `rep stos`, which takes longer to start than to finish.
SHORT_MEMSET := -mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign
SHORT_MEMSET_IF_KNOWN := $(if $(call has_header,stddef.h,$(SHORT_MEMSET)),$(SHORT_MEMSET))
$(B)/obj/agent/opencl/%.o: COMPILE += $(SHORT_MEMSET_IF_KNOWN)
# As in agent/mpi, wide loads of narrow stores would stall.
$(B)/obj/agent/opencl/%: LOCAL_FLAGS += -fno-tree-slp-vectorize
else
LEFT_OUT += 'opencl: CL/cl_layer.h is missing (package opencl-c-headers)'
endif
