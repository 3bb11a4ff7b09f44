# test_binding.py compiles the sources here itself.
PACKAGES_test += musl-tools oclgrind
