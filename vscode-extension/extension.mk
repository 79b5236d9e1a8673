EXTENSION := vscode-extension
# The Node.js that the tests install stands in where the machine has none, or an old one.
WITH_NODE := PATH="$(CACHE)/editor-tools/bin:$$PATH"

.PHONY: vsix check-extension editor-tools

$(EXTENSION)/node_modules/ready: $(EXTENSION)/package-lock.json | .venv/ready
	node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null || $(BIN)/python -m tests.editors.tools
	cd $(EXTENSION) && $(WITH_NODE) npm ci --no-audit --no-fund --ignore-scripts --loglevel=error
	touch $@

build/gpu-dap.vsix: $(EXTENSION)/node_modules/ready $(EXTENSION)/package.json $(EXTENSION)/README.md \
		$(wildcard $(addprefix $(EXTENSION)/,src/*.ts webview/*.ts webview/*.css syntaxes/*.json scripts/*.py)) \
		gpu_dap/__init__.py gpu_dap/model/config.py gpu_dap/model/borrowed.py gpu_dap/session/checks.py
	rm -rf $(EXTENSION)/dist
	mkdir -p build
	cd $(EXTENSION) && $(WITH_NODE) npm run --silent build
	$(BIN)/python $(EXTENSION)/scripts/manifest.py > $(EXTENSION)/dist/package.json
	cp -R LICENSE $(EXTENSION)/README.md $(EXTENSION)/syntaxes $(EXTENSION)/dist
	cd $(EXTENSION)/dist && $(WITH_NODE) ../node_modules/.bin/vsce package --no-dependencies \
		--allow-missing-repository --out ../../$@

vsix: build/gpu-dap.vsix

check-extension: $(EXTENSION)/node_modules/ready
	cd $(EXTENSION) && $(WITH_NODE) npm run --silent check

editor-tools: .venv/ready vsix
	$(BIN)/python -m tests.editors.tools --system
