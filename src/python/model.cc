#include "kogia/model.h"

#include <nanobind/ndarray.h>

#include <memory>

#include "kogia/hub.h"
#include "kogia/inspect.h"
#include "kogia/summary.h"
#include "kogia/tokenizer.h"
#include "python/interrupts.h"

namespace kogia::python {
namespace {

using Floats = nb::ndarray<nb::numpy, float>;
using Report = Interrupts::Report;

// Calls `compute` without the GIL, and hands its floats to NumPy.
template <class Compute>
Floats floats_of(const Report& report, const Compute& compute) {
  auto values = std::make_unique<std::vector<float>>();
  {
    const nb::gil_scoped_release released;
    *values = compute(Interrupts(report).callback());
  }
  const nb::capsule owner(
      values.get(), [](void* held) noexcept { delete static_cast<std::vector<float>*>(held); });
  std::vector<float>& owned = *values.release();
  return Floats(owned.data(), {owned.size()}, owner);
}

void bind_files(nb::module_& module) {
  nb::enum_<Progress::Unit>(module, "Unit")
      .value(KOGIA_VALUE(Progress::Unit, bytes))
      .value(KOGIA_VALUE(Progress::Unit, tokens))
      .value(KOGIA_VALUE(Progress::Unit, seconds));
  nb::enum_<Files>(module, "Files")
      .value(KOGIA_VALUE(Files, tokenizer))
      .value(KOGIA_VALUE(Files, all));
  module.def(
      "locate",
      [](const Path& name, Files needed, const Report& report) {
        return locate(name.string(), needed, Interrupts(report).callback(), summarize);
      },
      WithoutGil());

  module.def("has_tokenizer", has_tokenizer, WithoutGil());
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def(nb::init<const Path&>(), nb::arg("path"), WithoutGil())
      .def(KOGIA_MEMBER(Tokenizer, encode), nb::arg("text"), WithoutGil(),
           "The text's ids, with none added.")
      .def(
          "encode_prompt",
          [](const Tokenizer& self, std::string_view text) { return self.encode_prompt(text); },
          nb::arg("text"), WithoutGil(), "With those that the model expects around it, as BOS.")
      .def(
          "decode", [](const Tokenizer& self, const Ids& ids) { return self.decode(ids); },
          nb::arg("ids"), WithoutGil())
      .def(KOGIA_MEMBER(Tokenizer, spelling), nb::arg("id"), "As the vocabulary writes it.")
      .def("__len__", &Tokenizer::size);
}

void bind_options(nb::module_& module) {
  nb::enum_<Precision>(module, "Precision")
      .value(KOGIA_VALUE(Precision, fast))
      .value(KOGIA_VALUE(Precision, exact));
  nb::class_<ModelOptions>(module, "ModelOptions")
      .def(nb::init<>())
      .def_rw(KOGIA_MEMBER(ModelOptions, threads))
      .def_rw(KOGIA_MEMBER(ModelOptions, precision))
      .def_rw(KOGIA_MEMBER(ModelOptions, chunk))
      .def_rw(KOGIA_MEMBER(ModelOptions, device))
      .def_rw(KOGIA_MEMBER(ModelOptions, cache_folder))
      .def_rw(KOGIA_MEMBER(ModelOptions, cache_limit))
      .def_rw(KOGIA_MEMBER(ModelOptions, snapshot_interval))
      .def_rw(KOGIA_MEMBER(ModelOptions, draft))
      .def_rw(KOGIA_MEMBER(ModelOptions, gpu_memory))
      .def_rw(KOGIA_MEMBER(ModelOptions, notice))
      .def_rw(KOGIA_MEMBER(ModelOptions, longest_sequence))
      .def_rw(KOGIA_MEMBER(ModelOptions, adapter));
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_files(module);
  bind_options(module);

  nb::class_<Model>(module, "Model")
      .def_prop_ro(KOGIA_MEMBER(Model, vocabulary))
      .def_prop_ro(KOGIA_MEMBER(Model, context))
      .def_prop_ro(KOGIA_MEMBER(Model, layers))
      .def_prop_ro("device_choice", [](const Model& self) { return self.device_choice().reason; })
      .def(KOGIA_MEMBER(Model, cache_problem), WithoutGil())
      .def("score",
           [](Model& self, const Ids& ids, const Report& report) {
             return floats_of(report, [&](const auto& shown) { return self.score(ids, shown); });
           })
      .def("logits",
           [](Model& self, const Ids& ids, std::optional<std::int64_t> last, const Report& report) {
             return floats_of(report,
                              [&](const auto& shown) { return self.logits(ids, last, shown); });
           })
      .def("embed", [](Model& self, const Ids& ids, std::int64_t layer, const Report& report) {
        return floats_of(report, [&](const auto& shown) {
          std::vector<float> joined;
          for (const std::vector<float>& row : self.embed(ids, layer, shown))
            joined.insert(joined.end(), row.begin(), row.end());
          return joined;
        });
      });
  module.def(
      "load",
      [](const Path& path, const ModelOptions& options, const Report& report) {
        return Model(path, options, Interrupts(report).callback());
      },
      WithoutGil());

  nb::class_<Sequence>(module, "Sequence")
      .def(nb::init<const Model&>())
      .def("fork", [](const Sequence& self) { return self; })
      .def(KOGIA_MEMBER(Sequence, length))
      .def(KOGIA_MEMBER(Sequence, cache_bytes))
      .def(KOGIA_MEMBER(Sequence, rewind), WithoutGil())
      .def(
          "resume",
          [](Sequence& self, const Ids& prompt, const Report& report) {
            return self.resume(prompt, Interrupts(report).callback());
          },
          WithoutGil())
      .def("append", [](Sequence& self, const Ids& ids, const Report& report) {
        return floats_of(report, [&](const auto& shown) {
          const std::span<const float> logits = self.append(ids, shown);
          return std::vector(logits.begin(), logits.end());
        });
      });

  module.def(
      "write_inspection_page",
      [](const Path& path, const Ids& ids, const ModelOptions& engine, const std::string& name,
         const std::vector<std::int64_t>& layers, const std::vector<std::int64_t>& positions,
         const std::optional<Tokenizer>& tokenizer, const Path& out, const Report& report) {
        write_inspection_page(path, ids, {engine, name, {layers, positions}, tokenizer}, out,
                              Interrupts(report).callback());
      },
      WithoutGil());
}

}  // namespace kogia::python
