#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <regex>
#include <utility>

#include "base/fs/files.h"
#include "base/json.h"
#include "command_fixture.h"
#include "train/tiny_chat_model.h"
#include "train/tiny_run.h"

namespace kogia::test {
namespace {

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The program itself, on the emulated GPU.
class GpuCommand : public Command {
 protected:
  void SetUp() override {
    if (std::string_view(KOGIA_EMULATOR).empty()) GTEST_SKIP() << "needs a build with CUDA";
    const char* const before = std::getenv("LD_LIBRARY_PATH");
    libraries_ = before != nullptr ? before : "";
    setenv("LD_LIBRARY_PATH", (KOGIA_EMULATOR ":" + *libraries_).c_str(), 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
  }
  void TearDown() override {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    if (libraries_) setenv("LD_LIBRARY_PATH", libraries_->c_str(), 1);
    emulate({});
  }

  // Replaces the emulator's settings.
  void emulate(const std::map<std::string, std::string>& settings) {
    for (const auto& setting : std::exchange(settings_, settings)) {
      unsetenv(("KOGIA_EMULATED_" + setting.first).c_str());
    }
    for (const auto& [name, value] : settings)
      setenv(("KOGIA_EMULATED_" + name).c_str(), value.c_str(), 1);
  }

  // With that much room for the cache, at precision `exact`.
  Arguments small_gpu(double cache_bytes) {
    const Json gpu = json("plan", {"--precision", "exact", "--gpu-memory", "1"})["gpu"];
    const double gigabytes = (1e9 - gpu["cache_bytes"].get<double>() + cache_bytes) / 1e9;
    return {"--precision", "exact", "--gpu-memory", Json(gigabytes).dump()};
  }

  // It succeeds, and says no more than one line with that text, besides a slow run's progress.
  static testing::AssertionResult says(const Outcome& outcome, std::string_view text) {
    const std::regex progress("(loading|reading|measuring)[^:\n]*: [0-9][^\n]* of [^\n]*\n");
    return fails({outcome.status, "", std::regex_replace(outcome.errors, progress, "")}, 0, text);
  }

  void expect_cpu(const Arguments& flags, std::string_view reason) {
    const Outcome outcome = run(line("score", flags + Arguments{"--json"}));
    EXPECT_TRUE(says(outcome, "running on the CPU: "));
    EXPECT_TRUE(says(outcome, reason));
    Arguments on_cpu = flags;
    if (const auto limit = std::ranges::find(on_cpu, "--gpu-memory"); limit != on_cpu.end()) {
      on_cpu.erase(limit, limit + 2);
    }
    EXPECT_EQ(outcome.output,
              run(line("score", on_cpu + Arguments{"--json", "--device", "cpu"})).output);
  }

 private:
  std::optional<std::string> libraries_;
  std::map<std::string, std::string> settings_;
};

TEST_F(GpuCommand, GeneratesScoresAndMeasures) {
  EXPECT_EQ(
      json("generate", {"-p", "abc", "-n", "6", "--precision", "exact", "--device", "cuda"})["ids"],
      json("generate", {"-p", "abc", "-n", "6", "--precision", "exact", "--device", "cpu"})["ids"]);
  const Json score = json("score", {"-p", "abcabc", "--device", "cuda", "--against", model});
  EXPECT_GT(score["kl_divergence"], 0);
  EXPECT_LT(score["kl_divergence"], 1e-3);
  const Json bench = json("bench", {"--device", "cuda", "--depth", "40", "--prefill", "4",
                                    "--decode", "2", "--repeats", "1", "--profile"});
  EXPECT_EQ(bench["gpu"], "Emulated GPU");
  EXPECT_GT(bench["bandwidth_bytes_per_second"], 0);
  EXPECT_GT(bench["float_operations_per_second"], 0);
  EXPECT_GT(bench["launches_per_token"], 0);
  EXPECT_EQ(bench["host_waits_per_token"], 1);
  EXPECT_GT(bench["bytes_to_gpu_per_token"], 0);
  EXPECT_EQ(bench["bytes_from_gpu_per_token"], 4);
}

TEST_F(GpuCommand, AppliesAnAdapterAsPeftDoes) {
  for (const std::string name : {"gqa", "v3", "v4"}) {
    const Json golden = tuning_golden(name);
    const Outcome outcome =
        run({"score", data_path("models/" + name), "--adapter", tuning_data(name + "/start"),
             "--tokens", file(golden["ids"].dump()), "--device", "cuda", "--precision", "exact",
             "--json"});
    ASSERT_EQ(outcome.status, 0) << outcome.errors;
    EXPECT_THAT(
        Json::parse(outcome.output)["logprobs"].get<std::vector<float>>(),
        testing::Pointwise(testing::FloatNear(1e-4), golden["start"].get<std::vector<float>>()));
  }
}

TEST_F(GpuCommand, APromptWhoseCacheCannotFitIsRefusedAtOnce) {
  // Room for each stream's first page, and no more.
  const Arguments limit = small_gpu(150'000);
  const auto read = [&](const char* command, std::size_t tokens, const Arguments& flags = {}) {
    return run(line(command,
                    flags + limit + Arguments{"-p", std::string(tokens, 'a'), "--device", "cuda"}));
  };
  const Outcome refused = read("score", 500);
  const std::string start = "500 tokens are more than the ";
  ASSERT_TRUE(fails(refused, 1, start));
  const std::size_t longest =
      std::stoul(refused.errors.substr(refused.errors.find(start) + start.size()));
  EXPECT_EQ(read("embed", longest, {"--layer", "2"}).status, 0);
  const std::string reason = std::to_string(longest) + " whose cache fits in the GPU's memory";
  EXPECT_TRUE(fails(read("generate", longest + 1), 1, reason));
  EXPECT_TRUE(fails(read("score", 500, {"--against", model}), 1, reason));
}

TEST_F(GpuCommand, RunsAsAPipeline) {
  KOGIA_NEEDS_MPI();
  Arguments flags =
      line("generate", {"-p", "abc", "-n", "4", "--seed", "1", "--device", "cuda", "--json"});
  EXPECT_EQ(run_on_ranks(2, flags).output, run(flags).output);
  flags.insert(flags.end(), {"--parallel", "experts"});
  EXPECT_TRUE(fails(run_on_ranks(2, flags), 1, "device 'cuda' cannot share experts"));
}

// Each rank has all the experts, and the optimizer's state for some.
TEST_F(GpuCommand, RanksTrainOnTheirOwnGpusAsTheCpuDoes) {
  KOGIA_NEEDS_MPI();
  emulate({{"GPUS", "2"}});
  const Arguments train = {"train",   folder.write("tiny.toml", tiny_recipe("v3")),
                           "--data",  folder.write("text.txt", tiny_text(100)),
                           "--steps", "3",
                           "--set",   "model.layers=2",
                           "--set",   "optimizer.epsilon=1e-4",
                           "--json",  "--out"};
  const Outcome alone = run(train + Arguments{folder.path() / "cpu"});
  const Outcome both = run_on_ranks(
      2, train + Arguments{folder.path() / "gpus", "--device", "cuda", "--precision", "exact"});
  ASSERT_EQ(both.status, 0) << both.errors;
  EXPECT_THAT(both.errors, testing::HasSubstr("training on Emulated GPU"));
  EXPECT_NEAR(Json::parse(both.output)["loss"], Json::parse(alone.output)["loss"], 1e-4);
  const auto state = [&](const char* out) {
    const std::string bytes = read_file(folder.path() / out / "training-state/state.bin", 1 << 30);
    std::vector<float> values(bytes.size() * 9 / 40);  // the weights and most moments
    std::memcpy(values.data(), &bytes[bytes.find('\n') + 1], 4 * values.size());
    return values;
  };
  EXPECT_THAT(state("gpus"), testing::Pointwise(testing::FloatNear(1e-3), state("cpu")));
}

// Every token takes the same two of a layer's 64 experts, and each rank has room for about a third.
TEST_F(GpuCommand, EachRankCachesItsOwnExperts) {
  KOGIA_NEEDS_MPI();
  emulate({{"GPUS", "2"}});
  Json config = read_json(data_path("models/v4-released/config.json"));
  config.update(
      {{"n_routed_experts", 64}, {"num_nextn_predict_layers", 0}, {"max_position_embeddings", 16}});
  const std::string path = folder.write("config.json", config.dump());
  const Json gpu = Json::parse(run({"plan", path, "--gpu-memory", "1", "--json"}).output)["gpu"];
  const double bytes =
      1e9 - gpu["cache_bytes"].get<double>() - 0.7 * gpu["expert_bytes"].get<double>();
  const std::string header = "{'descr': '<u2', 'fortran_order': False, 'shape': (1, 1, 2), }\n";
  const std::string routes = folder.write(
      "routes.npy", std::string("\x93NUMPY\1\0\0\0", 10) + header + std::string("\x3E\0\x3F\0", 4));
  const Arguments bench = {
      "bench",     path,      "--device", "cuda", "--gpu-memory", Json(bytes / 1e9).dump(),
      "--prefill", "0",       "--decode", "10",   "--repeats",    "1",
      "--json",    "--routes"};
  const Outcome outcome = run_on_ranks(2, bench + Arguments{routes});
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  const Json result = Json::parse(outcome.output);
  EXPECT_EQ(result["experts"], 64);
  EXPECT_LT(result["held_experts"], 62);
  EXPECT_DOUBLE_EQ(result["expert_hit_rate"], 0.9);
  EXPECT_TRUE(fails(run(bench + Arguments{path}), 1, "holds no routes"));
  folder.write("routes.npy", read_file(routes, 1000) + "xy");
  EXPECT_TRUE(fails(run(bench + Arguments{routes}), 1, "is damaged"));
}

TEST_F(GpuCommand, TakesAGpuThatSuitsByDefault) {
  const std::string chosen = "running on Emulated GPU: it passed the self-check";
  for (const Arguments& flags :
       {line("score", {"-p", "abc", "--json", "--against", model}),
        line("generate", {"-p", "abc", "-n", "3", "--json", "--seed", "1"}),
        line("embed", {"-p", "abc", "--layer", "1", "--json"})}) {
    const Outcome outcome = run(flags);
    EXPECT_TRUE(says(outcome, chosen));
    const Outcome named = run(flags + Arguments{"--device", "cuda"});
    EXPECT_EQ(outcome.output, named.output);
    EXPECT_EQ(named.errors, "");
  }
  EXPECT_TRUE(
      says(run(line("bench", {"--prefill", "2", "--decode", "1", "--repeats", "1"})), chosen));
  EXPECT_THAT(run({"chat", data_path("chat"), "--no-cache", "-n", "2"}, "Hello\n").errors,
              testing::HasSubstr(chosen));
  Process server(line("serve", {"--port", "0", "--no-cache"}));
  server.await_errors(chosen);
  server.await_errors("ready");
}

TEST_F(GpuCommand, LeavesTheGpuAloneWhereItIsNoUse) {
  emulate({{"LOG", folder.path() / "launches"}});
  for (const Arguments& flags :
       {line("inspect", {"-p", "abc", "--html", folder.path() / "page.html"}),
        line("plan", {"--gpu-memory", "8"}), line("score", {"-p", "abc", "--device", "cpu"})}) {
    const Outcome outcome = run(flags);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.errors, testing::Not(testing::HasSubstr("running on")));
  }
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "launches"));
}

TEST_F(GpuCommand, AGpuThatDoesNotWorkMeansTheCpu) {
  struct Case {
    const char *setting, *value, *reason;
  };
  for (const Case& c :
       {Case{"DRIVER", "11040", "too old"}, Case{"ARCHITECTURE", "75", "is sm_75"},
        Case{"HAS_KERNELS", "0", "no kernels"}, Case{"BUSY", "0", "opening the GPU"},
        Case{"MEGABYTES", "20", "out of memory"}, Case{"MEGABYTES", "400", "dense weights"},
        Case{"TAKEN", "7800", "out of memory"}, Case{"SKIPPED", "attend", "fails the self-check"},
        Case{"FAILING", "attend", "CUDA failed while running kernels"}}) {
    emulate({{c.setting, c.value}});
    expect_cpu({"-p", "abc"}, c.reason);
  }
}

TEST_F(GpuCommand, ACublasThatDoesNotLoadMeansTheCpu) {
  for (const auto& file : std::filesystem::directory_iterator(KOGIA_EMULATOR)) {
    const std::string name = file.path().filename();
    // The C library stands for one that lacks cuBLASLt's functions.
    Dl_info c_library{};
    dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &c_library);
    std::filesystem::create_symlink(
        name.starts_with("libcublasLt") ? c_library.dli_fname : file.path(), folder.path() / name);
  }
  setenv("LD_LIBRARY_PATH", (folder.path().string() + ':' + std::getenv("LD_LIBRARY_PATH")).c_str(),
         1);
  expect_cpu({"-p", "abc"}, "lack cublasLt");
}

