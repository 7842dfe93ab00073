# The npm package. docs/javascript.md describes it.

.PHONY: npm wasm format-npm test-npm lint-npm bench-npm acceptance-npm

NPM_MODULES := npm/node_modules/.package-lock.json
NPM_TOOLS := node_modules/.bin
NPM_TEST_FLAGS ?=
EMSCRIPTEN := build/emscripten

$(NPM_MODULES): npm/package-lock.json
	cd npm && npm ci --silent --no-audit --no-fund
	@touch $@

$(EMSCRIPTEN)/.ready:
	$(call conda,$(@D),emscripten=4.0.9)
	@touch $@

# CMAKE_FLAGS are for native builds, and do not come here.
build/wasm/.configured: | build/.packages $(EMSCRIPTEN)/.ready
	$(EMSCRIPTEN)/bin/emcmake cmake -S npm -B $(@D) $$(command -v ninja >/dev/null && echo -G Ninja)
	@touch $@

wasm: build/wasm/.configured
	cmake --build build/wasm -j $(JOBS)

npm/dist/.ready: wasm $(NPM_MODULES)
	rm -rf $(@D)
	cd npm && node bundle.js ../build/wasm ../$(EMSCRIPTEN)/lib/emscripten-*/LICENSE
	cd npm && $(NPM_TOOLS)/tsc -p tsconfig.types.json
	@touch $@

npm: npm/dist/.ready
	cd npm && npm pack --silent --pack-destination ../build

# The golden hashes are those of the native program. Node 20 runs no TypeScript, so the other tests are bundled.
test-npm: all npm $(NEWEST)/.ready build/.browser
	ONNXQ_BINARY=npm/dist/node/cli.js $(call pytest,$(NEWEST)) tests/e2e/test_golden.py
	rm -rf npm/.tests
	PYTHONPATH=tests/e2e $(NEWEST)/bin/python npm/tests/make_models.py npm/.tests/models
	cd npm && $(NPM_TOOLS)/esbuild --bundle --format=esm --platform=node --packages=external --external:onnxq \
		--sourcemap --log-level=warning --outdir=.tests tests/*.test.ts
	cd npm && node --enable-source-maps --test --test-reporter=spec $(NPM_TEST_FLAGS) .tests/*.test.js

format-npm: $(NPM_MODULES)
	cd npm && $(NPM_TOOLS)/prettier --log-level warn --write src tests *.js

lint-npm: $(NPM_MODULES)
	cd npm && $(NPM_TOOLS)/prettier --log-level warn --check src tests *.js
	cd npm && $(NPM_TOOLS)/tsc && $(NPM_TOOLS)/eslint --max-warnings 0 src tests

format: format-npm
CXX_FOLDERS += npm/core

bench-npm: all npm $(EXPORT)/.bench
	$(EXPORT)/bin/python bench/npm.py $(BENCH_FLAGS)

acceptance-npm: all npm $(NEWEST)/.ready
	PYTHONPATH=bench:tests/e2e $(NEWEST)/bin/python npm/tests/acceptance.py
