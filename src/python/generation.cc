#include <nanobind/stl/chrono.h>

#include "kogia/chat.h"
#include "kogia/generate.h"
#include "kogia/scheduler.h"
#include "kogia/schema.h"
#include "python/interrupts.h"

namespace kogia::python {
namespace {

void bind_generate_options(nb::module_& module) {
  nb::class_<SamplingOptions>(module, "SamplingOptions")
      .def_rw(KOGIA_MEMBER(SamplingOptions, repetition_penalty))
      .def_rw(KOGIA_MEMBER(SamplingOptions, temperature))
      .def_rw(KOGIA_MEMBER(SamplingOptions, top_k))
      .def_rw(KOGIA_MEMBER(SamplingOptions, top_p))
      .def_rw(KOGIA_MEMBER(SamplingOptions, min_p))
      .def_rw(KOGIA_MEMBER(SamplingOptions, seed))
      .def_rw(KOGIA_MEMBER(SamplingOptions, logit_bias))
      .def_rw(KOGIA_MEMBER(SamplingOptions, presence_penalty))
      .def_rw(KOGIA_MEMBER(SamplingOptions, frequency_penalty))
      .def_rw(KOGIA_MEMBER(SamplingOptions, repetition_window));
  nb::class_<GenerateOptions>(module, "GenerateOptions")
      .def(nb::init<const GenerateOptions&>())
      .def_rw(KOGIA_MEMBER(GenerateOptions, sampling))
      .def_rw(KOGIA_MEMBER(GenerateOptions, max_tokens))
      .def_rw(KOGIA_MEMBER(GenerateOptions, max_length))
      .def_rw("stop", &GenerateOptions::stop_strings)
      .def_rw(KOGIA_MEMBER(GenerateOptions, eos_ids))
      .def_rw(KOGIA_MEMBER(GenerateOptions, ignore_eos))
      .def_rw(KOGIA_MEMBER(GenerateOptions, logprobs))
      .def_ro(KOGIA_MEMBER(GenerateOptions, notices))
      .def("answer", [](GenerateOptions& self, const ChatPrompt& prompt) {
        self.eos_ids.insert(self.eos_ids.end(), prompt.end_ids.begin(), prompt.end_ids.end());
        self.constraint = prompt.constraint;
      });
  nb::class_<SchemaCompiler>(module, "SchemaCompiler")
      .def(nb::init<const Tokenizer&, Ids>(), WithoutGil())
      .def(
          "constrain",
          [](const SchemaCompiler& self, GenerateOptions& options, std::string_view schema) {
            options.constraint = self.constraint(schema);
          },
          WithoutGil());
  module.attr("unlimited") = GenerateOptions::unlimited;
  module.def("random_seed", random_seed);
  module.def(
      "generation_defaults",
      [](const Path& path, const std::optional<Tokenizer>& tokenizer, bool sample) {
        return generation_defaults(path, tokenizer ? &*tokenizer : nullptr, sample);
      },
      WithoutGil());
}

void bind_scheduler(nb::module_& module) {
  nb::class_<Update>(module, "Update")
      .def_ro(KOGIA_MEMBER(Update, cached_tokens))
      .def_ro(KOGIA_MEMBER(Update, tokens))
      .def_ro(KOGIA_MEMBER(Update, finish));
  nb::class_<Ticket>(module, "Ticket").def(KOGIA_MEMBER(Ticket, wait), WithoutGil());
  nb::class_<Scheduler>(module, "Scheduler")
      .def("__init__",
           [](Scheduler* self, const Model& model, const std::optional<Tokenizer>& tokenizer,
              std::int64_t streams, std::int64_t queue) {
             new (self) Scheduler(model, tokenizer, {streams, queue});
           })
      .def(KOGIA_MEMBER(Scheduler, submit), WithoutGil())
      .def(KOGIA_MEMBER(Scheduler, stop), WithoutGil());
}

}  // namespace

void bind_generation(nb::module_& module) {
  bind_generate_options(module);
  nb::enum_<Finish>(module, "Finish")
      .value(KOGIA_VALUE(Finish, end_of_text))
      .value(KOGIA_VALUE(Finish, stop_string))
      .value(KOGIA_VALUE(Finish, length))
      .value(KOGIA_VALUE(Finish, context_full));
  nb::class_<Token::Rival>(module, "Rival")
      .def_ro(KOGIA_MEMBER(Token::Rival, id))
      .def_ro(KOGIA_MEMBER(Token::Rival, logprob));
  nb::class_<Token>(module, "Token")
      .def_ro(KOGIA_MEMBER(Token, id))
      .def_ro(KOGIA_MEMBER(Token, text))
      .def_ro(KOGIA_MEMBER(Token, logprob))
      .def_ro(KOGIA_MEMBER(Token, likeliest));
  nb::class_<Generation>(module, "Generation")
      .def_ro(KOGIA_MEMBER(Generation, text))
      .def_ro(KOGIA_MEMBER(Generation, ids))
      .def_ro(KOGIA_MEMBER(Generation, finish))
      .def_ro(KOGIA_MEMBER(Generation, cached_tokens))
      .def_ro(KOGIA_MEMBER(Generation, scores));
  module.def(
      "generate",
      [](Sequence& sequence, const Ids& prompt, const std::optional<Tokenizer>& tokenizer,
         const GenerateOptions& options, const std::optional<StreamCallback>& stream,
         const Interrupts::Report& report) {
        Interrupts interrupts(report);
        const auto on_token = [&](std::int32_t id, std::string_view text) {
          interrupts.poll();
          if (stream) (*stream)(id, text);
        };
        return generate(sequence, prompt, tokenizer ? &*tokenizer : nullptr, options, on_token,
                        interrupts.callback());
      },
      WithoutGil());
  bind_scheduler(module);
}

}  // namespace kogia::python
