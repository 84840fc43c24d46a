#include "server/unread_fields.h"

#include <fnmatch.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "server/refusal.h"

namespace kogia::server {
namespace {

// `inert` has the keys that cannot change the answer, as patterns of names: anywhere ("*"), at the
// top (""), and under a key. `neutral` has keys at the top with the value at which they do nothing.
constexpr std::string_view known_fields = R"({
"inert": {
  "*": ["_*", "x_*", "x-*", "*metadata*", "*cache_control", "prompt_cache_*", "id", "status",
    "index", "caller", "created_by", "phase", "signature", "annotations", "parsed", "parsed_*",
    "provider_specific_fields", "extra_content", "timestamp", "encrypted_function_args"],
  "": ["model", "user", "user_id", "user_profile_id", "workspace_id", "safety_identifier",
    "request_id", "session_id", "chat_id", "litellm_*", "promptCacheKey", "cache_prompt", "id_slot",
    "slot_id", "store", "storage_routing", "background_options", "access_programs", "billing_policy",
    "diagnostics", "safeguards", "context_hint",
    "inference_geo", "service_tier", "speed", "priority", "prediction", "timeout",
    "server_timeout_minutes", "keep_alive", "betas", "anthropic_beta", "anthropic_version",
    "provider", "route", "models", "fallbacks", "fallback_credit_token", "usage",
    "stream_options", "timings_per_token", "return_progress", "include_reasoning", "image",
    "mcp_servers", "max_tool_calls", "truncation", "transforms", "n_keep", "verbosity",
    "spaces_between_special_tokens", "dry_allowed_length", "dry_base", "dry_penalty_last_n",
    "dry_sequence_breakers", "dynatemp_exponent", "mirostat_eta", "mirostat_tau", "xtc_threshold",
    "smoothing_curve", "early_stopping", "guided_decoding_backend"],
  "content": ["citations", "logprobs", "cache_reference"],
  "system": ["citations"],
  "input": ["async", "encrypted_content", "environment", "max_output_length", "*_safety_checks"],
  "json_schema": ["name", "strict"],
  "format": ["name", "strict"],
  "response_format": ["name", "strict"],
  "reasoning": ["summary", "generate_summary", "exclude"],
  "stream_options": ["*"],
  "text": ["verbosity"],
  "thinking": ["display", "block_binding"],
  "tools": ["async", "eager_input_streaming", "defer_loading", "max_characters", "display_number"]},
"neutral": {
  "add_bos_token": true, "background": false, "ban_eos_token": false, "dry_multiplier": 0,
  "dynamic_temperature": false, "dynatemp_range": 0, "echo": false, "enable_search": false,
  "encoder_repetition_penalty": 1, "epsilon_cutoff": 0, "eta_cutoff": 0, "function_call": "none",
  "guidance_scale": 1, "include_stop_str_in_output": false, "length_penalty": 1, "logprobs": false,
  "min_keep": 0, "min_length": 0, "min_new_tokens": 0, "min_tokens": 0, "mirostat": 0,
  "mirostat_mode": 0, "modalities": ["text"], "n_probs": 0, "no_repeat_ngram_size": 0, "nsigma": 0,
  "num_beams": 1, "num_return_sequences": 1, "penalize_nl": true, "penalty_alpha": 0,
  "post_sampling_probs": false, "reasoning_format": "auto", "rep_pen": 1, "rep_pen_range": 0,
  "repetition_penalty_range": 0, "return_token_ids": false, "return_tokens": false,
  "return_tokens_as_token_ids": false, "safe_prompt": false, "separate_reasoning": true,
  "smoothing_factor": 0, "stream_reasoning": true, "temperature_last": false, "tfs": 1, "tfs_z": 1,
  "top_a": 0, "top_logprobs": 0, "top_n_sigma": -1, "typical": 1, "typical_p": 1,
  "use_beam_search": false, "xtc_probability": 0}
})";

const Document& known(const char* kind) {
  static const Document all = parse_body(std::string(known_fields));
  return all[kind];
}

bool is_inert(const std::string& parent, const std::string& name) {
  const auto is_under = [&](const std::string& key) {
    const auto patterns = known("inert").find(key);
    return patterns != known("inert").end() &&
           std::ranges::any_of(*patterns, [&](const Document& pattern) {
             return fnmatch(pattern.get_ref<const std::string&>().c_str(), name.c_str(), 0) == 0;
           });
  };
  return is_under("*") || is_under(parent);
}

bool says_nothing(const std::string& parent, const std::string& name, const Document& value) {
  if (value.empty() || (value.is_string() && value.get_ref<const std::string&>().empty())) {
    return true;
  }
  const auto neutral = known("neutral").find(name);
  return parent.empty() && neutral != known("neutral").end() && *neutral == value;
}

// These two update themselves, and each month send new keys that are meant for their own provider.
bool is_from_coding_agent(const RequestHead& head) {
  const std::string agent = head.header("user-agent");
  return agent.starts_with("claude-cli/") || agent.starts_with("codex");
}

class UnreadFinder {
 public:
  UnreadFinder(Reads reads, std::span<const std::string> ignored, bool ignores_all)
      : reads_(std::move(reads)), ignored_(ignored), ignores_all_(ignores_all) {
    std::ranges::sort(reads_.members);
    std::ranges::sort(reads_.objects);
  }

  // `key` is the last one on the way to `value`.
  void visit(const Document& value, const std::string& path, const std::string& key) {
    for (std::size_t i = 0; value.is_array() && i < value.size(); ++i) {
      if (value[i].is_object()) visit(value[i], fmt::format("{}[{}]", path, i), key);
    }
    if (!std::ranges::binary_search(reads_.objects, &value)) return;
    for (const auto& [name, member] : value.get_ref<const Document::object_t&>()) {
      const std::string place = fmt::format("{}{}{:.100}", path, path.empty() ? "" : ".", name);
      if (std::ranges::binary_search(reads_.members, &member)) {
        visit(member, place, name);
      } else if (says_nothing(key, name, member)) {
        continue;
      } else if (ignores_all_ || is_inert(key, name) || std::ranges::count(ignored_, name) > 0) {
        if (accepted.size() < most_accepted) accepted.insert(name);
      } else {
        refuse(place, name, &value[name] != &member);
      }
    }
  }

  std::set<std::string> accepted;

 private:
  static constexpr std::size_t most_accepted = 100;

  [[noreturn]] static void refuse(const std::string& place, const std::string& name, bool repeats) {
    throw Refusal(400,
                  repeats ? place + " is given twice"
                          : fmt::format("{} is not supported: leave it out, or start the server "
                                        "with --ignore-field {:.100} if it does not matter",
                                        place, name),
                  "", place);
  }

  Reads reads_;
  std::span<const std::string> ignored_;
  bool ignores_all_;
};

}  // namespace

void refuse_unread_fields(const Request& request, Reads reads,
                          std::span<const std::string> ignored) {
  UnreadFinder finder(std::move(reads), ignored, is_from_coding_agent(request.connection.head()));
  finder.visit(request.body.value(), "", "");
  for (const std::string& name : finder.accepted) request.log.note_left_out("field", name);
}

}  // namespace kogia::server
