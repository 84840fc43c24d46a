#include "server/server.h"

#include <fmt/format.h>

#include <ctime>
#include <nlohmann/json.hpp>

#include "server/http/acceptor.h"
#include "server/http/access.h"
#include "server/http/parse_limiter.h"
#include "server/page/markdown.h"
#include "server/page/page.h"
#include "server/relay.h"
#include "server/unread_fields.h"

namespace kogia::server {
namespace {

constexpr int client_left = 499;  // nginx's status, for the log and the metrics alone

Document count_tokens(const Request& request, void (*read)(const Request&, Work&)) {
  Work work;
  read(request, work);
  return {{"input_tokens", work.generations.front().prompt.size()}};
}

Document count_response(const Request& request) {
  Document count = count_tokens(request, read_response);
  count["object"] = "response.input_tokens";
  return count;
}

Document count_message(const Request& request) { return count_tokens(request, read_message); }

// A route that takes a JSON body. It either reads generations or answers at once.
struct Endpoint {
  std::string_view path;
  void (*read)(const Request&, Work&) = nullptr;
  Document (*answer)(const Request&) = nullptr;
};

constexpr std::array<Endpoint, 10> endpoints{{
    {"/v1/completions", read_completion},
    {"/v1/chat/completions", read_chat_completion},
    {"/v1/responses", read_response},
    {"/v1/messages", read_message},
    {.path = "/v1/responses/input_tokens", .answer = count_response},
    {.path = "/v1/messages/count_tokens", .answer = count_message},
    {.path = "/tokenize", .answer = tokenize},
    {.path = "/detokenize", .answer = detokenize},
    {.path = "/apply-template", .answer = apply_template},
    {.path = "/markdown", .answer = render_markdown},
}};

// A client's base URL may lack /v1, or end in /beta or /anthropic as DeepSeek's do.
std::string under_v1(std::string_view path) {
  for (const std::string_view base : {"/anthropic/", "/beta/", "/v1/"}) {
    if (path.starts_with(base)) path.remove_prefix(base.size() - 1);
  }
  return fmt::format("/v1{}", path);
}

// Call it while handling an exception.
Refusal current_refusal() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const Busy& busy) {
    return {503, busy.what()};
  } catch (const Error& error) {
    return {400, error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory: send the request again later"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

void respond_with(Connection& connection, const Document& body, int status = 200) {
  connection.respond(status, "application/json", to_json(body));
}

void respond_with_error(Connection& connection, const Refusal& refusal) {
  const RequestHead& head = connection.head();
  if (under_v1(head.path).starts_with("/v1/messages") ||
      head.headers.contains("anthropic-version")) {
    const int overloaded = 529;
    respond_with(connection, anthropic_error(refusal),
                 refusal.status == 503 ? overloaded : refusal.status);
  } else {
    respond_with(connection, openai_error(refusal), refusal.status);
  }
}

// Both APIs list models at one path, so an entry has the members of both.
Document describe_model(const Service& service, std::time_t since) {
  std::tm date{};
  std::array<char, 32> written{};
  std::strftime(written.data(), written.size(), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&since, &date));
  const std::string& name = service.served.name;
  return {{"id", name},
          {"object", "model"},
          {"created", since},
          {"owned_by", "kogia"},
          {"type", "model"},
          {"display_name", name},
          {"created_at", written.data()},
          {"lifecycle", "active"},
          {"max_input_tokens", service.context},
          {"can_think", service.served.chat && service.served.chat->can_think()}};
}

}  // namespace

class Server::Router {
 public:
  Router(const ServerOptions& options, Log::Sink log, Socket listener)
      : port(listener.port()),
        options_(options),
        access_(options.host, options.api_key, options.allowed_origins),
        log_(std::move(log)),
        acceptor_(std::move(listener), options.limits,
                  [this](Connection& connection) { serve_request(connection); }) {}

  ~Router() {
    acceptor_.drain();
    if (!is_ready_) return;
    scheduler_->stop();
    note_cache_problem();
  }

  void serve(const Model& model, ServedModel served) {
    scheduler_ = std::make_unique<Scheduler>(model, served.tokenizer, options_.scheduler);
    if (served.tokenizer) service_.schemas.emplace(*served.tokenizer, served.defaults.eos_ids);
    service_.context = std::min(model.context(), served.context.value_or(model.context()));
    service_.vocabulary = model.vocabulary();
    service_.served = std::move(served);
    is_ready_ = true;
  }

  const int port;

 private:
  // What is known of a request so far.
  struct Exchange {
    std::string_view route = "other";  // never the client's own text
    Clock::time_point start = Clock::now();
    Work work{};
  };

  void serve_request(Connection& connection) {
    Exchange exchange;
    try {
      connection.read_head();
      exchange.start = Clock::now();
      route(connection, exchange);
      record(exchange, 200);
    } catch (const Hangup&) {
      if (exchange.work.writer) record(exchange, client_left);
      throw;
    } catch (const std::exception&) {
      const Refusal refusal = current_refusal();
      record(exchange, refusal.status);
      if (!exchange.work.writer || !exchange.work.writer->refuse(refusal)) {
        respond_with_error(connection, refusal);
      }
    }
  }

