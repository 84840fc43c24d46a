#include "kogia/convert.h"

#include <cmath>
#include <map>

#include "base/fail.h"
#include "base/fs/output.h"
#include "convert/destination.h"
#include "convert/file_writer.h"
#include "convert/gguf/gguf_description.h"
#include "convert/gguf/gguf_plan.h"
#include "convert/quantize/type_mix.h"
#include "convert/safetensors_plan.h"
#include "io/config/config_file.h"

namespace kogia {
namespace {

std::vector<Conversion::Group> write_plan(const ConversionPlan& plan, FileWriter& writer,
                                          const std::filesystem::path& folder) {
  struct Totals {
    Size tensors = 0;
    Size bytes = 0;
    SquaredSums sums;
  };
  std::map<std::pair<WeightGroup, std::string>, Totals> by_kind;
  for (const PlannedFile& file : plan.files) {
    const std::vector<SquaredSums> sums = writer.write(file, folder);
    for (std::size_t i = 0; i < sums.size(); ++i) {
      Totals& totals = by_kind[{file.tensors[i].group, file.tensors[i].type()}];
      ++totals.tensors;
      totals.bytes += file.tensors[i].bytes();
      totals.sums += sums[i];
    }
  }
  std::vector<Conversion::Group> groups;
  for (const auto& [kind, totals] : by_kind) {
    const double error =
        totals.sums.values > 0 ? std::sqrt(totals.sums.errors / totals.sums.values) : 0;
    groups.push_back(
        {std::string(group_name(kind.first)), kind.second, totals.tensors, totals.bytes, error});
  }
  return groups;
}

Conversion write_conversion(const ConversionSource& source, const std::filesystem::path& out,
                            const ConvertOptions& options, const ProgressCallback& progress) {
  ConversionPlan plan = names_gguf(out) ? plan_gguf(source, options.quantize)
                                        : plan_safetensors(source, options.shard_bytes);
  Size bytes = 0;
  for (const PlannedFile& file : plan.files) bytes += file.size;
  return writing(out, [&] {
    if (names_gguf(out) && plan.files.size() > 1) {
      check_unused(gguf_drafter_path(out));
      plan.notes.push_back(
          fmt::format("the drafter is in a file of its own, {}", gguf_drafter_path(out).string()));
    }
    const Destination destination(out, bytes);
    const auto checked_progress = [&](const Progress& now) {
      source.check_files();
      progress(now);
    };
    FileWriter writer(source.files(), options.threads, bytes, checked_progress);
    Conversion result{write_plan(plan, writer, destination.folder()), bytes, plan.notes};
    if (!source.drafter_notice().empty()) result.notes.push_back(source.drafter_notice());
    checked_progress(
        {"converting", Progress::Unit::bytes, bytes, bytes});  // the last chance to stop
    destination.publish();
    return result;
  });
}

}  // namespace

void check_conversion(const std::filesystem::path& out, const ConvertOptions& options) {
  if (options.shard_bytes <= 0)
    fail("shard_bytes is {}, but must be positive", options.shard_bytes);
  if (options.quantize && !names_gguf(out)) {
    fail("only GGUF holds quantized blocks: end {} in .gguf, or do not quantize", out.string());
  }
  writing(out, [&] { check_unused(out); });
  check_writable(out, out);
}

void check_convertible(const std::filesystem::path& model, const std::filesystem::path& out) {
  if (!names_gguf(out) || model.filename() != "config.json") return;
  GgufHeader header;
  std::vector<std::string> notes;
  describe_for_gguf(read_config(model), model, header, notes);
}

Conversion convert(const std::filesystem::path& model, const std::filesystem::path& out,
                   const ConvertOptions& options, const ProgressCallback& progress) {
  check_conversion(out, options);
  const ConversionSource source(model, options.adapter);
  try {
    return write_conversion(source, out, options, progress);
  } catch (const Error&) {
    source.check_files();  // which would be the cause
    throw;
  }
}

}  // namespace kogia
