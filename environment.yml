# spec-drafter with conda-forge's fairseq, which is prebuilt. From the checkout:
#   conda env create -f environment.yml
name: spec-drafter
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.10
  - fairseq=0.12.3
  - pytorch>=2.6
  - sentencepiece
  - pip
  - pip:
      - .[text]
