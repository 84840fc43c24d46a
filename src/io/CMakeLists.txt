kogia_layer(io
  SOURCES open_model.cc random_weights.cc adapter/adapted_weights.cc adapter/peft_adapter.cc
          adapter/peft_names.cc config/config_file.cc config/config_keys.cc config/config_parts.cc
          config/config_weights.cc config/engram_hashes.cc config/name_pattern.cc
          config/own_config.cc config/quantization_config.cc config/rope_config.cc
          config/storage_config.cc config/storage_rules.cc families/deepseek_v3.cc
          families/deepseek_v4.cc families/deepseek_v41.cc families/family.cc families/glm.cc
          families/kimi.cc families/llama.cc families/own.cc families/qwen.cc
          gguf/architectures/deepseek2.cc gguf/architectures/deepseek4.cc
          gguf/architectures/deepseek41.cc gguf/architectures/dflash.cc
          gguf/architectures/glm_dsa.cc gguf/architectures/llama.cc
          gguf/architectures/shared_keys.cc gguf/gguf_config.cc gguf/gguf_drafter.cc
          gguf/gguf_file.cc gguf/gguf_generation.cc gguf/gguf_keys.cc gguf/gguf_metadata.cc
          gguf/gguf_names.cc gguf/gguf_parts.cc gguf/gguf_paths.cc gguf/gguf_types.cc
          gguf/gguf_weights.cc safetensors/checkpoint.cc safetensors/safetensors.cc
          safetensors/safetensors_writer.cc safetensors/shards.cc safetensors/tensor_names.cc
  USES tensor
  LIBRARIES PkgConfig::pcre2)
