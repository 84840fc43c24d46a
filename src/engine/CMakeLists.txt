kogia_layer(engine
  SOURCES batch.cc benchmark.cc cache_folder.cc chunks.cc cluster_plan.cc crew.cc damage_check.cc
          divergence.cc drafter_check.cc engine.cc expert_crew.cc follower.cc gpu_share.cc
          held_weights.cc history.cc identity.cc limits.cc loading.cc model.cc model_shapes.cc
          pipeline.cc placement.cc plan.cc random_past.cc reading.cc residency.cc sequence.cc
          summary.cc
  USES hub model text)
