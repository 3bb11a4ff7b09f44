# Where the CUDA toolkit is: make CUDA_HOME=DIR chooses another.
ifndef CUDA_FLAGS
# Links are resolved, so that `sudo make install`, with its other PATH, finds the same flags.
CUDA_HOME ?= $(or $(patsubst %/bin/nvcc,%,$(realpath $(shell command -v nvcc))), \
	$(realpath /usr/local/cuda),/usr/local/cuda)
CUDA_HOME := $(CUDA_HOME)
CUPTI_HOME ?= $(firstword $(wildcard $(CUDA_HOME)/extras/CUPTI) $(CUDA_HOME))
CUDA_FLAGS := $(addprefix -isystem ,$(filter-out /usr/include,$(CUPTI_HOME)/include $(CUDA_HOME)/include))
endif
