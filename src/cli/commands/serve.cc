#include <cstdlib>
#include <thread>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/ascii.h"
#include "base/fail.h"
#include "base/json_writer.h"
#include "cli/commands/commands.h"
#include "cli/job.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "cli/text.h"
#include "cli/think_level.h"
#include "server/server.h"

namespace kogia::cli {
namespace {

// Without what a file may leave on it, since no header could carry that.
std::string choose_key(const ServeArguments& arguments) {
  const char* const inherited = std::getenv("KOGIA_API_KEY");
  const std::string given = arguments.api_key.value_or(inherited != nullptr ? inherited : "");
  std::string key(without_blanks(without_byte_order_mark(given)));
  if (arguments.api_key && key.empty()) fail("--api-key is empty: give a key, or no flag");
  return key;
}

// A hub name stays whole, and a path loses its folders.
std::string served_name(const std::string& model) {
  std::error_code absent;
  const std::filesystem::path path = std::filesystem::canonical(model, absent);
  if (absent) return model;
  return std::filesystem::is_directory(path) ? path.filename().string()
                                             : std::filesystem::path(model).stem().string();
}

server::ServedModel prepare_served_model(const ServeArguments& arguments) {
  server::ServedModel served{.name = served_name(arguments.model)};
  const std::filesystem::path folder = fetch_config(arguments.model);
  // A faulty config fails here, before any weights are fetched.
  const Size longest = summarize_config(folder).context;
  served.context = arguments.context.value_or(longest);
  if (served.context > longest) {
    fail("--context cannot be above the {} tokens that the model holds", grouped(longest));
  }
  const std::filesystem::path words = fetch(arguments.model, Files::tokenizer);
  try {
    if (!has_tokenizer(words)) fail("it has no tokenizer");
    served.tokenizer.emplace(words);
    served.chat.emplace(words, *served.tokenizer,
                        chat_template_for(arguments, arguments.chat_template));
  } catch (const Error& error) {
    if (!arguments.chat_template.empty()) fail("--chat-template: {}", error.what());
    served.why_no_chat = error.what();
  }
  const Tokenizer* const tokenizer = served.tokenizer ? &*served.tokenizer : nullptr;
  served.defaults = read_defaults(folder, tokenizer, true);
  served.defaults.max_length = GenerateOptions::unlimited;
  apply_sampling(arguments, served.defaults);
  check_generation(served.defaults, 1, tokenizer);
  served.defaults.sampling.seed = arguments.seed;
  served.max_tokens = arguments.max_tokens;
  apply_think(arguments.think.value_or(""), served.conversation);
  return served;
}

// Each by its flag's name, or else by its key. A setting that has no effect is left out.
std::string describe_defaults(const ServeArguments& arguments, const server::ServedModel& served) {
  const SamplingOptions& sampling = served.defaults.sampling;
  std::string line = fmt::format("defaults: temperature {:g}", sampling.temperature);
  if (sampling.top_k > 0) line += fmt::format(", top-k {}", sampling.top_k);
  if (sampling.top_p < 1) line += fmt::format(", top-p {:g}", sampling.top_p);
  if (sampling.min_p > 0) line += fmt::format(", min-p {:g}", sampling.min_p);
  if (sampling.repetition_penalty != 1) {
    line += fmt::format(", repetition-penalty {:g}", sampling.repetition_penalty);
    if (sampling.repetition_window) {
      line += fmt::format(", repeat-last-n {}", *sampling.repetition_window);
    }
  }
  if (sampling.presence_penalty != 0) {
    line += fmt::format(", presence_penalty {:g}", sampling.presence_penalty);
  }
  if (sampling.frequency_penalty != 0) {
    line += fmt::format(", frequency_penalty {:g}", sampling.frequency_penalty);
  }
  if (sampling.seed) line += fmt::format(", seed {}", *sampling.seed);
  for (const std::string& stop : served.defaults.stop_strings) line += ", stop " + quote(stop);
  if (served.max_tokens) line += ", max-tokens " + grouped(*served.max_tokens);
  if (served.chat && served.chat->can_think()) {
    line += ", think " + arguments.think.value_or("as the format does");
  } else if (arguments.think) {
    line += ", no thinking in this model's format";
  }
  return fmt::format("{}; context {} tokens", line, grouped(served.context.value_or(0)));
}

void announce(const ServeArguments& arguments, int port) {
  const bool is_ipv6 = arguments.host.find(':') != std::string::npos;
  const std::string url =
      fmt::format("http://{}:{}", is_ipv6 ? '[' + arguments.host + ']' : arguments.host, port);
  if (arguments.json) return print_json(JsonObject().add("url", url).add("port", port));
  print(fmt::format("listening on {}\n", url));
}

}  // namespace

void run_serve(const ServeArguments& arguments) {
  write_in_background();
#ifdef __GLIBC__
  // Or each connection's thread would keep the memory of the largest body that it has read.
  mallopt(M_MMAP_THRESHOLD, server::large_body_bytes);
  mallopt(M_TRIM_THRESHOLD, 2 * server::large_body_bytes);
#endif
  // Both outlive the server, which has work to finish as it ends.
  std::optional<Model> model;
  std::optional<DeferInterrupt> until_the_cache_is_kept;
  server::Server server({.host = arguments.host,
                         .port = arguments.port,
                         .api_key = choose_key(arguments),
                         .ignored_fields = arguments.ignored_fields,
                         .allowed_origins = arguments.allowed_origins,
                         .scheduler = arguments.scheduler},
                        say);
  server::ServedModel served = prepare_served_model(arguments);
  announce(arguments, server.port());
  const std::string ready =
      served.chat ? fmt::format("ready; the chat format is the {}", served.chat->name())
                  : fmt::format("ready, for /v1/completions alone: {}", served.why_no_chat);
  const std::string defaults = describe_defaults(arguments, served);

  model = load_model(arguments, arguments.context.value_or(0));
  until_the_cache_is_kept.emplace();
  server.serve(*model, std::move(served));
  say(ready);
  say(defaults);
  while (!was_interrupted()) std::this_thread::sleep_for(server::poll_interval);
  say("stopping");
}

}  // namespace kogia::cli
