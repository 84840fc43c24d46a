#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/json.h"

namespace kogia {

// The keys of generation_config.json that GGUF has none for, as a JSON object.
inline constexpr const char* gguf_generation_key = "kogia.generation_config";

// Converters keep one of Llama 3's and Qwen2's several ending ids, and leave the rest to be found.
inline constexpr const char* gguf_ending_tokens[] = {"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>",
                                                     "<|im_end|>", "<|endoftext|>"};
// Under gguf_generation_key: ids that the file would end a text with, and its source did not.
inline constexpr const char* not_ending_key = "not_eos_token_id";

// A GGUF model's sampling defaults and end-of-text ids, as the generation_config.json that means
// the same. A hint that kogia cannot follow is named in `notices`.
Json read_gguf_generation_config(const std::filesystem::path& first_part,
                                 std::vector<std::string>& notices);

}  // namespace kogia
