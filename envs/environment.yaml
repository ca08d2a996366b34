# `./run` builds this environment. With conda: conda env create -f envs/environment.yaml
name: sbcflow
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13.16
  - cmdstan=2.39.0  # brings its C++ compiler; linux-64.pin.txt pins that and the rest
  - pip=26.2.1
  - pip:
      - -r requirements.txt
      - -e ..
