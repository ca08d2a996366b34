rule programs:
    """Compile each Stan program, and stop there."""
    input:
        study.all_programs,


rule compile:
    output:
        study.work + "/programs/{fingerprint}/model",
        study.work + "/programs/{fingerprint}/model.json",
    log:
        study.folder + "/logs/compile/{fingerprint}.log",
    priority: 2000
    resources:
        **study.resources("compile"),
    shell:
        "exec {study.job} compile {wildcards.fingerprint} >{log} 2>&1"
