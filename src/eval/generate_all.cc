#include "eval/generate_all.h"

#include "base/ascii.h"

namespace kogia {

std::vector<Generation> generate_all(const Model& model, std::span<const Prompted> requests,
                                     const std::function<void(Size)>& done, Size streams) {
  const Size count = std::ssize(requests);
  Scheduler scheduler(model, std::nullopt, {streams, count});
  std::vector<std::optional<Ticket>> tickets(count);
  std::vector<Generation> replies(count);
  std::vector<bool> is_finished(count);
  Size finished = 0;
  const auto submit = [&](Size i) {
    tickets[i].emplace(scheduler.submit(requests[i].prompt, requests[i].options));
  };
  const auto wait = [&](Size i) {
    done(finished);
    Update news = tickets[i].value().wait(std::chrono::milliseconds(200));
    Generation& reply = replies[i];
    reply.cached_tokens = news.cached_tokens.value_or(0);
    std::ranges::move(news.prompt_scores, std::back_inserter(reply.prompt_scores));
    for (Token& token : news.tokens) {
      reply.ids.push_back(token.id);
      reply.scores.push_back(std::move(token));
    }
    reply.finish = news.finish.value_or(reply.finish);
    is_finished[i] = news.finish.has_value();
    finished += is_finished[i] ? 1 : 0;
  };
  // The scheduler makes only long prompts wait for each other.
  const auto repeats = [&](Size i) {
    return i > 0 && requests[i].prompt == requests[i - 1].prompt;
  };
  for (Size i = 0; i < count; ++i) {
    if (!repeats(i)) submit(i);
  }
  for (Size i = 0; i < count; ++i) {
    if (!repeats(i)) continue;
    while (!repeats(i - 1) && !is_finished[i - 1] && replies[i - 1].ids.empty()) wait(i - 1);
    submit(i);
  }
  for (Size i = 0; i < count; ++i) {
    while (!is_finished[i]) wait(i);
  }
  done(count);
  return replies;
}

std::string reply_text(const Generation& reply, const Tokenizer& tokenizer) {
  const std::size_t end = reply.finish == Finish::end_of_text ? 1 : 0;
  return tokenizer.decode(std::span(reply.ids).first(reply.ids.size() - end));
}

bool opens_thought(std::span<const TokenId> prompt, const Tokenizer& tokenizer) {
  const std::string end = tokenizer.decode(prompt.last(std::min<std::size_t>(prompt.size(), 8)));
  return trimmed(end, " \n").ends_with("<think>");
}

}  // namespace kogia
