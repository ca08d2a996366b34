rule programs:
    """Compile each Stan program, and stop there."""
    input:
        study.all_builds,


rule compile:
    output:
        study.work + "/programs/{fingerprint}/model",
    log:
        study.folder + "/logs/compile/{fingerprint}.log",
    priority: 2000
    resources:
        **study.resources("compile"),
    shell:
        "exec {study.job} {log} build {wildcards.fingerprint}"
