#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "base/fail.h"
#include "base/json_writer.h"
#include "cli/commands/commands.h"
#include "cli/job.h"
#include "cli/progress_line.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/text.h"
#include "kogia/divergence.h"

namespace kogia::cli {
namespace {

// Over the scored tokens that stand for text. A marker that the checkpoint adds stands for none.
double bits_per_byte(std::string_view text, const Tokenizer& tokenizer,
                     std::span<const TokenId> scored, std::span<const float> logprobs) {
  std::map<TokenId, bool> is_in_text;
  double nats = 0;
  double bytes = 0;
  for (std::size_t i = 0; i < scored.size(); ++i) {
    const std::string_view token = tokenizer.bytes(scored[i]);
    if (tokenizer.is_special(scored[i])) {
      const auto [entry, is_new] = is_in_text.try_emplace(scored[i]);
      if (is_new) entry->second = text.find(token) != std::string_view::npos;
      if (!entry->second) continue;
    }
    nats -= logprobs[i];
    bytes += static_cast<double>(token.size());
  }
  return nats / std::numbers::ln2 / bytes;
}

double log_probability_of(std::span<const float> logprobs) {
  return std::accumulate(logprobs.begin(), logprobs.end(), 0.0);
}

double perplexity_of(std::span<const float> logprobs) {
  return std::exp(-log_probability_of(logprobs) / static_cast<double>(logprobs.size()));
}

// Before any weights are fetched. Either vocabulary may be padded with ids that stand for nothing.
void check_same_vocabulary(const Job& job, const ScoreArguments& arguments,
                           const std::string& other) {
  const Size size = summarize_config(fetch(other, Files::config)).vocabulary;
  if (size != job.summary.vocabulary) {
    fail("{} has a vocabulary of {} tokens and {} one of {}: --against needs the same one",
         arguments.model, job.summary.vocabulary, other, size);
  }
  const std::optional<Tokenizer> ours = tokenizer_for_output(job, arguments.model);
  const std::optional<Tokenizer> theirs = ours ? tokenizer_for_output({}, other) : std::nullopt;
  if (!ours || !theirs) return;
  for (TokenId id = 0; id < size; ++id) {
    const std::string_view a = ours->bytes(id);
    const std::string_view b = theirs->bytes(id);
    if (a == b || a.empty() || b.empty()) continue;
    fail("token {} is {} in {} and {} in {}: --against needs the same vocabulary", id, quote(a),
         arguments.model, quote(b), other);
  }
}

Divergence score_against(const Job& job, const ScoreArguments& arguments,
                         const std::string& other) {
  check_same_vocabulary(job, arguments, other);
  RunArguments as_reference = static_cast<const RunArguments&>(arguments);
  as_reference.model = other;
  as_reference.engine.adapter.clear();
  as_reference.engine.precision = arguments.against_precision;
  Model model = load_model(arguments, std::ssize(job.input.ids));
  Model reference = load_second_model(as_reference);
  return with_progress([&](const auto& progress) {
    return measure_divergence(model, reference, job.input.ids, progress);
  });
}

std::vector<float> score_alone(const Job& job, const ScoreArguments& arguments) {
  Model model = load_model(arguments, std::ssize(job.input.ids));
  return with_progress([&](const auto& progress) { return model.score(job.input.ids, progress); });
}

}  // namespace

void run_score(const ScoreArguments& arguments) {
  const Job job = prepare_job(arguments);
  const std::vector<TokenId>& ids = job.input.ids;
  if (ids.size() < 2) {
    fail("{} is a single token, and scoring needs at least two: the first is not scored",
         job.input.origin);
  }
  std::optional<Divergence> divergence;
  if (arguments.against) divergence = score_against(job, arguments, *arguments.against);
  const std::vector<float> logprobs =
      divergence ? divergence->logprobs : score_alone(job, arguments);
  const double perplexity = perplexity_of(logprobs);
  std::optional<double> bits;
  if (job.input.text && job.tokenizer) {
    bits = bits_per_byte(*job.input.text, *job.tokenizer, std::span(ids).subspan(1), logprobs);
  }

  if (arguments.json) {
    JsonObject result;
    result.add("perplexity", perplexity);
    if (bits) result.add("bits_per_byte", *bits);
    if (divergence) {
      result.add("kl_divergence", divergence->mean_kl)
          .add("top1_agreement", divergence->top1_agreement)
          .add("reference_perplexity", perplexity_of(divergence->reference_logprobs))
          .add("reference_logprobs", divergence->reference_logprobs)
          .add("kl_divergences", divergence->kl);
    }
    return print_json(result.add("ids", ids).add("logprobs", logprobs));
  }
  Table rows = {{"tokens scored", grouped(std::ssize(logprobs))},
                {"log-probability", fmt::format("{:.4f}", log_probability_of(logprobs))},
                {"perplexity", fmt::format("{:.4f}", perplexity)}};
  if (bits) rows.push_back({"bits per byte", fmt::format("{:.4f}", *bits)});
  if (divergence) {
    rows.push_back({"reference's perplexity",
                    fmt::format("{:.4f}", perplexity_of(divergence->reference_logprobs))});
    rows.push_back({"KL(reference || model)", fmt::format("{:.4g} nats", divergence->mean_kl)});
    rows.push_back({"top-1 agreement", fmt::format("{:.2f}%", 100 * divergence->top1_agreement)});
  }
  print(lay_out(rows, "<<"));
}

}  // namespace kogia::cli
