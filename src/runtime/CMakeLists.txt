kogia_layer(runtime
  SOURCES batch.cc cache_folder.cc chunks.cc engine.cc history.cc model.cc random_past.cc reading.cc
          sequence.cc distributed/expert_parallel.cc distributed/pipeline.cc
          distributed/placement.cc distributed/runner.cc distributed/worker.cc
          loading/damage_check.cc loading/drafter_check.cc loading/gpu_share.cc
          loading/held_weights.cc loading/identity.cc loading/limits.cc loading/loading.cc
          loading/model_shapes.cc loading/residency.cc
  USES hub model text)
