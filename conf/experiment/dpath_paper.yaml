# @package _global_
# The D-Path-AE paper's balanced 90/10 split and code sizes; with -m, its Tables 6-12 (each run scores all three classifiers)
defaults:
  - override /model: dpath_ae
  - override /split: balanced

paper:
  code_sizes: {pavia_center: 25, ksc: 40, salinas: 50, salinas_a: 50}
  code_size: ${oc.select:paper.code_sizes.${data.name},null} # any other scene gets a quarter of its bands

hydra:
  sweeper:
    params:
      data: pavia_center,ksc,salinas
      model: raw,pca,ica,naive_ae,dpath_ae,res_ae3d
      seed: range(5)
