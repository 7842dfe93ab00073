# Builds for other platforms, and packages that need no compiler. docs/platforms.md describes them.

PLATFORMS ?= linux-x86_64 windows-x86_64 linux-aarch64 macos-arm64
CROSS := build/platforms
ZIG := $(CROSS)/venv

# The Pythons to make wheels for. That of 3.12 serves all later ones.
pythons = $(if $(filter linux-x86_64,$(1)),3.10 3.11) 3.12
conda_linux-x86_64 := linux-64
conda_linux-aarch64 := linux-aarch64
conda_windows-x86_64 := win-64
conda_macos-arm64 := osx-arm64
runner_linux-aarch64 := qemu-user libc6-arm64-cross
runner_windows-x86_64 := wine wine64
package_folder = $$($(ZIG)/bin/python -c 'import $(1); print($(1).__path__[0])')

CXX_FOLDERS += platforms
TYPED_PYTHON += platforms/package.py
# clang-tidy sees the host's build.
TIDY_FILES := $(foreach file,$(TIDY_FILES),$(if $(findstring /win32/,$(file)),,$(file)))

.PHONY: dist platforms lint-workflows

dist: $(PLATFORMS:%=dist-%)

# The tests calibrate with the wheel for Linux on x86-64.
platforms: all dist dist-linux-x86_64 $(PLATFORMS:%=unit-tests-%) $(REFERENCE)/.ready $(CROSS)/python3.14/.ready \
		lint-workflows
	@tools/system-packages.sh file $(foreach platform,$(PLATFORMS),$(runner_$(platform)))
	ONNXQ_PLATFORMS='$(PLATFORMS)' $(call pytest,$(REFERENCE),tests/e2e) tests/platforms \
		$(if $(filter windows-%,$(PLATFORMS)),,--ignore tests/platforms/test_windows.py)

lint-workflows: $(CROSS)/actionlint/.ready
	$(CROSS)/actionlint/bin/actionlint .github/workflows/*.yml

dist-%: configure-platform-%
	cmake --build $(CROSS)/$* -j $(JOBS) --target onnxq_cli modules
	$(ZIG)/bin/python platforms/package.py $(CROSS)/$* dist

unit-tests-%: configure-platform-%
	cmake --build $(CROSS)/$* -j $(JOBS) --target onnxq_tests

configure-platform-%: $(ZIG)/.ready $(CROSS)/libraries/.ready $(CROSS)/pythons/%/.ready
	@[ -f $(CROSS)/$*/build.ninja ] || cmake -S platforms -B $(CROSS)/$* -G Ninja --toolchain toolchain.cmake \
		-DONNXQ_PLATFORM=$* -DONNXQ_ZIG="$(call package_folder,ziglang)/zig" \
		-DONNXQ_NANOBIND="$(call package_folder,nanobind)" \
		-DONNXQ_PYTHONS="$(subst $() ,;,$(addprefix $(CURDIR)/$(CROSS)/pythons/$*/,$(call pythons,$*)))" \
		-DCMAKE_INCLUDE_PATH="$(CURDIR)/$(CROSS)/libraries/include" -DONNXQ_ARCHIVES="$(CURDIR)/$(CROSS)/libraries" \
		$(CMAKE_FLAGS)

$(ZIG)/.ready: requirements/platforms.txt
	@tools/make-venv.sh $(@D) $<
	@touch $@

$(CROSS)/libraries/.ready: platforms/debian-libraries.sh | build/.packages
	$< $(@D)
	@touch $@

# For their headers and Windows' import library. Those for x86-64 also run the wheels in the tests.
.PRECIOUS: $(CROSS)/pythons/%/.ready
$(CROSS)/pythons/%/.ready:
	@command -v micromamba >/dev/null || { echo "other platforms' Pythons come from conda-forge: install micromamba" >&2; exit 1; }
	rm -rf $(@D) && for version in $(call pythons,$*); do \
		micromamba create -q -y -p "$(CURDIR)/$(@D)/$$version" --platform $(conda_$*) --override-channels -c conda-forge \
			$(if $(filter %-x86_64,$*),,--no-deps) "python=$$version" || exit; \
	done
	@touch $@

$(CROSS)/python3.14/.ready:
	$(call conda,$(@D),python=3.14)
	@touch $@

$(CROSS)/actionlint/.ready:
	$(call conda,$(@D),actionlint)
	@touch $@
