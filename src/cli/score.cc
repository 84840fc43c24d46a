#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "cli/json_text.h"
#include "cli/progress_line.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "cli/text.h"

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

}  // namespace

void run_score(const RunArguments& arguments) {
  const Job job = prepare_job(arguments);
  const std::vector<TokenId>& ids = job.input.ids;
  if (ids.size() < 2) {
    fail("{} is a single token, and scoring needs at least two: the first is not scored",
         job.input.origin);
  }
  Model model = load_model(arguments);
  const std::vector<float> logprobs =
      with_progress([&](const auto& progress) { return model.score(ids, progress); });

  const double total = std::accumulate(logprobs.begin(), logprobs.end(), 0.0);
  const double perplexity = std::exp(-total / static_cast<double>(logprobs.size()));
  std::optional<double> bits;
  if (job.input.text && job.tokenizer) {
    bits = bits_per_byte(*job.input.text, *job.tokenizer, std::span(ids).subspan(1), logprobs);
  }

  if (arguments.json) {
    JsonObject result;
    result.add("perplexity", perplexity);
    if (bits) result.add("bits_per_byte", *bits);
    return print_json(result.add("ids", ids).add("logprobs", logprobs));
  }
  Table rows = {{"tokens scored", grouped(std::ssize(logprobs))},
                {"log-probability", fmt::format("{:.4f}", total)},
                {"perplexity", fmt::format("{:.4f}", perplexity)}};
  if (bits) rows.push_back({"bits per byte", fmt::format("{:.4f}", *bits)});
  print(lay_out(rows, "<<"));
}

}  // namespace kogia::cli
