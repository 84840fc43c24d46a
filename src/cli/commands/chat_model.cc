#include "cli/commands/chat_model.h"

#include <algorithm>
#include <chrono>

#include "base/fail.h"
#include "cli/job.h"
#include "cli/progress_line.h"
#include "cli/text.h"
#include "cli/think_level.h"

namespace kogia::cli {
namespace {

struct StopStringReached : std::exception {};

Tokenizer chat_tokenizer(const std::string& model) {
  const std::filesystem::path path = fetch(model, Files::tokenizer);
  if (!has_tokenizer(path)) {
    fail("{} has no tokenizer, so it cannot chat; `kogia generate --tokens` runs it", model);
  }
  return Tokenizer(path);
}

ChatFormat chat_format(const ChatArguments& arguments, const Tokenizer& tokenizer) {
  try {
    return {fetch(arguments.model, Files::tokenizer), tokenizer,
            chat_template_for(arguments, arguments.chat_template)};
  } catch (const Error& error) {
    if (!arguments.chat_template.empty()) fail("--chat-template: {}", error.what());
    fail("{}; `kogia generate` runs it without one", error.what());
  }
}

GenerateOptions chat_options(const ChatArguments& arguments, const std::filesystem::path& folder,
                             const Tokenizer& tokenizer) {
  GenerateOptions options = read_defaults(folder, &tokenizer, true);
  options.max_tokens = options.max_length = GenerateOptions::unlimited;
  apply_sampling(arguments, options);
  check_generation(options, 1, &tokenizer);
  return options;
}

Conversation conversation_of(const Transcript& transcript) {
  Conversation conversation;
  std::vector<Message>& messages = conversation.messages;
  if (!transcript.system.empty()) messages.push_back({ChatRole::system, transcript.system});
  messages.insert(messages.end(), transcript.messages.begin(), transcript.messages.end());
  apply_think(transcript.think, conversation);
  return conversation;
}

}  // namespace

ChatModel::ChatModel(const ChatArguments& arguments)
    : arguments_(arguments),
      folder_(fetch_config(arguments.model)),
      tokenizer_(chat_tokenizer(arguments.model)),
      format_(chat_format(arguments, tokenizer_)),
      options_(chat_options(arguments, folder_, tokenizer_)),
      model_(load_model(arguments)),
      sequence_(model_),
      before_answer_(model_) {}

Size ChatModel::resume(std::span<const TokenId> prompt, const ProgressCallback& progress) {
  if (sequence_.resume(prompt, progress) < before_answer_.length()) {
    Sequence earlier = before_answer_;
    if (earlier.resume(prompt, progress) > sequence_.length()) sequence_ = std::move(earlier);
  }
  return sequence_.length();
}

void ChatModel::write_answer(const ChatPrompt& prompt, ReplyParser& parser, const Show& show,
                             Answer& answer) {
  GenerateOptions options = options_;
  options.stop_strings.clear();  // the parser has them
  options.eos_ids.insert(options.eos_ids.end(), prompt.end_ids.begin(), prompt.end_ids.end());
  options.sampling.seed = answer.seed;
  options.constraint = prompt.constraint;

  std::chrono::steady_clock::time_point first;
  const auto stream = [&](TokenId id, std::string_view /*text*/) {
    const auto now = std::chrono::steady_clock::now();
    if (answer.tokens++ == 0) {
      first = now;
      before_answer_ = sequence_;
    }
    answer.seconds = std::chrono::duration<double>(now - first).count();
    if (std::ranges::count(options.eos_ids, id) > 0) return;
    for (const ReplyEvent& event : parser.push(id)) show(event);
    if (parser.stopped_at()) throw StopStringReached();
    throw_if_interrupted();
  };
  with_progress([&](const auto& progress) {
    answer.cached_tokens = resume(prompt.ids, progress);
    return answer.finish =
               generate(sequence_, prompt.ids, &tokenizer_, options, stream, progress).finish;
  });
}

ChatPrompt ChatModel::fitting_prompt(const Conversation& conversation) const {
  try {
    return format_.prompt(conversation, model_.context());
  } catch (const TooManyTokens&) {
    fail(
        "the context is full: with this message the conversation has more than the {} tokens that "
        "the model holds. Nothing is lost: /undo takes messages back, and /new starts again",
        grouped(model_.context()));
  }
}

Answer ChatModel::answer(const Transcript& transcript, Size attempt, const Show& show) {
  Answer answer;
  answer.seed = arguments_.seed ? *arguments_.seed + attempt : random_seed();
  std::optional<ReplyParser> parser;
  try {
    Conversation conversation = conversation_of(transcript);
    if (!transcript.awaits_answer()) conversation.messages.pop_back();
    const ChatPrompt prompt = fitting_prompt(conversation);
    answer.prompt_tokens = std::ssize(prompt.ids);
    write_answer(prompt, parser.emplace(prompt, options_.stop_strings), show, answer);
  } catch (const StopStringReached&) {
    answer.finish = Finish::stop_string;
  } catch (const Interrupted&) {
    // The caller sees that the answer has no finish.
  } catch (const std::exception&) {
    answer.failure = std::current_exception();
  }
  if (parser) {
    for (const ReplyEvent& event : parser->finish(answer.finish != Finish::end_of_text)) {
      show(event);
    }
    answer.message = parser->message();
  }
  return answer;
}

void ChatModel::store(const Transcript& transcript) {
  if (arguments_.engine.cache_folder.empty()) return;
  // What two different next messages have in common, every next prompt starts with.
  Conversation conversation = conversation_of(transcript);
  conversation.messages.push_back({ChatRole::user, "A"});
  std::vector<TokenId> ids = format_.prompt(conversation).ids;
  conversation.messages.back() = {ChatRole::user, "B"};
  const std::vector<TokenId> other = format_.prompt(conversation).ids;
  ids.erase(std::ranges::mismatch(ids, other).in1, ids.end());
  if (std::ssize(ids) < ModelOptions::shortest_stored || std::ssize(ids) >= model_.context())
    return;

  with_progress([&](const auto& progress) {
    return sequence_.append(std::span(ids).subspan(resume(ids, progress)), [&](Progress part) {
      part.task = "caching the conversation (Ctrl-C skips this)";
      progress(part);
    });
  });
  sequence_.mark_end();
}

}  // namespace kogia::cli
