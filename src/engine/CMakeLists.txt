kogia_layer(engine
  SOURCES benchmark.cc cache_folder.cc divergence.cc engine.cc history.cc
          identity.cc limits.cc model.cc model_shapes.cc plan.cc random_past.cc residency.cc
          sequence.cc summary.cc
  USES hub model text)
