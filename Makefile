# Every target sets up what it needs in .venv. `make help` lists them.

PYTHON ?= python3
JOBS ?= $(shell nproc)
export PATH := $(CURDIR)/.venv/bin:$(PATH)

FOLDERS := $(wildcard src tests bench fuzz)
C_FILES := $(shell find $(FOLDERS) -name '*.[ch]')
PRODUCT := pyproject.toml CMakeLists.txt $(shell find cmake src python -not -path '*/__pycache__*')
CONFIGURE = cmake -S . -G Ninja -DSTEPSCOPE_WERROR=ON -DPython_EXECUTABLE="$(CURDIR)/.venv/bin/python" --log-level=WARNING

.PHONY: help demo test test-full checks test-gpu programs unit lint cross format docs bench bench-quick clean
.PRECIOUS: .venv/%.installed

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

demo: .venv/demo.installed .venv/wheel ## Profile a slow example script
	stepscope profile -- python examples/slow_training.py

test: unit .venv/test.installed .venv/wheel ## C units under ASan and UBSan, then pytest against the installed wheel
	@scripts/need-package tmux "command -v tmux"
	python -m pytest -q -n $(JOBS) --dist worksteal -m "not full"

test-full: test .venv/full.installed .venv/oracle .venv/cuda .venv/deepspeed .venv/pythons .venv/trackers ## Also the slow tests: every fault live, a browser, builds from source, Slurm, AArch64
	@for program in chromium fish zsh; do scripts/need-package $$program "command -v $$program"; done
	@for package in iproute2 munge slurm-client slurmctld slurmd; do \
		scripts/need-package $$package "[ $$(id -u) != 0 ] || dpkg -s $$package | grep 'ok installed'"; done
	python -m pytest -q -n $(JOBS) --dist worksteal -m "full and not alone"
	python -m pytest -q -m "full and alone"
	scripts/test-aarch64

checks: .venv/checks.installed .venv/wheel ## Pack the checks for a machine with a GPU, as build/stepscope-checks.pyz
	scripts/pack-checks dist/stepscope-*.whl build/stepscope-checks.pyz

test-gpu: .venv/test.installed checks ## Run those checks here
	python build/stepscope-checks.pyz --out build

programs: .venv/full.installed .venv/wheel .venv/cuda ## The table in docs/maintainers/programs.md: real programs, beside their own timers
	python tests/programs/table.py

unit: build/unit/build.ninja ## Only the C units
	cmake --build build/unit
	ctest --test-dir build/unit -j $(JOBS) --output-on-failure

