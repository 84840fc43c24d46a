kogia_layer(generation
  SOURCES continuation.cc draft_policy.cc drafter.cc generate.cc generation_config.cc
          kept_prefixes.cc likeliest.cc lookup.cc module_drafter.cc requests.cc reuse_points.cc
          sampler.cc scheduler.cc step.cc stored_prompts.cc
  USES engine text)
