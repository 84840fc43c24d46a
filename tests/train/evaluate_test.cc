#include "kogia/evaluate.h"

#include <cmath>
#include <numeric>

#include "eval/answers.h"
#include "kogia/generate.h"
#include "kogia/tokenizer.h"
#include "tiny_chat_model.h"

namespace kogia::test {
namespace {

class Evaluate : public testing::Test {
 protected:
  Evaluation of(const std::string& name, std::string_view text, EvaluateOptions options = {}) {
    options.data = {folder.write(name, text)};
    return Evaluator(path, options).run(model);
  }

  // Of the tokens from the `first` on.
  double nats(std::string_view text, Size first = 1) {
    const std::vector<float> logprobs = model.score(tokenizer.encode_plain(text));
    return -std::accumulate(logprobs.begin() + first - 1, logprobs.end(), 0.0);
  }

  TemporaryFolder folder;
  std::filesystem::path path = tiny_chat_model(folder);
  Tokenizer tokenizer{path};  // a token for each letter
  Model model{path, {.threads = 1, .precision = Precision::exact}};
};

TEST_F(Evaluate, ScoresEveryTokenOfATextOnceInWindows) {
  const Evaluation found = of("a.txt", "abcdefghijklmnopqr", {.data = {}, .window = 8});
  const double loss = (nats("abcdefgh") + nats("hijklmno") + nats("opqr")) / 17;
  EXPECT_EQ(found.tokens, 17);
  EXPECT_NEAR(std::log(found.perplexity.value().value), loss, 1e-5);
  EXPECT_NEAR(found.bits_per_byte.value().value, loss / std::log(2), 1e-5);
  EXPECT_GT(found.perplexity.value().standard_error, 0);
}

TEST_F(Evaluate, ChoosesByLikelihoodAndReadsAllKindsOfLabels) {
  ASSERT_LT(nats("Q? a", 2), nats("Q? bcdef", 2));
  const Evaluation found =
      of("a.jsonl", R"({"question": "Q?", "choices": ["a", "bcdef"], "label": 0}
    {"question": "Q?", "choices": ["bcdef", "a"], "answer": "a"}
    {"question": "Q?", "choices": ["bcdef", "a"], "answer": "B"}
    {"question": "Q?", "choices": {"text": ["a", "bcdef"], "label": ["1", "2"]}, "answerKey": "2"})");
  EXPECT_EQ(found.rows, 4);
  EXPECT_EQ(found.accuracy.value().value, 0.75);
  EXPECT_NEAR(found.accuracy.value().standard_error, 0.25, 1e-12);
  EXPECT_EQ(found.normalized_accuracy.value().value,
            nats("Q? a", 2) < nats("Q? bcdef", 2) / 5 ? 0.75 : 0.25);
}

TEST_F(Evaluate, AsksForAChoiceAfterItsContext) {
  const Evaluation found =
      of("a.jsonl", R"({"context": "C.", "question": "Q?", "choices": ["a", "b"], "label": 0})");
  EXPECT_NEAR(std::log(found.perplexity.value().value), nats("C.\n\nQ? a", 6) / 2, 1e-5);
}

TEST_F(Evaluate, TakesThePlainTemplate) {
  const std::filesystem::path base = data_path("../../models/stories");  // it has no chat format
  const auto score = [&](std::string_view row, const std::filesystem::path& chat_template) {
    const Evaluator evaluator(
        base, {.data = {folder.write("a.jsonl", row)}, .chat_template = chat_template});
    return evaluator.run(Model(base, {.threads = 1})).perplexity.value().value;
  };
  EXPECT_EQ(score(R"({"prompt": "Hi", "completion": "Tom"})", "plain"),
            score(R"({"prompt": "User: Hi\n\nAssistant:", "completion": " Tom"})", ""));
}

TEST_F(Evaluate, ChecksGreedyAnswers) {
  GenerateOptions greedy;
  greedy.sampling.temperature = 0;
  greedy.max_tokens = 1;
  std::string table = "ask,answer\n";
  for (const std::string prompt : {"Say", "Hi", "Why", "Go", "Now", "12"}) {
    Sequence sequence(model);
    const std::string own =
        generate(sequence, tokenizer.encode_plain(prompt), &tokenizer, greedy).text;
    if (!own.empty() && std::isalnum(own[0]) != 0)
      table += fmt::format("{0},{1}\n{0},other\n", prompt, own);
  }
  const Evaluation found = of(
      "a.csv", table, {.data = {}, .columns = {{"prompt", "ask"}}, .max_tokens = 1, .chat = false});
  EXPECT_EQ(found.accuracy.value().value, 0.5);
}

TEST_F(Evaluate, NamesABadRowBeforeAnyIsScored) {
  const std::string rows = R"({"question": "Q", "choices": ["a", "b"], "label": 0}
    {"question": "Q", "choices": ["a", "b"], "label": 2})";
  EXPECT_THAT(error_of([&] { Evaluator(path, {.data = {folder.write("a.jsonl", rows)}}); }),
              testing::ContainsRegex("line 2.*must be one of the choices"));
}

TEST_F(Evaluate, RefusesAnAnswerThatCouldBeAnIndexOrAChoice) {
  const std::string table = "question,choices,answer\nQ,\"[1,2]\",1\n";
  EXPECT_THAT(error_of([&] { of("a.csv", table); }), testing::HasSubstr("could be an index"));
  EXPECT_EQ(
      of("a.csv", table, {.data = {}, .columns = {{"label", "answer"}}}).accuracy.value().value,
      of("a.jsonl", R"({"question": "Q", "choices": [1, 2], "label": "2"})")
          .accuracy.value()
          .value);
}

TEST_F(Evaluate, ReadsAConversationInAnyOfItsForms) {
  const std::string asked = R"([{"role": "user", "content": "A\n\nB"}])";
  const auto score = [&](const std::string& name, const std::string& text,
                         const Columns& columns = {}) {
    return of(name, text, {.data = {}, .columns = columns}).perplexity.value().value;
  };
  const double wanted = score("a.jsonl", R"({"prompt": "A\n\nB", "completion": "C"})");
  for (const std::string& row : std::vector<std::string>{
           R"({"instruction": "A", "input": "B", "output": "C"})",
           R"({"instruction": "B", "context": "A", "response": "C"})",
           R"({"completion": "C", "examples": [{"text": "D"}], "messages": )" + asked + "}"}) {
    EXPECT_EQ(score("a.jsonl", row), wanted) << row;
  }
  EXPECT_EQ(score("a.jsonl", R"({"instruction": "A", "input": "B", "x": "C", "messages": []})",
                  {{"prompt", "instruction"}, {"completion", "x"}}),
            wanted);
  EXPECT_EQ(score("a.csv",
                  "prompt,completion\n"
                  R"("[{""role"": ""user"", ""content"": ""A\n\nB""}]",C)"),
            wanted);
}

TEST(AnswerRules, FindTheFinalAnswer) {
  for (const auto& [rule, reply, answer, passes] :
       std::vector<std::tuple<std::string, std::string, std::string, bool>>{
           {"answer", "So 3 + 4 = 7.", "3 and 4 make 7\n#### 7", true},
           {"answer", "It is 17", "7", false},
           {"answer", "1,200.0 apples", "1200", true},
           {"answer", "About .5", "0.5", true},
           {"answer", "So...5", "5", true},
           {"answer", "It is 3/4", "4", false},
           {"answer", "It is 3/4", "0.75", true},
           {"answer", "-$5", "-5", true},
           {"answer", "−5", "5", false},
           {"answer", "10-3", "-3", false},
           {"answer", "<think>7</think>8", "7", false},
           {"answer", "<think>7", "7", false},
           {"answer", R"(\boxed{\frac{1}{2}} or 2)", R"(\frac{1}{2})", true},
           {"answer", "x^2", "y^2", false},
           {"exact", "<answer> Paris </answer>", "Paris", true},
           {"exact", "It is 7", "7", false},
           {"number", "12", "12 cm", true},
           {"format", "<think>a</think>b", "", true},
           {"format", "<think></think>b", "", false},
           {"format", "<think>a</think>", "", false},
           {"pattern=^[A-D]$", "C", "", true},
           {R"(pattern=^\w+$)", "a\nb", "", false},
           {"pattern=^[A-D]$", "Cat", "", false}}) {
    const RowJson row = {{"answer", answer}};
    EXPECT_EQ(AnswerRule(rule).passes(reply, {row, "row"}, false), passes) << rule << ": " << reply;
  }
}

}  // namespace
}  // namespace kogia::test
