# From the checkout: conda env create -f environment-gpu.yaml && conda activate foresight
name: foresight
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint constraints-gpu.txt
      - --editable .[vllm,deepspeed]
