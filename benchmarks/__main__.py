"""Run all benchmarks, or those whose name starts with one of the arguments."""

import subprocess
import sys
from functools import partial

from benchmarks import (
    accuracy,
    covariates,
    default_model,
    dsmart,
    geographical,
    harness,
    job,
    kriging,
    learners,
    limits,
    mapping,
    profiles,
    scaling,
    thresholds,
    transformed,
    validation,
)

BENCHMARKS = {}
for module in (
    kriging,
    mapping,
    job,
    accuracy,
    validation,
    geographical,
    dsmart,
    learners,
    limits,
    default_model,
    covariates,
    profiles,
    scaling,
    thresholds,
    transformed,
):
    cases = getattr(module, "CASES", {})
    BENCHMARKS |= {name: partial(harness.run, case) for name, case in cases.items()}
    BENCHMARKS |= getattr(module, "STUDIES", {})

chosen = [name for name in BENCHMARKS if name.startswith(tuple(sys.argv[1:] or [""]))]
if not chosen:
    raise SystemExit(f"Choose among: {', '.join(BENCHMARKS)}")
failed = []
for name in chosen:
    print(f"\n## {name}", flush=True)
    try:
        BENCHMARKS[name]()
    except (harness.Disagreement, subprocess.CalledProcessError) as error:
        print(error)
        failed.append(name)
if failed:
    raise SystemExit(f"Failed: {', '.join(failed)}")
