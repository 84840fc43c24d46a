#include "server/relay.h"

#include <algorithm>

namespace kogia::server {
namespace {

// A request that has been accepted fails through no fault of the client's.
Update next_update(Ticket& ticket) {
  try {
    return ticket.wait(poll_interval);
  } catch (const Busy&) {
    throw;
  } catch (const Error& error) {
    throw Refusal(500, error.what());
  }
}

// Passes one generation's tokens to the writer, through its parser if it has one.
class Relay {
 public:
  Relay(GenerationRequest& generation, Writer& writer) : generation_(generation), writer_(writer) {}

  [[nodiscard]] bool has_tokens() const {
    return reply_ != nullptr && reply_->usage.new_tokens > 0;
  }

  // Returns true when the reply has ended.
  bool take(const Update& update) {
    if (reply_ == nullptr) {
      if (!update.cached_tokens && !update.finish) return false;
      reply_ =
          &writer_.begin_reply({{std::ssize(generation_.prompt), update.cached_tokens.value_or(0)},
                                generation_.repeats_prompt});
    }
    if (update.read_tokens > std::exchange(read_tokens_, update.read_tokens)) {
      writer_.note_prefill(read_tokens_);
    }
    reply_->prompt_scores.insert(reply_->prompt_scores.end(), update.prompt_scores.begin(),
                                 update.prompt_scores.end());
    for (const Token& token : update.tokens) {
      ++reply_->usage.new_tokens;
      if (!generation_.parser) {
        writer_.add({ReplyEvent::Kind::content, token.text}, {&token, 1});
      } else if (parse(*generation_.parser, token); generation_.parser->stopped_at()) {
        return end(Finish::stop_string);
      }
    }
    return update.finish && end(*update.finish);
  }

 private:
  void parse(ReplyParser& parser, const Token& token) {
    const bool ends_turn = std::ranges::count(generation_.turn_ends, token.id) > 0;
    if (std::ranges::count(generation_.options.eos_ids, token.id) > 0) {
      is_interrupted_ = !ends_turn;
      return;
    }
    const std::vector<ReplyEvent> events = parser.push(token.id);
    const bool is_reasoning = parser.reasoning_tokens() > reply_->usage.reasoning_tokens;
    reply_->usage.reasoning_tokens = parser.reasoning_tokens();
    if (generation_.options.logprobs && !is_reasoning && !ends_turn)
      pending_tokens_.push_back(token);
    pass_on(events);
  }

  // Log-probabilities are of the answer alone, and go with the text that their tokens gave.
  void pass_on(const std::vector<ReplyEvent>& events) {
    for (const ReplyEvent& event : events) {
      const bool is_content = event.kind == ReplyEvent::Kind::content;
      if (!is_content) pending_tokens_.clear();
      if (!std::exchange(is_in_content_, is_content)) drop_tokens_before(event.text);
      writer_.add(event, pending_tokens_);
      pending_tokens_.clear();
    }
  }

  // They are markup, as the line breaks after a thought are.
  void drop_tokens_before(std::string_view text) {
    std::string written;
    for (const Token& token : pending_tokens_) written += token.text;
    std::size_t start = written.rfind(text);
    if (start == std::string::npos && text.starts_with("\n\n"))
      start = written.rfind(text.substr(2));
    if (start == std::string::npos) return;
    auto first = pending_tokens_.begin();
    for (; start > 0 && first->text.size() <= start; ++first) start -= first->text.size();
    pending_tokens_.erase(pending_tokens_.begin(), first);
  }

  bool end(Finish finish) {
    // The server's context reaches the scheduler as a limit on length.
    const bool is_full =
        finish == Finish::length && reply_->usage.new_tokens < generation_.options.max_tokens;
    reply_->finish = is_full ? Finish::context_full : finish;
    if (generation_.parser) {
      pass_on(generation_.parser->finish(reply_->is_cut() || is_interrupted_));
      if (const std::optional<std::string>& stop = generation_.parser->stopped_at()) {
        reply_->finish = Finish::stop_string;
        reply_->stop_string = *stop;
      }
    }
    writer_.end_reply();
    return true;
  }

  GenerationRequest& generation_;
  Writer& writer_;
  Reply* reply_ = nullptr;
  Size read_tokens_ = -1;  // of the prompt
  std::vector<Token> pending_tokens_;
  bool is_in_content_ = false;
  bool is_interrupted_ = false;  // by a stop token that does not end a turn
};

}  // namespace

void run_generations(Work& work, const ServerContext& server, Connection& connection) {
  for (const GenerationRequest& generation : work.generations) {
    const Size tokens = std::ssize(generation.prompt);
    if (tokens > server.context) throw overflow(tokens, server.context);
  }
  const Clock::time_point start = Clock::now();
  std::vector<Ticket> tickets;
  tickets.reserve(work.generations.size());
  for (const GenerationRequest& generation : work.generations) {
    tickets.push_back(server.scheduler.submit(generation.prompt, generation.options));
  }

  bool is_timed = false;
  for (std::size_t i = 0; i < tickets.size(); ++i) {
    Ticket ticket = std::move(tickets[i]);
    Relay relay(work.generations[i], *work.writer);
    for (bool has_ended = false; !has_ended;) {
      work.writer->flush(server.keep_alive);
      connection.throw_if_gone();
      has_ended = relay.take(next_update(ticket));
      if (relay.has_tokens() && !std::exchange(is_timed, true)) {
        server.log.count_first_token(std::chrono::duration<double>(Clock::now() - start).count());
      }
    }
  }
  work.writer->end();
}

}  // namespace kogia::server
