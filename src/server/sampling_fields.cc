#include <fmt/format.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "server/reading.h"

namespace kogia::server {
namespace {

constexpr std::size_t most_stop_strings = 64;
constexpr std::size_t longest_stop_string = 1024;
constexpr std::size_t most_stop_tokens = 64;

// Fields of OpenAI's and of other servers that would change the reply, each with the value at which
// it does nothing. An empty list, object or text does nothing for any of them.
constexpr std::string_view unsupported_fields = R"({
  "allowed_token_ids": null, "audio": null, "bad_words": null, "bad_words_ids": null,
  "ban_eos_token": false, "banned_strings": null, "banned_tokens": null, "custom_token_bans": null,
  "dry_multiplier": 0, "dynamic_temperature": false, "dynatemp_range": 0, "ebnf": null,
  "encoder_repetition_penalty": 1, "epsilon_cutoff": 0, "eta_cutoff": 0, "function_call": null,
  "functions": null, "grammar": null, "grammar_string": null, "guidance_scale": 1,
  "guided_choice": null, "guided_grammar": null, "guided_json": null, "guided_regex": null,
  "include_stop_str_in_output": false, "json_schema": null, "length_penalty": 1,
  "logits_processors": null, "max_length": null, "min_length": 0, "min_new_tokens": 0,
  "min_tokens": 0, "mirostat": 0, "mirostat_mode": 0, "modalities": ["text"], "n_predict": -1,
  "n_probs": 0, "no_repeat_ngram_size": 0, "nsigma": 0, "num_beams": 1, "num_predict": -1,
  "num_return_sequences": 1, "penalty_alpha": 0, "prompt_logprobs": null, "regex": null,
  "rep_pen": 1, "rep_pen_range": 0, "repeat_last_n": -1, "repetition_penalty_range": 0,
  "sampler_order": null, "sampler_priority": null, "samplers": null, "sequence_bias": null,
  "smoothing_factor": 0, "stop_sequence": null, "stopping_strings": null,
  "structured_outputs": null, "suffix": null, "suppress_tokens": null, "tfs": 1, "tfs_z": 1,
  "top_a": 0, "top_n_sigma": -1, "truncate_prompt_tokens": null, "typical": 1, "typical_p": 1,
  "use_beam_search": false, "xtc_probability": 0
})";

void refuse_unsupported_fields(const Field& body) {
  static const Document unsupported = parse_body(std::string(unsupported_fields));
  for (const auto& [name, harmless] : unsupported.get_ref<const Document::object_t&>()) {
    const Field field = body[name];
    const Document& value = field.value();
    if (value.empty() || value == harmless || (field.is_text() && field.text().empty())) continue;
    field.refuse("is not supported: leave it out");
  }
}

std::map<TokenId, double> read_logit_bias(const Field& field, Size vocabulary) {
  std::map<TokenId, double> biases;
  for (const auto& [key, bias] : field.members()) {
    TokenId id = -1;
    const char* const end = key.data() + key.size();
    if (std::from_chars(key.data(), end, id).ptr != end || id < 0 || id >= vocabulary ||
        !bias.is_number() || std::abs(bias.get<double>()) > 100) {
      field.refuse(fmt::format("must map ids below {} to numbers from -100 to 100", vocabulary));
    }
    biases[id] = bias.get<double>();
  }
  return biases;
}

void read_sampling(const Field& body, Size vocabulary, SamplingOptions& sampling) {
  const Field samples = body["do_sample"];
  if (samples && sampling.temperature == 0) sampling.temperature = 1;
  sampling.temperature = body["temperature"].number_or(sampling.temperature, 0, 100);
  if (!samples.flag_or(true)) sampling.temperature = 0;
  sampling.top_p = body["top_p"].number_or(sampling.top_p, 0, 1);
  sampling.min_p = body["min_p"].number_or(sampling.min_p, 0, 1);
  sampling.top_k = std::max<Size>(0, body["top_k"].integer_or(sampling.top_k, -1, 1'000'000'000));
  sampling.presence_penalty = body["presence_penalty"].number_or(0, -2, 2);
  sampling.frequency_penalty = body["frequency_penalty"].number_or(0, -2, 2);
  for (const char* name : {"repeat_penalty", "repetition_penalty"}) {
    sampling.repetition_penalty = body[name].number_or(sampling.repetition_penalty, 0.001, 1000);
  }
  sampling.logit_bias = read_logit_bias(body["logit_bias"], vocabulary);
  if (const Field seed = body["seed"]) {
    if (!seed.value().is_number_integer()) seed.refuse("must be a whole number");
    // Other servers take -1 for a random one.
    const bool is_random = !seed.value().is_number_unsigned() && seed.value() == -1;
    sampling.seed = is_random ? std::nullopt : std::optional(seed.value().get<std::uint64_t>());
  }
}

std::vector<std::string> read_stop_strings(const Field& body) {
  std::vector<std::string> stops;
  for (const Field& field : {body["stop"], body["stop_sequences"]}) {
    for (const Field& item : field.is_text() ? std::vector{field} : field.items()) {
      std::string stop = item.text();
      if (stop.size() > longest_stop_string || stops.size() == most_stop_strings) {
        field.refuse(fmt::format("may hold {} texts of {} bytes at most", most_stop_strings,
                                 longest_stop_string));
      }
      if (!stop.empty()) stops.push_back(std::move(stop));  // forms send an empty box as ""
    }
  }
  return stops;
}

}  // namespace

GenerateOptions read_options(const Request& request) {
  const Field& body = request.body;
  const Size vocabulary = request.service.vocabulary;
  refuse_unsupported_fields(body);
  GenerateOptions options = request.service.offer.defaults;
  read_sampling(body, vocabulary, options.sampling);

  // The scheduler ends a reply where the context does.
  options.max_length = GenerateOptions::unlimited;
  options.max_tokens = GenerateOptions::unlimited;
  for (const char* name :
       {"max_tokens", "max_new_tokens", "max_completion_tokens", "max_output_tokens"}) {
    options.max_tokens = body[name].integer_or(options.max_tokens, 0, Size{1} << 53);
  }
  if (auto stops = read_stop_strings(body); !stops.empty()) options.stop_strings = std::move(stops);
  const std::vector<TokenId> stop_ids = body["stop_token_ids"].ids(vocabulary);
  if (stop_ids.size() > most_stop_tokens) {
    body["stop_token_ids"].refuse(fmt::format("may hold {} ids at most", most_stop_tokens));
  }
  options.eos_ids.insert(options.eos_ids.end(), stop_ids.begin(), stop_ids.end());
  options.ignore_eos = body["ignore_eos"].flag_or(false);
  return options;
}

}  // namespace kogia::server
