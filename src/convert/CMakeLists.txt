kogia_layer(convert
  SOURCES band_encoder.cc config_writer.cc convert.cc destination.cc file_writer.cc
          gguf_description.cc gguf_generation_keys.cc gguf_plan.cc gguf_tokenizer_keys.cc
          gguf_writer.cc quantize.cc release_pages.cc rope_rows.cc rope_settings.cc
          safetensors_plan.cc settings_files.cc source.cc tokenizer_writer.cc type_mix.cc
  USES engine)
