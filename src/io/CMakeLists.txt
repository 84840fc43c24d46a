kogia_layer(io
  SOURCES checkpoint.cc config_file.cc config_keys.cc config_parts.cc config_weights.cc
          gguf_config.cc gguf_drafter.cc gguf_file.cc gguf_generation.cc gguf_keys.cc
          gguf_metadata.cc gguf_names.cc gguf_parts.cc gguf_paths.cc gguf_types.cc gguf_weights.cc
          open_model.cc own_config.cc random_weights.cc rope_config.cc safetensors.cc
          safetensors_writer.cc shards.cc storage_config.cc tensor_names.cc
  USES tensor)
