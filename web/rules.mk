# The static page. docs/web.md describes it.

.PHONY: web serve-web test-web lint-web format-web

PORT ?= 8000
WEB_MODULES := web/node_modules/.package-lock.json
WEB_RUNTIME := web/node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify
WEB_LICENSED := preact client-zip @huggingface/tokenizers @fontsource-variable/inter
WEB_ESBUILD := node_modules/.bin/esbuild --bundle --format=esm --log-level=warning

$(WEB_MODULES): web/package-lock.json
	cd web && npm ci --silent --no-audit --no-fund
	@touch $@

# The runtime is the build of onnxruntime-web that Transformers.js 4 loads.
web: $(WEB_MODULES) npm/dist/.ready
	rm -rf build/web
	cd web && $(WEB_ESBUILD) --minify --target=es2022 --loader:.woff2=file --outdir=../build/web \
		--alias:onnxq=../npm/dist/browser/index.js --conditions=onnxruntime-web-use-extern-wasm \
		page=src/page.tsx style=src/style.css trial-worker=src/trial/worker.ts
	cp web/index.html web/icon.svg npm/dist/browser/onnxq-worker.js npm/dist/browser/onnxq.wasm \
		$(WEB_RUNTIME).mjs $(WEB_RUNTIME).wasm build/web
	cd web/node_modules && tail -n +1 ../NOTICE $(WEB_LICENSED:%=%/LICENSE*) ../../npm/dist/LICENSES \
		>../../build/web/licenses.txt

serve-web: web
	python3 -m http.server --directory build/web --bind 127.0.0.1 $(PORT)

# Node 20 runs no TypeScript. The bundles lie where they find the packages.
test-web: web build/.browser
	rm -rf web/node_modules/.tests
	cd web && $(WEB_ESBUILD) --platform=node --packages=external --sourcemap --out-extension:.js=.mjs \
		--alias:onnxq=../npm/dist/browser/index.js --outdir=node_modules/.tests tests/*.test.ts
	cd web && node --enable-source-maps --test --test-reporter=spec $(WEB_TEST_FLAGS) node_modules/.tests/*.mjs

format-web: $(WEB_MODULES)
	cd web && node_modules/.bin/prettier --log-level warn --write src tests *.js

format: format-web

lint-web: $(WEB_MODULES)
	cd web && node_modules/.bin/prettier --log-level warn --check src tests *.js
	cd web && node_modules/.bin/tsc && node_modules/.bin/eslint --max-warnings 0 .
