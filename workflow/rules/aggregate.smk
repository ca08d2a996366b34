rule tables:
    """Write the tables, and stop there."""
    input:
        study.tables,
        study.tables_stamp,
        study.model_check_target,
        study.observed_target,
        study.derived_target,
        study.head_starts,


rule stamp:
    """A new fingerprint outdates the tables or figures that have it as an input."""
    output:
        touch(study.work + "/stamps/{fingerprint}"),
    priority: 3000
    localrule: True


rule aggregate:
    input:
        ranks=study.all_rank_files,
        checks=study.model_check_inputs,
        evidences=study.observed_evidences,
        stamp=study.tables_stamp,
    output:
        report(study.tables[0], caption="../report/summary.rst", category="Tables"),
        study.tables[1:],
    log:
        study.folder + "/logs/aggregate.log",
    priority: 2
    resources:
        **study.resources("aggregate"),
    shell:
        "exec {study.job} {log} aggregate {input.stamp}"