TEST_F(GpuCommand, WorkThatDoesNotFitMeansTheCpu) {
  expect_cpu({"-p", "abc", "--gpu-memory", "0.1"}, "dense weights");
  const Arguments limit = small_gpu(150'000);
  expect_cpu(limit + Arguments{"-p", std::string(500, 'a')}, "the cache of 500 tokens");
  const auto generate = [&](const char* tokens) {
    return run(line("generate",
                    limit + Arguments{"-p", "abc", "--draft", "0", "--ignore-eos", "-n", tokens}));
  };
  EXPECT_TRUE(says(generate("4"), "running on Emulated GPU"));
  EXPECT_TRUE(says(generate("400"), "the cache of 403 tokens"));
  Process(line("serve", limit + Arguments{"--port", "0", "--no-cache"}))
      .await_errors("running on the CPU: the cache of");
  change("config.json", {{"max_position_embeddings", 1 << 20}});
  expect_cpu({"-p", "abc", "--chunk", "1048576", "--gpu-memory", "0.6"},
             "chunks of 1048576 tokens");
}

TEST_F(GpuCommand, HeadsThatAreTooWideMeanTheCpu) {
  change("config.json", {{"head_dim", 1024},
                         {"num_hidden_layers", 1},
                         {"num_attention_heads", 1},
                         {"num_key_value_heads", 1}});
  const Arguments flags = {"bench", model / "config.json", "--prefill", "2", "--decode",
                           "1",     "--repeats",           "1"};
  EXPECT_TRUE(says(run(flags), "running on the CPU: "));
  EXPECT_EQ(run(flags + Arguments{"--device", "cuda"}).status, 1);
}

TEST_F(GpuCommand, RanksTakeAGpuEachOrElseAllTheCpu) {
  KOGIA_NEEDS_MPI();
  const Arguments flags = line("score", {"-p", "abc", "--json"});
  const std::string on_cpu = run(flags + Arguments{"--device", "cpu"}).output;
  const auto expect_cpu_for = [&](const Outcome& outcome, std::string_view reason) {
    EXPECT_TRUE(says(outcome, reason));
    EXPECT_EQ(outcome.output, on_cpu);
  };
  expect_cpu_for(run_on_ranks(2, flags + Arguments{"--parallel", "experts"}),
                 "cannot share experts");
  // Enough for one rank, but not for two.
  emulate({{"MEGABYTES", "900"}});
  expect_cpu_for(run_on_ranks(2, flags), "dense weights");
  emulate({{"MEGABYTES", "900"}, {"GPUS", "2"}});
  EXPECT_TRUE(says(run_on_ranks(2, flags), "running on Emulated GPU:"));
  emulate({{"GPUS", "2"}, {"BUSY", "1"}});
  expect_cpu_for(run_on_ranks(3, flags), "running on the CPU: for rank 1 on");

  emulate({{"MEGABYTES", "900"}, {"GPUS", "3"}, {"BUSY", "0"}});
  const auto seeing = [&](const std::string& first, const std::string& second) {
    Arguments both = on_ranks({flags, flags});
    both.insert(std::ranges::find(both, ":") + 1, {"-x", "CUDA_VISIBLE_DEVICES=" + second});
    both.insert(both.begin() + 1, {"-x", "CUDA_VISIBLE_DEVICES=" + first});
    return run(both);
  };
  EXPECT_TRUE(says(seeing("2", "1"), "running on Emulated GPU 2:"));
  expect_cpu_for(seeing("2", "-1"), "CUDA finds no GPU");
}

TEST_F(Command, WithoutAGpuTheWayOutIsNamed) {
  EXPECT_TRUE(fails(run(line("score", {"-p", "abc", "--device", "cuda"})), 1, "use device 'cpu'"));
  EXPECT_TRUE(fails(run(line("score", {"-p", "abc", "--gpu-memory", "8", "--device", "cpu"})), 1,
                    "needs device 'cuda'"));
}

TEST_F(Command, WithoutAGpuOnlyATerminalIsToldOfTheDevice) {
  const Arguments flags = line("score", {"-p", "abc", "--gpu-memory", "8"});
  const Outcome piped = run(flags);
  EXPECT_EQ(piped.status, 0);
  EXPECT_EQ(piped.errors, "");
  Process(flags, Channel::to_child(), Channel::from_child(), Channel::terminal())
      .await_errors("running on the CPU: ");
}

TEST_F(Command, InspectOffersNoGpu) {
  for (const std::string flag : {"--device", "--gpu-memory"}) {
    EXPECT_TRUE(fails(run(line("inspect", {"--html", folder.path() / "page.html", flag, "1"})), 2,
                      flag + "\" was not expected"));
  }
}

TEST_F(Command, TheEmbeddingGoesToAGpuOnlyWhereNoContextNeedsTheRoom) {
  // Llama 3.1 8B, whose longest context takes 17 GB.
  const std::string config = folder.write("config.json", R"({"model_type": "llama",
      "vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
      "max_position_embeddings": 131072, "torch_dtype": "bfloat16"})");
  const auto on_host = [&](const char* gigabytes) {
    return Json::parse(
        run({"plan", config, "--gpu-memory", gigabytes, "--json"}).output)["gpu"]["host_bytes"];
  };
  EXPECT_EQ(on_host("24"), 128256 * 4096 * 2);
  EXPECT_EQ(on_host("80"), 0);
}

