kogia_layer(engine
  SOURCES benchmark.cc divergence.cc engine.cc generate.cc generation_config.cc limits.cc model.cc
          residency.cc sampler.cc stop_strings.cc summary.cc
  USES hub model text)
