#include "ops/attention/indexer.h"

#include <algorithm>

namespace kogia {
namespace {

bool attends_to_all(Pass& pass) {
  return pass.tape() != nullptr && pass.tape()->context().indexer < IndexerStage::sparse;
}

CandidateBlocks candidates_of(const IndexSharing& sharing) {
  if (sharing.carry == nullptr || sharing.carry->candidates.cols == 0) return {};
  return {sharing.candidates, sharing.candidate_block, sharing.carry->candidates};
}

}  // namespace

Selection select(Pass& pass, Tensor queries, Tensor weights, const CacheRows& keys, Size top_k,
                 const IndexSharing& sharing) {
  check_shapes("select", weights.rows == std::ssize(pass.plan().tokens()) &&
                             queries.rows == weights.rows * weights.cols &&
                             queries.cols == keys.stream.width);
  Selection selection{{}, queries, weights, keys};
  if (attends_to_all(pass)) return selection;
  if (Carry* const carry = sharing.carry) {
    if (carry->chosen.cols > 0) selection.chosen = carry->chosen = pass.overwrite(carry->chosen);
    if (carry->candidates.cols > 0 && sharing.candidates == Candidates::finds)
      carry->candidates = pass.overwrite(carry->candidates);
  }
  selection.candidates = candidates_of(sharing);
  // Training sees a score that is not finite in its loss.
  selection.chosen = pass.backend().select(pass.plan(), selection, top_k, pass.tape() != nullptr);
  return selection;
}

Selection same_selection(Pass& pass, const CacheStream& entries, const IndexSharing& sharing) {
  const Selection selection{sharing.carry->chosen, {}, {}, {}, candidates_of(sharing)};
  const auto needs_no_list = [&](Place token) {
    return selection.candidates.attends_to_all((token.index + 1) / entries.stride,
                                               selection.chosen.cols);
  };
  if (attends_to_all(pass) || std::ranges::all_of(pass.plan().tokens(), needs_no_list)) return {};
  return selection;
}

}  // namespace kogia
