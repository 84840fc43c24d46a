#include "train/run/metrics.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/fs/files.h"
#include "base/json.h"
#include "train/run/run_folder.h"

namespace kogia {
namespace {

using OrderedJson = nlohmann::ordered_json;

// Each names a record's keys once, for both reading and writing.
template <class Visit>
void visit_keys(Recall& recall, const Visit& visit) {
  visit("best", recall.best);
  visit("indexer", recall.indexer);
  visit("recent", recall.recent);
}

template <class Visit>
void visit_keys(SampleAnswer& sample, const Visit& visit) {
  visit("prompt", sample.prompt);
  visit("answer", sample.answer);
  visit("reward", sample.reward);
}

template <class Visit>
void visit_keys(Validation& validation, const Visit& visit) {
  visit("tokens", validation.tokens);
  visit("loss", validation.loss);
  visit("perplexity", validation.perplexity);
  visit("bits_per_byte", validation.bits_per_byte);
  visit("dense_loss", validation.dense_loss);
  visit("recall", validation.recall);
  visit("accuracy", validation.accuracy);
  visit("reward", validation.reward);
  visit("answers", validation.answers);
}

template <class Visit>
void visit_keys(TrainingStep& step, const Visit& visit) {
  visit("step", step.step);
  visit("loss", step.loss);
  visit("tokens_per_second", step.tokens_per_second);
  visit("tokens", step.tokens);
  visit("seconds", step.seconds);
  visit("learning_rate", step.learning_rate);
  visit("gradient_norm", step.gradient_norm);
  visit("stage", step.stage);
  visit("arithmetic_share", step.arithmetic_share);
  visit("drafter_loss", step.drafter_loss);
  visit("balance_loss", step.balance_loss);
  visit("indexer_loss", step.indexer_loss);
  visit("busiest_expert", step.busiest_expert);
  visit("accuracy", step.accuracy);
  visit("reward", step.reward);
  visit("answer_tokens", step.answer_tokens);
  visit("kl", step.kl);
  visit("initial_validation", step.initial_validation);
  visit("validation", step.validation);
  visit("expert_load", step.expert_load);
  visit("residual_rms", step.residual_rms);
  visit("residual_gradient", step.residual_gradient);
}

template <class T>
constexpr bool is_record = std::is_same_v<T, Recall> || std::is_same_v<T, SampleAnswer> ||
                           std::is_same_v<T, Validation> || std::is_same_v<T, TrainingStep>;
template <class T>
constexpr bool is_optional = requires(T value) {
  value.has_value();
};

// Null for what is absent, which leaves its key out.
template <class T>
OrderedJson encode(T value) {
  if constexpr (is_optional<T>) {
    return value ? encode(*value) : OrderedJson();
  } else if constexpr (is_record<T>) {
    OrderedJson object;
    visit_keys(value, [&](const char* key, const auto& member) {
      if (OrderedJson json = encode(member); !json.empty()) object[key] = std::move(json);
    });
    return object;
  } else if constexpr (std::is_same_v<T, std::vector<SampleAnswer>>) {
    OrderedJson list;
    for (const SampleAnswer& item : value) list.push_back(encode(item));
    return list;
  } else {
    return OrderedJson(value);
  }
}

template <class T>
void decode(const Json& json, T& value) {
  if constexpr (is_optional<T>) {
    decode(json, value.emplace());
  } else if constexpr (is_record<T>) {
    visit_keys(value, [&](const char* key, auto& member) {
      if (json.contains(key)) decode(json.at(key), member);
    });
  } else if constexpr (std::is_same_v<T, std::vector<SampleAnswer>> ||
                       std::is_same_v<T, std::vector<double>>) {
    for (const Json& item : json) decode(item, value.emplace_back());
  } else if constexpr (std::is_floating_point_v<T>) {
    // JSON has no infinity, which a perplexity can reach.
    value = json.is_null() ? std::numeric_limits<T>::infinity() : json.get<T>();
  } else {
    json.get_to(value);
  }
}

std::string whole_lines(const std::filesystem::path& folder, Size most_bytes) {
  std::string text = read_file(folder / run_file::metrics, std::numeric_limits<Size>::max());
  text.resize(std::min<Size>(std::ssize(text), most_bytes));
  text.resize(text.rfind('\n') + 1);
  return text;
}

}  // namespace

MetricsFile::MetricsFile(const std::filesystem::path& folder, Size bytes)
    : file_(folder / run_file::metrics), bytes_(std::ssize(whole_lines(folder, bytes))) {
  file_.truncate(bytes_);
}

void MetricsFile::append(const TrainingStep& step) {
  const std::string line = encode(step).dump() + '\n';
  try {
    file_.write(bytes_, line);
  } catch (const std::filesystem::filesystem_error&) {
    file_.truncate(bytes_);  // a full disk may have taken half of the line
    throw;
  }
  bytes_ += std::ssize(line);
}

std::vector<TrainingStep> read_metrics(const std::filesystem::path& folder) {
  const std::string text = whole_lines(folder, std::numeric_limits<Size>::max());
  std::vector<TrainingStep> steps;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(rest.find('\n') + 1)) {
    const std::string origin =
        fmt::format("line {} of {}", steps.size() + 1, (folder / run_file::metrics).string());
    try {
      decode(parse_json(rest.substr(0, rest.find('\n')), origin), steps.emplace_back());
    } catch (const Json::exception& error) {
      fail("{} is not a training step: {:.200}", origin, error.what());
    }
    if (steps.back().step < 1) fail("{} is not a training step", origin);
  }
  return steps;
}

}  // namespace kogia