  void route(Connection& connection, Exchange& exchange) {
    const RequestHead& head = connection.head();
    const std::string asked = under_v1(head.path);
    const auto is_at = [&](std::string_view path, bool takes_body) {
      if (asked != under_v1(path) && !(path == "/v1/models" && asked.starts_with("/v1/models/"))) {
        return false;
      }
      exchange.route = path;
      if (path != "/health") access_.check_key(head);
      if (takes_body ? head.method != "POST" : head.method != "GET" && head.method != "HEAD") {
        throw Refusal(405, fmt::format("{} takes {}", path, takes_body ? "POST" : "GET"));
      }
      if (!is_ready_) throw Refusal(503, "the model is still loading");
      return true;
    };
    access_.check_origin(connection);
    if (access_.answer_preflight(connection)) return;
    if (serve_page(connection)) {
      exchange.route = "/";
      return;
    }
    if (is_at("/health", false)) return report_health(connection);
    if (is_at("/metrics", false)) {
      return connection.respond(200, "text/plain; version=0.0.4",
                                log_.metrics(scheduler_->statistics(), acceptor_.connections()));
    }
    if (is_at("/v1/models", false)) return list_models(connection);
    if (is_at("/tokenizer_info", false)) {
      return respond_with(connection, describe_tokenizer(service_));
    }
    for (const Endpoint& endpoint : endpoints) {
      if (is_at(endpoint.path, true)) return post(endpoint, connection, exchange.work);
    }
    throw Refusal(404, "nothing is at this path; the APIs are under /v1, as in /v1/messages");
  }

  void list_models(Connection& connection) const {
    const Document model = describe_model(service_, started_);
    if (under_v1(connection.head().path) != "/v1/models") return respond_with(connection, model);
    respond_with(connection, {{"object", "list"},
                              {"data", Document::array({model})},
                              {"has_more", false},
                              {"first_id", service_.served.name},
                              {"last_id", service_.served.name}});
  }

  void post(const Endpoint& endpoint, Connection& connection, Work& work) {
    if (endpoint.answer != nullptr) {
      Document answer;
      read(connection, std::max(most_counted_tokens, service_.context),
           [&](const Request& request) { answer = endpoint.answer(request); });
      return respond_with(connection, answer);
    }
    // Clients shorten a prompt by what the refusal says, so one that nearly fits is counted.
    read(connection, 2 * service_.context,
         [&](const Request& request) { endpoint.read(request, work); });
    run_generations(work, {*scheduler_, service_.context, options_.limits.keep_alive, log_},
                    connection);
    note_cache_problem();
  }

  void read(Connection& connection, Size most_tokens,
            const std::function<void(const Request&)>& reader) {
    if (const std::string coding = connection.head().header("content-encoding");
        !coding.empty() && coding != "identity") {
      throw Refusal(415, "the body must not be compressed");
    }
    std::string text = connection.read_body();
    const std::lock_guard slot(std::ssize(text) > large_body_bytes ? large_bodies_ : small_bodies_);
    const Document body = parse_body(std::move(text));
    Reads reads;
    const Request request{{body, reads}, service_, connection, log_, most_tokens};
    try {
      reader(request);
    } catch (const TooManyTokens&) {
      throw overflow(most_tokens, service_.context, false);
    }
    refuse_unread_fields(request, std::move(reads), options_.ignored_fields);
  }

  void record(const Exchange& exchange, int status) {
    // The chat page asks for the model every second while it loads.
    const bool is_poll =
        exchange.route == "/health" || (exchange.route == "/v1/models" && status == 503);
    std::string details = status == 200 || is_poll ? "" : "refused";
    if (exchange.work.writer && status != 400) {
      const Usage usage = exchange.work.writer->total_usage();
      details = fmt::format("{} prompt tokens, {} of them cached, and {} new, in {:.2f} s",
                            usage.prompt_tokens, usage.cached_tokens, usage.new_tokens,
                            std::chrono::duration<double>(Clock::now() - exchange.start).count());
    }
    log_.count_request(exchange.route, status, details);
  }

  // It needs no key, so only the log names the file.
  void report_health(Connection& connection) {
    if (const std::string damage = scheduler_->damage(); !damage.empty()) {
      log_.note_once(damage);
      throw Refusal(503, "the model is damaged, or its files have changed: see the server's log");
    }
    respond_with(connection, {{"status", "ok"}});
  }

  void note_cache_problem() {
    const std::string problem = scheduler_->statistics().cache_problem;
    if (!problem.empty()) log_.note_once("not everything is in the disk cache: " + problem);
  }

  const ServerOptions options_;
  const std::time_t started_ = std::time(nullptr);
  Access access_;
  Log log_;
  ParseLimiter small_bodies_{4};
  ParseLimiter large_bodies_{1};
  Service service_;
  std::unique_ptr<Scheduler> scheduler_;
  std::atomic<bool> is_ready_ = false;
  Acceptor acceptor_;  // last, so that its threads end before the rest does
};

Server::Server(const ServerOptions& options, std::function<void(std::string_view)> log)
    : router_(std::make_unique<Router>(
          options, std::move(log),
          Socket::listen(options.host, options.port, options.api_key.empty()))) {}

Server::~Server() = default;

int Server::port() const { return router_->port; }

void Server::serve(const Model& model, ServedModel served) {
  router_->serve(model, std::move(served));
}

}  // namespace kogia::server
