#include <fmt/format.h>

#include <charconv>
#include <nlohmann/json.hpp>

#include "server/reading.h"

namespace kogia::server {
namespace {

constexpr std::size_t most_stop_strings = 64;
constexpr std::size_t longest_stop_string = 1024;
constexpr std::size_t most_stop_tokens = 64;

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
  sampling.presence_penalty = body["presence_penalty"].number_or(sampling.presence_penalty, -2, 2);
  sampling.frequency_penalty =
      body["frequency_penalty"].number_or(sampling.frequency_penalty, -2, 2);
  for (const char* name : {"repeat_penalty", "repetition_penalty"}) {
    sampling.repetition_penalty = body[name].number_or(sampling.repetition_penalty, 0.001, 1000);
  }
  if (const Field window = body["repeat_last_n"]) sampling.repetition_window = read_limit(window);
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

std::optional<Size> read_limit(const Field& field) {
  const Size limit = field.integer(-1, Size{1} << 53);
  return limit < 0 ? std::nullopt : std::optional(limit);
}

GenerateOptions read_options(const Request& request, Size default_tokens) {
  const Field& body = request.body;
  const Size vocabulary = request.service.vocabulary;
  GenerateOptions options = request.service.served.defaults;
  read_sampling(body, vocabulary, options.sampling);

  constexpr Size unlimited = GenerateOptions::unlimited;
  // The last token is never read, so it needs no room.
  options.max_length = request.service.context + 1;
  std::optional<Size> lowest;
  for (const char* name : {"max_tokens", "max_new_tokens", "max_completion_tokens",
                           "max_output_tokens", "n_predict", "num_predict"}) {
    if (const Field limit = body[name]) {
      lowest = std::min(lowest.value_or(unlimited), read_limit(limit).value_or(unlimited));
    }
  }
  options.max_tokens = lowest.value_or(request.service.served.max_tokens.value_or(default_tokens));
  if (auto stops = read_stop_strings(body); !stops.empty()) options.stop_strings = std::move(stops);
  const std::vector<TokenId> stop_ids = body["stop_token_ids"].ids(vocabulary);
  if (stop_ids.size() > most_stop_tokens) {
    body["stop_token_ids"].refuse(fmt::format("may hold {} ids at most", most_stop_tokens));
  }
  if (body["ignore_eos"].flag_or(false)) options.eos_ids.clear();
  options.eos_ids.insert(options.eos_ids.end(), stop_ids.begin(), stop_ids.end());
  return options;
}

}  // namespace kogia::server
