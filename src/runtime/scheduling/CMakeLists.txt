kogia_layer(scheduling
  SOURCES continuation.cc generate.cc kept_prefixes.cc requests.cc reuse_points.cc scheduler.cc
          step.cc stored_prompts.cc
  USES sampling speculation)
