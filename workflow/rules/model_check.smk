rule model_check:
    """Test each program against its simulator, and stop there."""
    input:
        study.model_check_target,
        study.head_starts,


rule find_unused:
    input:
        study.unused_inputs,
    output:
        study.work + "/datasets/{model}/N{N}/{datasets}/unused-{fingerprint}.json",
    log:
        study.folder + "/logs/find_unused/{model}/N{N}.{datasets}.{fingerprint}.log",
    priority: 900
    resources:
        **study.resources("unused"),
    shell:
        "exec {study.job} {log} unused {wildcards.model} {wildcards.N} {wildcards.fingerprint}"


rule judge_models:
    input:
        study.model_check_inputs,
        stamp=study.model_check_stamp,
    output:
        study.model_check_files,
    log:
        study.folder + "/logs/judge_models.log",
    priority: 900
    resources:
        **study.resources("judge_models"),
    shell:
        "exec {study.job} {log} judge_models {input.stamp}"
