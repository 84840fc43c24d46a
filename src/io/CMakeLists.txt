kogia_layer(io
  SOURCES checkpoint.cc config_file.cc config_keys.cc rope_config.cc safetensors.cc shards.cc
          tensor_names.cc
  USES tensor)
