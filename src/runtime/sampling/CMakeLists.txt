kogia_layer(sampling
  SOURCES generation_config.cc likeliest.cc sampler.cc
  USES runtime)