lint: .venv/lint.installed build/dev/build.ninja build/unit/build.ninja ## clang-format, clang-tidy, ruff and mypy
	@clang-format --dry-run --Werror $(C_FILES)
	ruff format --check
	ruff check
	mypy
	ninja -C build/dev build.ninja && ninja -C build/unit build.ninja
	@printf '%s\n' $(filter-out %_macos.c,$(filter src/%.c,$(C_FILES))) | xargs -P $(JOBS) -n 1 clang-tidy --quiet -p build/dev
	@printf '%s\n' $(filter-out tests/standins/%,$(filter tests/%.c fuzz/%.c,$(C_FILES))) | xargs -P $(JOBS) -n 1 clang-tidy --quiet -p build/unit
	@printf '%s\n' $(filter tests/standins/%.c,$(C_FILES)) | xargs -P $(JOBS) -I FILE clang-tidy --quiet FILE -- -D_GNU_SOURCE -Isrc \
		$$(printf -- '-isystem %s ' .venv/lib/python3*/site-packages/nvidia/*/include)

cross: .venv/lint.installed ## Check that the C builds for macOS and AArch64
	scripts/cross-compile

format: .venv/lint.installed ## Format all code
	@clang-format -i $(C_FILES)
	ruff format

docs: .venv/wheel build/unit/build.ninja ## Write the reference of commands and findings again, from their tables
	cmake --build build/unit --target findings_page
	build/unit/tests/findings_page --write docs/reference/findings.md
	python scripts/commands-page > build/commands.md
	mv build/commands.md docs/reference/commands.md

TRAIN_DOCTOR = --train-doctor $(CURDIR)/.venv/train-doctor/bin/train-doctor
QUICK_FIGURES = slow_steps.py sampler.py model.py check.py record.py "attach.py --py-spy .venv/py-spy/bin/py-spy" \
	monitor.py allocations.py snapshot.py tensors.py "trace.py --hta-python .venv/hta/bin/python $(TRACE)"
COMPARED_FIGURES = "overhead.py $(TRAIN_DOCTOR)" "proof.py width $(TRAIN_DOCTOR) --neighbour" \
	"proof.py width $(TRAIN_DOCTOR)" "proof.py power" "proof.py coverage"
BENCH_NEEDS = .venv/test.installed .venv/wheel .venv/hta .venv/py-spy
# A script that misses its target fails the run, but does not keep the later ones from being measured.
measure = @failed=; for words in $(1); do echo "python bench/$$words"; \
	python bench/$$words || failed="$$failed $${words%% *}"; done; echo "Missed or failed:$${failed:- none}"; test -z "$$failed"

bench: $(BENCH_NEEDS) .venv/train-doctor ## Every figure in docs/performance.md, beside its peer; about two hours on an idle machine
	$(call measure,$(QUICK_FIGURES) $(COMPARED_FIGURES))

bench-quick: $(BENCH_NEEDS) ## All but those that take `compare`. TRACE=FILE.json.gz names a real trace to read
	$(call measure,$(QUICK_FIGURES))

clean: ## Remove everything that these targets made
	rm -rf .venv build dist

.venv/bin/python:
	@scripts/need-package build-essential "command -v cc"
	@scripts/need-package zlib1g-dev "echo '#include <zlib.h>' | cc -E -"
	@scripts/need-package python3-venv "$(PYTHON) -c 'import ensurepip'"
	@scripts/need-package python3-dev "test -f $$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
	$(PYTHON) -m venv .venv

.venv/%.installed: $(wildcard requirements/*.txt) | .venv/bin/python
	python -m pip install -q -r requirements/$*.txt
	@touch $@

# torch-cudagraph-debug checks our allocator analysis. It will not install beside a CPU build of PyTorch, but the half that
# we need is pure Python, and runs from its unpacked sdist.
.venv/oracle: .venv/test.installed
	python -m pip install -q -U 'setuptools>=77' wheel
	python -m pip download -q --no-deps --no-build-isolation -d build/oracle torch-cudagraph-debug==0.2.0
	tar -xzf build/oracle/*.tar.gz -C build/oracle --strip-components=1
	echo "$(CURDIR)/build/oracle/src" > "$$(python -c 'import site; print(site.getsitepackages()[0])')/oracle.pth"
	@touch $@

# Holistic Trace Analysis brings JupyterLab and needs an older pandas, so it gets an environment of its own.
.venv/hta: | .venv/bin/python
	python -m venv $@
	$@/bin/python -m pip install -q HolisticTraceAnalysis==0.5.0 'pandas<3'

.venv/train-doctor: | .venv/bin/python
	python -m venv $@
	$@/bin/python -m pip install -q train-doctor==0.2.0 || { rm -rf $@; exit 1; }

.venv/py-spy: | .venv/bin/python
	python -m pip install -q --target $@ py-spy || { rm -rf $@; exit 1; }

.venv/trackers: | .venv/bin/python
	python -m venv $@
	$@/bin/python -m pip install -q wandb mlflow-skinny sqlalchemy alembic || { rm -rf $@; exit 1; }

# The interpreters that `attach` is tested against, besides the system's. Any other may be put there too.
.venv/pythons: | .venv/bin/python
	mkdir -p $@
	command -v micromamba || { echo "without micromamba, attach is tested only against the system's Pythons"; exit; }; \
	for spec in python=3.10 python=3.11.0 python=3.11 python=3.12.0 python=3.12 python=3.13 python=3.14 python-freethreading=3.14; do \
		micromamba create -q -y -p $(CURDIR)/$@/$$(echo $$spec | tr = -) -c conda-forge $$spec || { rm -rf $@; exit 1; }; done

.venv/cuda: requirements/cuda.txt | .venv/bin/python
	test -d $@ || python -m venv $@
	$@/bin/python -m pip install -q -r $< || { rm -rf $@; exit 1; }
	@touch $@

# Transformers and Accelerate import DeepSpeed if they find it, so it is kept off the path. It uses our PyTorch.
.venv/deepspeed: | .venv/bin/python
	python -m pip install -q --target $@/site-packages einops hjson msgpack psutil py-cpuinfo pydantic || { rm -rf $@; exit 1; }
	python -m pip install -q --upgrade --no-deps --target $@/site-packages deepspeed==0.20.4 || { rm -rf $@; exit 1; }

.venv/wheel: $(PRODUCT) .venv/build.installed
	rm -rf dist
	python -m pip wheel -q --no-deps --no-build-isolation -C build-dir=build/wheel -w dist .
	python -m pip install -q --force-reinstall dist/stepscope-*.whl
	@touch $@

build/dev/build.ninja: | .venv/build.installed
	$(CONFIGURE) -B build/dev -DCMAKE_BUILD_TYPE=RelWithDebInfo

build/unit/build.ninja: | .venv/build.installed
	@scripts/need-package libcmocka-dev "echo '#include <cmocka.h>' | cc -E -"
	$(CONFIGURE) -B build/unit -DSTEPSCOPE_UNIT_TESTS=ON
