# Simulation-based calibration of a grid of models, algorithms and dataset sizes.

from pathlib import Path

from sbcflow.workflow.rules import load

study = load(workflow, default=Path(workflow.basedir, "config", "config.yaml"))


report: "workflow/report/workflow.rst"


wildcard_constraints:
    model="[^/]+",
    algorithm="[^/]+",
    N=r"\d+|-",
    sims=r"\d+-\d+",
    fingerprint="[0-9a-f]+",


include: "workflow/rules/compile.smk"
include: "workflow/rules/simulate.smk"
include: "workflow/rules/engines.smk"
include: "workflow/rules/fit.smk"
include: "workflow/rules/model_check.smk"
include: "workflow/rules/observe.smk"
include: "workflow/rules/choose.smk"
include: "workflow/rules/aggregate.smk"
include: "workflow/rules/plot.smk"
include: "workflow/rules/report.smk"


rule all:
    default_target: True
    input:
        rules.tables.input,
        rules.figures.input,
        rules.report.output,


onstart:
    study.run.start()


onsuccess:
    study.run.succeed()


onerror:
    study.run.fail()
