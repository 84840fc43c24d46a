#include "ops/loss.h"

#include <algorithm>

namespace kogia {
namespace {

// `measure` makes some rows' logits and records their loss. With a backward pass, it runs in that.
void in_few_rows(Pass& pass, Size rows, Size vocabulary,
                 const std::function<void(Size first, Size count)>& measure) {
  constexpr Size fewest_rows = 96;  // fewer would wait for the head's weights
  Tape& tape = *pass.tape();
  const Size most_rows =
      std::max(fewest_rows, pass.backend().backward().most_logits() / vocabulary);
  for (Size first = 0; first < rows; first += most_rows) {
    const auto some = [&pass, measure, first, count = std::min(most_rows, rows - first)] {
      const Pass::Scope scope(pass);
      measure(first, count);
    };
    if (tape.is_recording()) {
      tape.record([&tape, some](Backward&) { tape.backpropagate(some); });
    } else {
      some();
    }
  }
}

}  // namespace

void token_loss(Pass& pass, Tensor states, const Linear& head, const TokenLossJob& job,
                const TeacherRows& teacher) {
  check_shapes("token_loss", states.rows == std::ssize(job.targets) &&
                                 job.weights.size() == job.targets.size() &&
                                 job.losses.size() == job.targets.size());
  in_few_rows(pass, states.rows, head.weight.rows, [=, &pass, &head](Size first, Size count) {
    TokenLossJob own{matmul(pass, states.row_range(first, count), head), job.targets.subspan(first),
                     job.weights.subspan(first), job.losses.subspan(first)};
    if (teacher.head != nullptr)
      own.teacher_logits = matmul(pass, teacher.states.row_range(first, count), *teacher.head);
    pass.tape()->record_loss([own](Backward& backward) { backward.token_loss(own); });
  });
}

void measure_residual(Pass& pass, Tensor residual, Size layer) {
  if (!pass.is_recording()) return;
  Measurements& measured = *pass.tape()->context().measurements;
  if (layer >= std::ssize(measured.residual_squares)) return;
  pass.record([=, &measured](Backward& backward) {
    backward.add_squares(residual, measured.residual_squares[layer]);
    backward.add_squares(residual.gradient(), measured.gradient_squares[layer]);
  });
}

void draft_loss(Pass& pass, Size vocabulary, const DraftRows& rows,
                std::span<const TokenId> targets, std::span<const float> shares, float weight,
                double& sum) {
  check_shapes("draft_loss", targets.size() == shares.size());
  in_few_rows(pass, std::ssize(targets), vocabulary, [=, &pass, &sum](Size first, Size count) {
    DraftLossJob job = rows(first, count);
    check_shapes("draft_loss", job.logits.rows == count && job.confidence.rows == count &&
                                   same_shape(job.logits, job.model_logits));
    job.targets = targets.subspan(first, count);
    job.shares = shares.subspan(first, count);
    pass.tape()->record_loss(
        [=, &sum](Backward& backward) { backward.draft_loss(job, weight, sum); });
  });
}

}  // namespace kogia
