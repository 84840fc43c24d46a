// Keep-alives, disconnects, a full queue and stopping.

#include "client.h"

namespace kogia::test {
namespace {

using LongRequest = ServerFixture;
constexpr Size any_number = 1'000'000'000;

// Each byte is a token.
Json long_message(Size tokens, bool stream) {
  return {{"stream", stream},
          {"max_tokens", 20},
          {"system", std::string(tokens, '#')},
          {"messages", {{{"role", "user"}, {"content", "Say hello."}}}}};
}

std::string endless_completion(bool stream) {
  const Json body = {
      {"prompt", "Hi"}, {"max_tokens", 60'000}, {"ignore_eos", true}, {"stream", stream}};
  return http_request("POST", "/v1/completions", body.dump());
}

TEST_F(LongRequest, ADroppedPrefillStopsAndItsRetryResumes) {
  engine_.chunk = 16;
  start();
  for (const bool stream : {false, true}) {
    const Size before = metric("prompt_tokens_total");
    {
      RawClient client(server_->port());
      client.send(http_request("POST", "/v1/messages", long_message(60'000, stream).dump()));
      await_metric("prompt_tokens_total", before + 300, any_number);
      if (stream) {
        client.read_through("data: ");
        const Json usage = Json::parse(client.read_through("\n"))["message"]["usage"];
        EXPECT_GT(usage["cache_read_input_tokens"], before - 128);
        EXPECT_LE(usage["cache_read_input_tokens"], before);
      }
    }
    await_metric("requests_running", 0, 0);
    EXPECT_LT(metric("prompt_tokens_total"), 50'000);
  }
}

TEST_F(LongRequest, ProgressRisesFromTheCachedTokensToAll) {
  engine_.chunk = 16;
  start();
  Json body{{"prompt", std::string(600, '#')}, {"max_tokens", 1}, {"stream", true}};
  EXPECT_THAT(post("/v1/completions", body).body, testing::Not(testing::HasSubstr("progress")));
  body.update({{"prompt", std::string(1200, '#')}, {"return_progress", true}});
  Size processed = 0;
  for (const Json& event : post("/v1/completions", body).events()) {
    if (!event.contains("prompt_progress")) continue;
    const Json& progress = event["prompt_progress"];
    EXPECT_EQ(progress["total"], 1201);
    EXPECT_GE(progress["cache"], 512);
    EXPECT_GE(progress["processed"], progress["cache"]);
    EXPECT_GT(progress["processed"], processed);
    processed = progress["processed"];
  }
  EXPECT_EQ(processed, 1201);
}

TEST_F(LongRequest, KeepAlivesAreRealEvents) {
  options_.limits.keep_alive = {};
  start();
  const auto count = [](const HttpAnswer& answer, const char* pointer, const Json& value) {
    return std::ranges::count_if(answer.events(), [&](const Json& event) {
      return event.value(Json::json_pointer(pointer), Json()) == value;
    });
  };
  Json body = long_message(600, true);
  const HttpAnswer message = post("/v1/messages", body);
  EXPECT_EQ(count(message, "/type", "content_block_start"), 1);
  const HttpAnswer call = post("/v1/messages", Json::parse(R"({"stream": true, "temperature": 0,
    "tools": [{"name": "get_weather"}], "tool_choice": {"type": "any"}, "max_tokens": 200,
    "messages": [{"role": "user", "content": "What is the weather in Paris?"}]})"));
  EXPECT_EQ(count(call, "/content_block/type", "tool_use"), 1);
  EXPECT_EQ(count(call, "/content_block/type", "text"), 0);

  body = asking("/v1/responses");
  body["stream"] = true;
  EXPECT_EQ(count(post("/v1/responses", body), "/type", "response.created"), 1);

  // A short request may be over before the first is due.
  for (const auto& [route, mark] : {std::pair{"/v1/messages", "event: ping\n"},
                                    {"/v1/chat/completions", R"("delta":{})"},
                                    {"/v1/responses", "event: response.in_progress\n"},
                                    {"/v1/completions", R"("token_ids":[])"}}) {
    body = asking(route, std::string(60'000, '#'));
    body["stream"] = true;
    RawClient client(server_->port());
    client.send(http_request("POST", route, body.dump()));
    for (int heard = 0; heard < 3; ++heard) {
      ASSERT_THAT(client.read_through(mark), testing::EndsWith(mark)) << route;
    }
  }
}

// Special tokens give no event, as when a long call is held back.
TEST_F(LongRequest, KeepAlivesFlowWhileTokensSayNothing) {
  options_.limits.keep_alive = std::chrono::milliseconds(1);
  start();
  const TokenId silent = *Tokenizer(data_path("chat")).end_of_text();
  Json body = asking("/v1/messages");
  body.update({{"stream", true},
               {"max_tokens", -1},
               {"ignore_eos", true},
               {"logit_bias", {{std::to_string(silent), 100}}}});
  RawClient client(server_->port());
  client.send(http_request("POST", "/v1/messages", body.dump()));
  for (Size heard = 0; heard < 3 || metric("generated_tokens_total") < 200; ++heard) {
    ASSERT_THAT(client.read_through("event: ping\n"), testing::Not(testing::HasSubstr("_block")));
  }
}

TEST_F(LongRequest, AFullQueueRefusesAndALeaverFreesItsPlace) {
  options_.scheduler = {.streams = 1, .queue = 1};
  start();
  auto running = std::make_unique<RawClient>(server_->port());
  running->send(endless_completion(false));
  await_metric("requests_running", 1, 1);
  RawClient waiting(server_->port());
  waiting.send(http_request("POST", "/v1/messages", long_message(1, false).dump()));
  await_metric("requests_waiting", 1, 1);
  EXPECT_EQ(post("/v1/messages", long_message(1, true)).status, 529);
  EXPECT_EQ(post("/v1/chat/completions", asking("/v1/chat/completions")).status, 503);
  running.reset();
  EXPECT_EQ(waiting.read_answer().status, 200);
  EXPECT_LT(metric("generated_tokens_total"), 60'000);
}

TEST_F(LongRequest, StoppingTellsThoseThatItCancels) {
  options_.limits.grace = {};
  start();
  RawClient idle(server_->port());
  RawClient streaming(server_->port());
  RawClient whole(server_->port());
  streaming.send(endless_completion(true));
  whole.send(endless_completion(false));
  await_metric("requests_running", 2, 2);
  await_metric("first_token_seconds_count", 2, 2);
  server_.reset();
  EXPECT_EQ(streaming.read_answer().events().back()["error"]["type"], "server_error");
  EXPECT_EQ(whole.read_answer().status, 503);
  EXPECT_EQ(idle.read_answer().status, 0);
}

TEST_F(LongRequest, StoppingLetsAShortOneFinish) {
  options_.limits.grace = std::chrono::minutes(1);
  start();
  RawClient client(server_->port());
  client.send(http_request("POST", "/v1/messages", long_message(1000, true).dump()));
  ASSERT_TRUE(client.hears_within(std::chrono::minutes(1)));
  server_.reset();
  EXPECT_EQ(client.read_answer().events().back()["type"], "message_stop");
}

}  // namespace
}  // namespace kogia::test
