#include <fmt/format.h>

#include <random>
#include <thread>

#include "client.h"
#include "server/http/request_parser.h"

namespace kogia::test {
namespace {

using std::chrono::milliseconds;
using testing::HasSubstr;
using testing::Not;
using Http = ServerFixture;

constexpr std::string_view chunked_request =
    "POST /v1/completions?beta=true HTTP/1.1\r\nHOST: localhost\r\nTransfer-Encoding: "
    "chunked\r\n\r\n"
    "a;note=1\r\n{\"prompt\":\r\n5\r\n\"Hi\"}\r\n0\r\nOrigin: late\r\n\r\n";

TEST(RequestParser, GivesTheSameRequestInPiecesOfAnySize) {
  for (std::size_t step = 1; step <= chunked_request.size(); ++step) {
    server::RequestParser parser(100);
    std::optional<server::RequestHead> head;
    std::string input;
    for (std::size_t at = 0; at < chunked_request.size(); at += step) {
      input += chunked_request.substr(at, step);
      parser.take(input);
      if (!head && parser.has_head()) head = parser.head();
      parser.take(input);
    }
    ASSERT_TRUE(parser.is_done()) << step;
    EXPECT_EQ(parser.body(), R"({"prompt":"Hi"})");
    EXPECT_EQ(head.value_or(server::RequestHead()).path, "/v1/completions");
    EXPECT_EQ(head.value_or(server::RequestHead()).header("host"), "localhost");
    EXPECT_EQ(input, "");
  }
}

TEST(RequestParser, RefusesOrReadsDamagedRequests) {
  std::mt19937 dice(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string damaged(chunked_request);
    for (int i = 0; i < 2; ++i) damaged[dice() % damaged.size()] = "\r\n0f :;\0\xff"[dice() % 9];
    server::RequestParser parser(100);
    const std::string error = error_of([&] {
      std::string input;
      for (std::size_t at = 0, step = 0; at < damaged.size(); at += step) {
        input += damaged.substr(at, step = 1 + dice() % 20);
        parser.take(input);
      }
    });
    refused += error == "no error" ? 0 : 1;
    EXPECT_LE(parser.body().size(), 100U);
  }
  EXPECT_GT(refused, 1000);
}

TEST_F(Http, IsNotHealthyUntilItHasAModel) {
  listen();
  EXPECT_EQ(exchange(http_request("GET", "/health")).status, 503);
  EXPECT_EQ(post("/v1/completions", {{"prompt", "Hi"}}).status, 503);
  EXPECT_EQ(post("/v1/messages", {}).json()["error"]["type"], "overloaded_error");
  EXPECT_EQ(exchange(http_request("GET", "/v1/models")).status, 503);
  EXPECT_EQ(log(), "/v1/completions 503: refused\n/v1/messages 503: refused\n");
  load();
  EXPECT_EQ(exchange(http_request("GET", "/health")).status, 200);
}

TEST_F(Http, IsNotHealthyOnceItsModelHasChanged) {
  TemporaryFolder folder;
  std::filesystem::copy(data_path("models/gqa"), folder.path());
  start(folder.path().string());
  folder.write("model.safetensors", "");
  const HttpAnswer health = exchange(http_request("GET", "/health"));
  EXPECT_EQ(health.status, 503);
  EXPECT_THAT(health.body, testing::AllOf(HasSubstr("damaged"), Not(HasSubstr("safetensors"))));
  const HttpAnswer answer = post("/v1/completions", {{"prompt", {1, 2}}});
  EXPECT_EQ(answer.status, 500);
  EXPECT_THAT(answer.body, HasSubstr("model.safetensors was changed"));
}

TEST_F(Http, AnswersRequestsOfEveryFormOnOneConnection) {
  start();
  RawClient client(server_->port());
  client.send(std::string(chunked_request) + http_request("HEAD", "/health"));
  const Json text = client.read_answer().json()["choices"][0]["text"];
  EXPECT_THAT(client.read_through("\r\n\r\n"), HasSubstr("200 OK"));

  const std::string body = R"({"prompt":"Hi","stream":true})";
  const std::string request =
      http_request("POST", "/v1/completions", body, "Expect: 100-continue\r\n");
  client.send(request.substr(0, request.size() - body.size()));
  EXPECT_EQ(client.read_answer().status, 100);
  client.send(body);
  EXPECT_THAT(client.read_answer().body, testing::EndsWith("data: [DONE]\n\n"));

  // A proxy that speaks HTTP/1.0 cannot take chunks.
  client.send(fmt::format("POST /v1/completions HTTP/1.0\r\nContent-Length: {}\r\n\r\n{}",
                          body.size(), body));
  const HttpAnswer stream = client.read_answer();
  EXPECT_THAT(stream.head, Not(HasSubstr("chunked")));
  std::string streamed;
  for (const Json& event : stream.events()) streamed += event["choices"][0]["text"];
  EXPECT_EQ(streamed, text);
}

TEST_F(Http, RefusesWhatIsMalformedOrForeign) {
  options_.limits.body_bytes = 100'000;
  options_.limits.all_body_bytes = 50'000;
  start();
  const auto get = [](std::string_view headers) {
    return http_request("GET", "/v1/models", "", headers);
  };
  const auto send = [](std::string_view body) {
    return http_request("POST", "/v1/completions", body);
  };
  const std::string chunked = "POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  const std::vector<std::pair<std::string, int>> cases{
      {"nonsense\r\n\r\n", 400},
      {"POST /v1/completions HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400},
      {"POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400},
      {chunked + "zz\r\n", 400},
      {chunked + "fffffff\r\n", 413},
      {get("Cookie: " + std::string(70'000, 'x') + "\r\n"), 431},
      {send(std::string(200'000, ' ')), 413},
      {send(std::string(60'000, ' ')), 503},
      {send("\xEF\xBB\xBF{\"prompt\":\r\n\"Hi\"}\r\n"), 200},
      {send(""), 400},
      {send("[]"), 400},
      {send("{\"prompt\":\"\xff\"}"), 400},
      {send(std::string(40'000, '[')), 400},
      {http_request("POST", "/v1/completions", "{}", "Content-Encoding: gzip\r\n"), 415},
      {http_request("GET", "/v1/completions"), 405},
      {http_request("GET", "/v2"), 404},
      {get("Host: localhost:1\r\nOrigin: http://localhost:1\r\n"), 200},
      {get("Host: [::1]:1\r\n"), 200},
      {get("Host: localhost:1\r\nOrigin: http://localhost:2\r\n"), 403},
      {get("Host: localhost\r\nOrigin: null\r\n"), 403},
      {get("Host: page.example\r\nOrigin: http://page.example\r\n"), 403},
      {get("Host: localhost.page.example\r\n"), 403},
      {http_request("OPTIONS", "/v1/messages", "", "Origin: https://page.example\r\n"), 403}};
  for (const auto& [request, status] : cases) {
    const HttpAnswer answer = exchange(request);
    EXPECT_EQ(answer.status, status) << request.substr(0, 120) << answer.body;
    EXPECT_EQ(answer.json().contains("error"), status != 200);
  }
  // Boost 1.91 has a limit of its own for a chunk's line, and takes a longer one for malformed.
  EXPECT_THAT(exchange(chunked + "1;" + std::string(70'000, 'x')).status, testing::AnyOf(431, 400));
}

TEST_F(Http, AsksForItsKeyEverywhereButAtHealth) {
  options_.api_key = "secret";
  start();
  const std::vector<std::pair<std::string, int>> cases{
      {"", 401},
      {"Authorization: Bearer secre\r\n", 401},
      {"Authorization: Bearer secrets\r\n", 401},
      {"Authorization: secret\r\n", 401},
      {"X-Api-Key: \r\n", 401},
      {"Authorization: bearer secret\r\nHost: machine.example\r\n", 200},
      {"Authorization: Bearer other\r\nX-Api-Key: secret\r\n", 200},
      {"X-Api-Key: secret\r\nOrigin: https://page.example\r\n", 403}};
  for (const auto& [headers, status] : cases) {
    EXPECT_EQ(exchange(http_request("GET", "/metrics", "", headers)).status, status) << headers;
  }
  EXPECT_EQ(post("/v1/completions", {{"prompt", "Hi"}}).status, 401);
  EXPECT_EQ(exchange(http_request("GET", "/health")).status, 200);
  EXPECT_THAT(log(), Not(HasSubstr("secre")));
}

TEST_F(Http, LetsInTheAllowedOriginsAlone) {
  options_.api_key = "secret";
  options_.allowed_origins = {"HTTPS://Page.example/", "app://desk", "http://a.example:80",
                              "https://b.example:443", "http://c.example:443"};
  start();
  const auto from = [&](const char* method, const std::string& origin, const std::string& more) {
    return exchange(http_request(method, "/v1/models", "", "Origin: " + origin + "\r\n" + more));
  };
  const std::string key = "X-Api-Key: secret\r\n";
  for (const std::string origin : {"https://page.example", "app://desk", "http://a.example",
                                   "https://b.example", "http://c.example:443"}) {
    const HttpAnswer asked = from("OPTIONS", origin, "Access-Control-Request-Headers: x-a\r\n");
    EXPECT_THAT(asked.head, HasSubstr("Access-Control-Allow-Headers: x-a\r\n"));
    for (const auto& [answer, status] :
         {std::pair{asked, 200}, {from("GET", origin, key), 200}, {from("GET", origin, ""), 401}}) {
      EXPECT_EQ(answer.status, status);
      EXPECT_THAT(answer.head, HasSubstr("Access-Control-Allow-Origin: " + origin + "\r\n"));
    }
  }
  for (const char* origin : {"http://page.example", "https://page.example.org", "null", "*x"}) {
    for (const HttpAnswer& answer : {from("OPTIONS", origin, ""), from("GET", origin, key)}) {
      EXPECT_EQ(answer.status, 403) << origin;
      EXPECT_THAT(answer.head, Not(HasSubstr("Access-Control")));
    }
  }

  for (const char* origin : {"", "null", "page.example", "https://", "https://a/b", "http://*.a"}) {
    options_.allowed_origins = {origin};
    EXPECT_THAT(error_of([&] { listen(); }), HasSubstr("--allow-origin takes")) << origin;
  }
  options_.allowed_origins = {"*"};
  listen();
  EXPECT_EQ(from("OPTIONS", "https://any.example", "").status, 200);
  options_.api_key = "";
  EXPECT_THAT(error_of([&] { listen(); }), HasSubstr("needs an API key"));
}

TEST_F(Http, GivesThePageWithoutAKeyOrAModel) {
  options_.api_key = "secret";
  listen();
  for (const char* path : {"/", "/page.css", "/page.js"}) {
    const HttpAnswer answer = exchange(http_request("GET", path));
    EXPECT_EQ(answer.status, 200) << path;
    EXPECT_THAT(answer.head, HasSubstr("Content-Security-Policy: default-src 'none'"));
  }
  EXPECT_EQ(post("/markdown", {{"text", "a"}}).status, 401);
}

TEST_F(Http, RefusesAnOpenAddressWithoutAKeyAndAPortInUse) {
  listen();
  options_.port = server_->port();
  EXPECT_THAT(error_of([&] { listen(); }), HasSubstr("--port"));
  for (const char* host : {"0.0.0.0", "::", "0"}) {
    options_.host = host;
    EXPECT_THAT(error_of([&] { listen(); }), HasSubstr("needs a key"));
  }
}

TEST_F(Http, DropsSlowClientsSoThatOthersGetTheirTurn) {
  options_.limits.connections = 2;
  options_.limits.idle = milliseconds(1500);
  start();
  const auto begun = std::chrono::steady_clock::now();
  RawClient silent(server_->port());
  RawClient dripping(server_->port());
  RawClient waiting(server_->port());
  waiting.send(http_request("GET", "/health"));
  dripping.send("POST /v1/completions HTTP/1.1\r\nContent-Length: 1000\r\n\r\n");
  int drops = 0;
  for (; drops < 500 && !dripping.hears_within(milliseconds(20)); ++drops) dripping.send(" ");
  EXPECT_LT(drops, 500);
  EXPECT_EQ(silent.read_answer().status, 0);
  EXPECT_EQ(waiting.read_answer().status, 200);
  EXPECT_GT(std::chrono::steady_clock::now() - begun, milliseconds(1000));
}

TEST_F(Http, DropsAClientThatStopsReading) {
  options_.limits.idle = milliseconds(2000);
  start();
  // A response repeats its metadata, which so fills the socket's buffers at once.
  const Json body = {
      {"input", "Hi"}, {"stream", true}, {"metadata", {{"pad", std::string(4'000'000, 'x')}}}};
  const std::string request = http_request("POST", "/v1/responses", body.dump());
  RawClient client(server_->port());
  client.send(request);
  await_metric(R"(requests_total{route="/v1/responses",status="499"})", 1, 1);
}

}  // namespace
}  // namespace kogia::test
