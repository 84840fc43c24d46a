// What a conversion does to the disk and to memory, above all when it fails.

#include <csignal>
#include <fstream>

#include "base/fs/files.h"
#include "base/resources.h"
#include "convert/destination.h"
#include "convert/source.h"
#include "models.h"

namespace kogia::test {
namespace {

// Overwrites the first bytes of a tensor in a checkpoint of one file.
void damage(const std::filesystem::path& model, std::string_view name, std::string_view bytes) {
  const ConversionSource source(model);
  for (const PlannedTensor& tensor : source.stored()) {
    if (tensor.name != name) continue;
    std::fstream file(model / "model.safetensors", std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(tensor.verbatim.data() - source.files()[0]->bytes().data()) << bytes;
  }
}

TEST_F(Convert, ReplacesNothing) {
  const auto model = checkpoint(wide_llama());
  const auto gguf = to("a.gguf", model);
  const std::string before = read_file(gguf, 1 << 24);
  std::filesystem::create_symlink("absent", folder.path() / "link.gguf");
  for (const auto& out : {gguf, model, model / "", folder.path(), folder.path() / "link.gguf"}) {
    EXPECT_THAT(error_of([&] { convert(gguf, out); }), testing::HasSubstr("replaces nothing"))
        << out;
  }
  EXPECT_THAT(error_of([&] { convert(gguf, gguf / "inside"); }),
              testing::HasSubstr("is not a folder"));
  EXPECT_THAT(error_of([&] { convert(gguf, folder.path() / "m-00001-of-00003.gguf"); }),
              testing::HasSubstr("writes one file"));
  EXPECT_TRUE(read_file(gguf, 1 << 24) == before);
}

TEST_F(Convert, SparesAnOutputThatAppearsMeanwhile) {
  const auto appear = [&](const Progress& /*progress*/) { folder.write("a.gguf", "theirs"); };
  EXPECT_THAT(
      error_of([&] { convert(data_path("models/gqa"), folder.path() / "a.gguf", {}, appear); }),
      testing::HasSubstr("replaces nothing"));
  EXPECT_EQ(read_file(folder.path() / "a.gguf", 100), "theirs");
  EXPECT_THAT(listing(), testing::ElementsAre("a.gguf"));
}

TEST_F(Convert, FillsAnEmptyFolderAndMakesMissingOnes) {
  const auto model = data_path("models/gqa");
  EXPECT_EQ(scores(to("", model)), scores(model));
  EXPECT_THAT(listing(), testing::UnorderedElementsAre("config.json", "model.safetensors"));
  EXPECT_EQ(scores(to("new/deep/", model)), scores(model));
  EXPECT_TRUE(std::filesystem::is_regular_file(to("other/deep/A.GGUF", model)));
}

TEST_F(Convert, LeavesNothingWhereverItIsStopped) {
  for (const char* name : {"new/a.gguf", "new/folder"}) {
    const auto out = folder.path() / name;
    std::vector<Progress> reports;
    convert(data_path("models/mqa"), out, {{}, 1},
            [&](const Progress& now) { reports.push_back(now); });
    std::filesystem::remove_all(folder.path() / "new");
    ASSERT_GT(reports.size(), 2U);
    EXPECT_EQ(reports.back().done, reports.back().total);
    for (const Progress& stop : reports) {
      const auto interrupt = [&](const Progress& now) {
        if (now.done == stop.done) throw Error("stopped");
      };
      EXPECT_EQ(error_of([&] {
                  convert(data_path("models/mqa"), out, {{}, 1}, interrupt);
                }),
                "stopped");
      EXPECT_THAT(listing(), testing::IsEmpty());
    }
  }
}

TEST_F(Convert, CanBeRunAgainAfterAKill) {
  const auto model = data_path("models/gqa");
  const auto kill = [](const Progress& now) {
    if (now.done == now.total) static_cast<void>(raise(SIGKILL));
  };
  EXPECT_EXIT(convert(model, folder.path(), {{}, 1}, kill), testing::KilledBySignal(SIGKILL), "");
  EXPECT_THAT(listing(), testing::SizeIs(1));
  to("", model);
  EXPECT_THAT(listing(), testing::UnorderedElementsAre("config.json", "model.safetensors"));
}

TEST_F(Convert, RefusesASourceThatIsCutShortMeanwhile) {
  for (const char* name : {"a.gguf", "copy"}) {
    const auto model = checkpoint(wide_llama());
    const auto cut = [&](const Progress& /*now*/) {
      std::filesystem::resize_file(model / "model.safetensors", 0);
    };
    EXPECT_THAT(error_of([&] { convert(model, folder.path() / name, {}, cut); }),
                testing::HasSubstr("was changed"));
  }
  EXPECT_THAT(listing(), testing::IsEmpty());
}

TEST_F(Convert, ChecksForRoomFirst) {
  EXPECT_THAT(error_of([&] { const Destination full(folder.path() / "a.gguf", Size{1} << 60); }),
              testing::HasSubstr("a.gguf needs 1.2 EB, but only"));
  EXPECT_THAT(listing(), testing::IsEmpty());
}

TEST_F(Convert, RefusesWhatIsNoConversion) {
  const auto model = data_path("models/gqa");
  EXPECT_THAT(error_of([&] { to("a", model, {Quantization::q8_0}); }),
              testing::HasSubstr("only GGUF"));
  EXPECT_THAT(error_of([&] { to("a", model / "config.json"); }), testing::HasSubstr("no weights"));
  EXPECT_THAT(error_of([&] { to("a", model, {{}, -1}); }), testing::HasSubstr("threads"));
  EXPECT_THAT(error_of([&] { to("a", model, {{}, 1, 0}); }), testing::HasSubstr("shard_bytes"));
}

TEST_F(Convert, RefusesWhatGgufCannotDescribeFromTheConfigAlone) {
  const auto check = [&](const Json& config, const char* out) {
    check_convertible(folder.write("config.json", config.dump()), out);
  };
  const Json alternating = wide_v3({{"num_hidden_layers", 4}, {"moe_layer_freq", 2}});
  EXPECT_THAT(error_of([&] { check(alternating, "a.gguf"); }),
              testing::HasSubstr("moe_layer_freq"));
  EXPECT_NO_THROW(check(alternating, "a"));
  EXPECT_NO_THROW(check(wide_v3(), "a.gguf"));
}

TEST_F(Convert, NamesATensorThatIsNotFiniteOrTooLarge) {
  const auto model = checkpoint(wide_llama());
  const std::string_view name = "model.layers.1.mlp.up_proj.weight";
  const auto error = [&](const std::filesystem::path& source, ConvertOptions options) {
    return error_of([&] { to("a.gguf", source, options); });
  };
  for (const std::string_view bf16 : {"\xC1\x7F", "\x80\xFF"}) {
    damage(model, name, bf16);
    EXPECT_THAT(error(model, {}), testing::HasSubstr("blk.1.ffn_up.weight holds NaN or infinity"));
    EXPECT_THAT(error(model, {Quantization::q6_k}), testing::HasSubstr("holds NaN or infinity"));
    EXPECT_THAT(error_of([&] { to("copy", model); }),
                testing::HasSubstr("up_proj.weight holds NaN"));
  }
  const auto fp8 = checkpoint(wide_llama({{"quantization_config", {{"quant_method", "fp8"}}}}));
  damage(fp8, name, "\xFF");
  EXPECT_THAT(error(fp8, {}), testing::HasSubstr("blk.1.ffn_up.weight holds NaN"));
  EXPECT_THAT(error_of([&] { to("copy", fp8); }), testing::HasSubstr("up_proj.weight holds NaN"));
  damage(model, name, "\x01\x7F");
  EXPECT_THAT(error(model, {Quantization::q4_k}),
              testing::HasSubstr("blk.1.ffn_up.weight holds values too large for Q4_K"));
  EXPECT_THAT(listing(), testing::IsEmpty());
  EXPECT_EQ(error(model, {}), "no error");
}

TEST_F(Convert, NeedsFarLessMemoryThanOneTensor) {
  const Json config =
      wide_llama({{"vocab_size", 160'000}, {"dtype", "float32"}, {"tie_word_embeddings", true}});
  const auto model = checkpoint(config, true);  // its embedding has 164 MB
  const Size before = peak_resident_memory();
  to("copy", model);
  to("back", to("a.gguf", model, {Quantization::q8_0}));
  EXPECT_LT(peak_resident_memory() - before, 50'000'000);
}

}  // namespace
}  // namespace kogia::test
