#include <nanobind/stl/tuple.h>

#include "kogia/report.h"
#include "kogia/train.h"
#include "python/interrupts.h"

namespace kogia::python {
namespace {

struct Hooks {
  // An answer's prompt, its text, whether it is finished, and its row.
  using Answer = std::tuple<std::string, std::string, bool, std::string_view>;

  Interrupts::Report progress;
  std::function<bool(TrainingStep, std::int64_t)> step;
  std::function<void(std::string_view)> notice;
  std::function<Path(const Path&, bool)> locate;
  std::optional<std::function<std::vector<double>(std::vector<Answer>)>> reward;
};

// Ctrl-C, or an exception from the step's hook, waits until the steps so far are saved. A second
// one does not.
TrainResult run_training(const TrainOptions& options, bool is_finetuning, const Hooks& hooks) {
  Interrupts interrupts(hooks.progress);
  bool has_unsaved_steps = false;
  std::exception_ptr held;
  const auto holding = [&](const auto& call) {
    try {
      call();
    } catch (const nb::python_error&) {
      if (held || !has_unsaved_steps) throw;
      held = std::current_exception();
    }
  };

  TrainCallbacks callbacks{.notice = hooks.notice, .locate = hooks.locate};
  callbacks.progress = [&](const Progress& now) { holding([&] { interrupts.progress(now); }); };
  callbacks.saved = [&](std::int64_t /*step*/) { has_unsaved_steps = false; };
  callbacks.step = [&](const TrainingStep& done, std::int64_t steps) {
    has_unsaved_steps = true;
    bool goes_on = false;
    if (held) return false;
    holding([&] {
      goes_on = hooks.step(done, steps);
      interrupts.poll();
    });
    return goes_on && !held;
  };
  if (hooks.reward) {
    callbacks.reward = [&](std::span<const RewardRequest> requests) {
      std::vector<Hooks::Answer> answers;
      for (const RewardRequest& request : requests)
        answers.emplace_back(request.prompt, request.answer, request.is_finished, request.row);
      return (*hooks.reward)(std::move(answers));
    };
  }
  TrainResult result = is_finetuning ? finetune(options, callbacks) : train(options, callbacks);
  if (held) std::rethrow_exception(held);
  return result;
}

void bind_train_options(nb::module_& module) {
  nb::enum_<Method>(module, "Method")
      .value(KOGIA_VALUE(Method, sft))
      .value(KOGIA_VALUE(Method, dpo))
      .value(KOGIA_VALUE(Method, grpo))
      .value(KOGIA_VALUE(Method, distill));
  nb::enum_<TrainOptions::Dtype>(module, "Dtype")
      .value(KOGIA_VALUE(TrainOptions::Dtype, f32))
      .value(KOGIA_VALUE(TrainOptions::Dtype, bf16));
  nb::class_<TrainOptions>(module, "TrainOptions")
      .def(nb::init<>())
      .def_rw(KOGIA_MEMBER(TrainOptions, recipe))
      .def_rw(KOGIA_MEMBER(TrainOptions, overrides))
      .def_rw(KOGIA_MEMBER(TrainOptions, data))
      .def_rw(KOGIA_MEMBER(TrainOptions, valid))
      .def_rw(KOGIA_MEMBER(TrainOptions, out))
      .def_rw(KOGIA_MEMBER(TrainOptions, steps))
      .def_rw(KOGIA_MEMBER(TrainOptions, seed))
      .def_rw(KOGIA_MEMBER(TrainOptions, init))
      .def_rw(KOGIA_MEMBER(TrainOptions, tokenizer))
      .def_rw(KOGIA_MEMBER(TrainOptions, columns))
      .def_rw(KOGIA_MEMBER(TrainOptions, epochs))
      .def_rw(KOGIA_MEMBER(TrainOptions, device))
      .def_rw(KOGIA_MEMBER(TrainOptions, gpu_memory))
      .def_rw(KOGIA_MEMBER(TrainOptions, precision))
      .def_rw(KOGIA_MEMBER(TrainOptions, method))
      .def_rw("lora", &TrainOptions::lora_rank)
      .def_rw(KOGIA_MEMBER(TrainOptions, adapter))
      .def_rw(KOGIA_MEMBER(TrainOptions, teacher))
      .def_rw(KOGIA_MEMBER(TrainOptions, chat_template))
      .def_rw(KOGIA_MEMBER(TrainOptions, rewards))
      .def_rw(KOGIA_MEMBER(TrainOptions, dtype))
      .def_rw(KOGIA_MEMBER(TrainOptions, save_every))
      .def_rw(KOGIA_MEMBER(TrainOptions, threads))
      .def_rw(KOGIA_MEMBER(TrainOptions, resume))
      .def_rw(KOGIA_MEMBER(TrainOptions, overwrite));
  nb::class_<Hooks>(module, "Hooks")
      .def(nb::init<>())
      .def_rw(KOGIA_MEMBER(Hooks, progress))
      .def_rw(KOGIA_MEMBER(Hooks, step))
      .def_rw(KOGIA_MEMBER(Hooks, notice))
      .def_rw(KOGIA_MEMBER(Hooks, locate))
      .def_rw(KOGIA_MEMBER(Hooks, reward));
}

void bind_metrics(nb::module_& module) {
  record<Recall>(module, "Recall")
      .def_ro(KOGIA_MEMBER(Recall, best))
      .def_ro(KOGIA_MEMBER(Recall, indexer))
      .def_ro(KOGIA_MEMBER(Recall, recent));
  record<SampleAnswer>(module, "SampleAnswer")
      .def_ro(KOGIA_MEMBER(SampleAnswer, prompt))
      .def_ro(KOGIA_MEMBER(SampleAnswer, answer))
      .def_ro(KOGIA_MEMBER(SampleAnswer, reward));
  record<Validation>(module, "Validation")
      .def_ro(KOGIA_MEMBER(Validation, tokens))
      .def_ro(KOGIA_MEMBER(Validation, loss))
      .def_ro(KOGIA_MEMBER(Validation, perplexity))
      .def_ro(KOGIA_MEMBER(Validation, bits_per_byte))
      .def_ro(KOGIA_MEMBER(Validation, dense_loss))
      .def_ro(KOGIA_MEMBER(Validation, recall))
      .def_ro(KOGIA_MEMBER(Validation, accuracy))
      .def_ro(KOGIA_MEMBER(Validation, reward))
      .def_ro(KOGIA_MEMBER(Validation, answers));
  record<TrainingStep>(module, "TrainingStep")
      .def_ro(KOGIA_MEMBER(TrainingStep, step))
      .def_ro(KOGIA_MEMBER(TrainingStep, loss))
      .def_ro(KOGIA_MEMBER(TrainingStep, tokens_per_second))
      .def_ro(KOGIA_MEMBER(TrainingStep, tokens))
      .def_ro(KOGIA_MEMBER(TrainingStep, seconds))
      .def_ro(KOGIA_MEMBER(TrainingStep, learning_rate))
      .def_ro(KOGIA_MEMBER(TrainingStep, gradient_norm))
      .def_ro(KOGIA_MEMBER(TrainingStep, stage))
      .def_ro(KOGIA_MEMBER(TrainingStep, arithmetic_share))
      .def_ro(KOGIA_MEMBER(TrainingStep, drafter_loss))
      .def_ro(KOGIA_MEMBER(TrainingStep, balance_loss))
      .def_ro(KOGIA_MEMBER(TrainingStep, indexer_loss))
      .def_ro(KOGIA_MEMBER(TrainingStep, busiest_expert))
      .def_ro(KOGIA_MEMBER(TrainingStep, accuracy))
      .def_ro(KOGIA_MEMBER(TrainingStep, reward))
      .def_ro(KOGIA_MEMBER(TrainingStep, answer_tokens))
      .def_ro(KOGIA_MEMBER(TrainingStep, kl))
      .def_ro(KOGIA_MEMBER(TrainingStep, initial_validation))
      .def_ro(KOGIA_MEMBER(TrainingStep, validation))
      .def_ro(KOGIA_MEMBER(TrainingStep, expert_load))
      .def_ro(KOGIA_MEMBER(TrainingStep, residual_rms))
      .def_ro(KOGIA_MEMBER(TrainingStep, residual_gradient));
  record<TrainResult>(module, "TrainResult")
      .def_ro(KOGIA_MEMBER(TrainResult, step))
      .def_ro(KOGIA_MEMBER(TrainResult, steps))
      .def_ro(KOGIA_MEMBER(TrainResult, parameters))
      .def_ro(KOGIA_MEMBER(TrainResult, active_parameters))
      .def_ro(KOGIA_MEMBER(TrainResult, tokens))
      .def_ro(KOGIA_MEMBER(TrainResult, tokens_per_second))
      .def_ro(KOGIA_MEMBER(TrainResult, loss))
      .def_ro(KOGIA_MEMBER(TrainResult, validation))
      .def_ro(KOGIA_MEMBER(TrainResult, initial_validation));
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_train_options(module);
  bind_metrics(module);
  module.def("train", run_training, WithoutGil());
  module.def("write_report", write_report, WithoutGil());
  module.def("read_metrics", read_metrics, nb::arg("folder"), WithoutGil(),
             "Every step of the run in a folder.");
}

}  // namespace kogia::python
