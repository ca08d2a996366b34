# `sbcflow run --strict` adds this to the study's config.
strict: true
