kogia_layer(analysis
  SOURCES benchmark.cc cluster_plan.cc divergence.cc plan.cc summary.cc
  USES runtime)
