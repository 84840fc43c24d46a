#pragma once

// The settings with which two libraries describe the checkpoints that they have quantized. Their
// schemes for activations and the KV cache change no weight, and kogia keeps its own precision.

#include "io/config/config_keys.h"
#include "io/config/model_config.h"

namespace kogia {

inline constexpr std::string_view readable_formats =
    "kogia reads only floats, FP8, MXFP4, NVFP4 and symmetric INT4; use the original release or a "
    "GGUF file";

// `key` lists the rows and columns that share a scale.
void read_fp8_block(const ConfigKeys& keys, std::string_view key, StorageConfig& storage);

// NVIDIA's ModelOpt names its formats in this file beside config.json, and at times only there.
inline constexpr const char* modelopt_config_file = "hf_quant_config.json";

// `quantization` holds the settings of that file, or is a config's quantization_config.
void read_modelopt(const ConfigKeys& quantization, StorageConfig& storage);

void read_compressed_tensors(const ConfigKeys& quantization, StorageConfig& storage);

}  // namespace kogia
