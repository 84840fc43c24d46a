// Device "auto".

#include <cstdlib>
#include <fstream>
#include <set>

#include "runtime/loading/gpu_check.h"
#include "runtime/prefill.h"
#include "support/support.h"

namespace kogia::test {
namespace {

class GpuChoice : public testing::Test {
 protected:
  void TearDown() override {
    for (const char* name :
         {"KOGIA_EMULATED_LOG", "KOGIA_EMULATED_SKIPPED", "KOGIA_EMULATED_TAKEN"})
      unsetenv(name);
  }

  static Engine load(const std::filesystem::path& path, ModelOptions options = {.device = "auto"},
                     const MemoryRules& memory = {}) {
    options.threads = 1;
    return {path, options, default_kernels(), ignore_progress, memory};
  }
  static std::vector<float> scores(Engine& engine, Size tokens) {
    return score(engine, std::vector<TokenId>(tokens, 3), ignore_progress);
  }

  TemporaryFolder folder;
};

// These need the emulator itself.
using EmulatorChoice = GpuChoice;

TEST_F(GpuChoice, EveryFamilyPassesTheSelfCheck) {
  for (const char* name : {"mha", "qwen3", "v2", "v32-released", "v4-released"}) {
    for (const Precision precision : {Precision::fast, Precision::exact}) {
      const Engine engine =
          load(data_path("models") / name, {.precision = precision, .device = "auto"});
      EXPECT_NE(engine.weights().gpu(), nullptr) << engine.weights().device_choice().reason;
    }
  }
}

TEST_F(GpuChoice, BlocksOfEveryFormatPassTheSelfCheck) {
  const auto config = folder.write("config.json", R"({"model_type": "llama", "vocab_size": 32,
      "hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 3,
      "num_attention_heads": 2})");
  constexpr auto first = static_cast<std::size_t>(Format::q8_0);
  std::size_t matrices = 0;
  MemoryRules memory;
  memory.random_formats = [&](const WeightId& /*id*/, Weight& matrix) {
    matrix.format = static_cast<Format>(first + matrices++ % (format_facts.size() - first));
  };
  const Engine engine = load(config, {.device = "auto"}, memory);
  EXPECT_GE(matrices, format_facts.size() - first);
  EXPECT_NE(engine.weights().gpu(), nullptr) << engine.weights().device_choice().reason;
}

TEST_F(EmulatorChoice, FullSizeSelfCheckMissesNoKernelThatItRuns) {
  const auto log = folder.path() / "launches";
  const Engine engine = load(data_path("models/v4-released"), {});
  const auto check = [&] {
    // Its own, since a forked process would lack the threads of an earlier one.
    CpuBackend cpu(default_kernels(), 1, Precision::fast);
    check_gpu_against_cpu(engine.model(), engine.weights().placement(), cpu, false);
  };
  setenv("KOGIA_EMULATED_LOG", log.c_str(), 1);
  check();
  unsetenv("KOGIA_EMULATED_LOG");
  std::set<std::string> kernels;
  std::ifstream lines(log);
  for (std::string name, rest; lines >> name && std::getline(lines, rest);) kernels.insert(name);
  EXPECT_GT(kernels.size(), 8);
  kernels.erase("kogia_rescale");  // changes only values that float16's range does not suit
  // Where one kernel leaves the next no valid indices, the emulator itself ends the process.
  const auto check_without = [&](const std::string& kernel) {
    setenv("KOGIA_EMULATED_SKIPPED", kernel.c_str(), 1);
    try {
      check();
    } catch (const Error&) {
      std::_Exit(1);
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(check_without("no kernel"), testing::ExitedWithCode(0), "");
  for (const std::string& kernel : kernels) EXPECT_DEATH(check_without(kernel), "") << kernel;
}

TEST_F(GpuChoice, AVocabularyThatIsTooLargeStaysOnTheCpu) {
  const Engine engine = load(folder.write("config.json", R"({"model_type": "llama",
      "vocab_size": 600000, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1,
      "num_attention_heads": 1})"));
  EXPECT_THAT(engine.weights().device_choice().reason, testing::HasSubstr("the vocabulary has"));
}

// Random weights have no file to come back from.
TEST_F(EmulatorChoice, TheWeightsSurviveALoadThatFails) {
  const auto config = folder.write("config.json", R"({"model_type": "llama", "vocab_size": 64,
      "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2})");
  const auto take_the_memory = [](const Progress& progress) {
    if (progress.task == "loading the GPU") setenv("KOGIA_EMULATED_TAKEN", "100000", 1);
  };
  Engine engine(config, {.threads = 1, .device = "auto"}, default_kernels(), take_the_memory);
  EXPECT_THAT(engine.weights().device_choice().reason, testing::HasSubstr("out of memory"));
  Engine on_cpu = load(config, {});
  EXPECT_EQ(scores(engine, 5), scores(on_cpu, 5));
}

TEST_F(GpuChoice, ACacheThatOutgrowsTheGpuGoesOnInTheHostsMemory) {
  const auto path = data_path("models/gqa");
  ModelOptions options{
      .chunk = 100, .device = "auto", .gpu_memory = 1'000'000'000, .longest_sequence = 2};
  Engine roomy = load(path, options);
  const std::vector<float> expected = scores(roomy, 500);

  options.gpu_memory += 100'000 - roomy.weights().gpu_plan().cache_bytes;
  Engine tight = load(path, options);
  ASSERT_NE(tight.weights().gpu(), nullptr);
  ASSERT_GT(tight.caches().expected_bytes(500), tight.weights().cache_budget(0));
  EXPECT_EQ(scores(tight, 500), expected);
}

TEST_F(EmulatorChoice, ACacheWhoseRoomIsTakenGoesOnInTheHostsMemory) {
  const Engine engine = load(data_path("models/gqa"));
  ASSERT_NE(engine.weights().gpu(), nullptr);
  setenv("KOGIA_EMULATED_TAKEN", "100000", 1);
  const CacheStream large{.width = 8192};
  EXPECT_NE(engine.weights().pages()->take(large), nullptr);
}

}  // namespace
}  // namespace kogia::test