TEST_F(Command, PlansForAGpu) {
  const std::string config = data_path("../../benchmarks/v4-flash-slice.json");
  const Json model = Json::parse(run({"plan", config, "--gpu-memory", "4", "--json"}).output);
  const Json& gpu = model["gpu"];
  const auto sum = [&](std::initializer_list<const char*> keys) {
    double total = 0;
    for (const char* key : keys) total += gpu[key].get<double>();
    return total;
  };
  EXPECT_EQ(sum({"dense_bytes", "working_bytes", "expert_bytes", "cache_bytes"}), 4e9);
  const Json ranks = Json::parse(run({"plan", config, "--ranks", "1", "--json"}).output);
  // On a GPU, mHC's nine projections are padded to whole tiles of 16 rows.
  const double padding = (8 * 8 + 12) * 16'384 * 4;
  // The host holds all the experts, and the GPU a cache of them.
  EXPECT_NEAR(sum({"dense_bytes", "host_bytes"}) - padding, ranks["ranks"][0]["weight_bytes"], 4e6);
  EXPECT_GT(gpu["held_experts"], 0);
  EXPECT_LT(gpu["held_experts"], gpu["experts"]);
  EXPECT_EQ(gpu["context_fits"], true);
  const auto speed = [&](const char* key, const Arguments& flags) {
    const Arguments all =
        Arguments{"plan", config, "--gpu-memory", "4", "--context", "9", "--json"} + flags;
    return Json::parse(run(all).output)["gpu"][key].get<double>();
  };
  EXPECT_LT(speed("decode_tokens_per_second", {"--gpu-bandwidth", "1"}),
            0.1 * gpu["decode_tokens_per_second"].get<double>());
  EXPECT_GT(gpu["expert_hit_rate"], 0);
  EXPECT_LT(gpu["expert_hit_rate"], 1);
}

}  // namespace
}  // namespace kogia::test
