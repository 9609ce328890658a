# Release files, built on x86-64 Linux with conda-forge's compilers and glibc 2.28.

.PHONY: wheels sdist test-wheels

CONDA ?= micromamba
# Oldest first.
WHEEL_PYTHONS ?= 3.10 3.11 3.12 3.13 3.14 3.15
WHEEL_ARCHS ?= x86_64 aarch64

COMPILERS := $(abspath build/conda/compilers)
conda_create = $(CONDA) create --yes --quiet --override-channels --channel conda-forge --prefix
conda_python = $(abspath build/conda/python-$(1))/bin/python

wheels: sdist $(foreach arch,$(WHEEL_ARCHS),$(addprefix wheel-$(arch)-,$(WHEEL_PYTHONS)))
	ls -l dist

sdist: $(VENV)/has-release
	$(BIN)/python -m build --sdist

# The old glibc's libstdc++ predates C++20, so each wheel links its own. libgcc stays shared:
# Python ends daemon threads with the system's unwinder, and a second copy aborts the process.
# Across architectures auditwheel takes no --plat: it gives the oldest tag that fits, and 2_28 is
# added to that.
define manylinux_wheel
CXX=$(COMPILERS)/bin/$(1)-conda-linux-gnu-g++ LDFLAGS=-static-libstdc++ \
  tools/build_wheel.sh $(call conda_python,$*) $(1) build/manylinux-$(1)
cd build/manylinux-$(1)/wheel && auditwheel repair *.whl && \
  wheel tags --remove --platform-tag +manylinux_2_28_$(1) wheelhouse/*.whl && \
  mv wheelhouse/*.whl $(CURDIR)/dist
endef

wheel-x86_64-%: $(VENV)/has-release $(COMPILERS) $(call conda_python,%)
	$(call manylinux_wheel,x86_64)

# Python's headers are the same on both architectures: each is 64-bit, little-endian Linux.
wheel-aarch64-%: $(VENV)/has-release $(COMPILERS) $(call conda_python,%)
	$(call manylinux_wheel,aarch64)

OLDEST := $(firstword $(WHEEL_PYTHONS))
NEWEST := $(lastword $(WHEEL_PYTHONS))
built_wheel = $(CURDIR)/dist/*-cp$(subst .,,$(1))-*_x86_64.whl
test_install = tools/test_install.sh $(call conda_python,$(1))
WHEEL_TESTS ?= tests/test_arrays.py tests/test_type_info.py tests/builder tests/ops tests/runtime

# Installs what `make wheels` built, and the last commit through a git URL.
test-wheels: $(ORACLE)
	TESTS='$(WHEEL_TESTS)' $(call test_install,$(OLDEST)) $(call built_wheel,$(OLDEST)) 'numpy==1.24.*'
	TESTS='$(WHEEL_TESTS)' $(call test_install,$(NEWEST)) $(call built_wheel,$(NEWEST)) 'numpy>=2'
	$(call test_install,$(OLDEST)) $(CURDIR)/dist/*.tar.gz 'numpy>=2'
	$(call test_install,$(NEWEST)) git+file://$(CURDIR)

# As installed, they would write their own folder into each library's search path.
$(COMPILERS):
	$(conda_create) $@ $(foreach arch,64 aarch64,gxx_impl_linux-$(arch)=14 sysroot_linux-$(arch)=2.28)
	sed -i 's|-rpath $@/lib||' $@/lib/gcc/*/*/specs

.PRECIOUS: $(call conda_python,%)
$(call conda_python,%):
	$(conda_create) $(abspath build/conda/python-$*) python=$*
