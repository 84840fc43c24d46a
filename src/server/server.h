#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kogia/chat.h"
#include "kogia/scheduler.h"
#include "server/server_limits.h"

namespace kogia::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;                             // 0 for any free one
  std::string api_key{};                       // empty for none, and then the host must be loopback
  std::vector<std::string> ignored_fields{};   // names that are accepted, though unknown
  std::vector<std::string> allowed_origins{};  // of other pages that may call it; "*" needs a key
  Limits limits{};
  SchedulerOptions scheduler{};
};

// All that is served beside the weights.
struct ServedModel {
  std::string name{};
  GenerateOptions defaults{};        // all but the limits on length
  std::optional<Size> max_tokens{};  // for a request that names none, in place of its API's default
  std::optional<Size> context{};     // at most the model's
  Conversation conversation{};       // how a chat thinks unless its request says
  std::optional<Tokenizer> tokenizer{};
  std::optional<ChatFormat> chat{};
  std::string why_no_chat{};
};

// OpenAI's and Anthropic's APIs and a chat page over HTTP, on threads of its own.
class Server {
 public:
  // Listens at once, and answers 503 until it has a model. `log` gets one line at a time, and
  // requests wait for it.
  Server(const ServerOptions& options, std::function<void(std::string_view)> log);
  // Lets requests finish for a moment, cancels the rest, and completes the disk cache.
  ~Server();

  [[nodiscard]] int port() const;
  // Call it once. Nothing else may use the model from then on.
  void serve(const Model& model, ServedModel served);

 private:
  class Router;
  std::unique_ptr<Router> router_;
};

}  // namespace kogia::server
