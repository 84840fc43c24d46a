#include "ops/moe/route.h"

#include "ops/pass/observer.h"

namespace kogia {

Routes route(Pass& pass, Tensor logits, const Router& router, Size layer) {
  Backend& backend = pass.backend();
  const RouterConfig& config = router.config;
  check_shapes("route", logits.cols == config.experts &&
                            (!router.table || logits.rows == pass.plan().ids().tensor.rows));
  const auto timed = backend.timed("route");
  const Routes routes{pass.tensor(logits.rows, config.chosen, Format::i32),
                      pass.tensor(logits.rows, config.chosen, Format::f32)};
  const bool keeps_scores = pass.tape() != nullptr || pass.observer() != nullptr;
  const RouteJob job{router,
                     pass.plan().ids(),
                     logits,
                     routes,
                     keeps_scores ? pass.tensor(logits.rows, logits.cols, Format::f32) : Tensor{},
                     pass.plan().given_routes(layer, config.chosen)};
  backend.route(job);
  if (pass.observer() != nullptr) {
    pass.observer()->routed(backend.to_host(job.scores).host(), router.bias.host(),
                            backend.to_host(routes.experts).host<std::int32_t>(),
                            backend.to_host(routes.weights).host());
  }
  if (pass.tape() == nullptr) return routes;

  pass.record([job](Backward& backward) { backward.route_backward(job); });
  pass.tape()->record_loss([&pass, job, layer](Backward& backward) {
    const TrainContext& context = pass.tape()->context();
    if (!job.router.table) backward.balance_loss(pass.plan(), job, context);
    std::vector<Size>& load = context.measurements->expert_load[layer];
    load.resize(job.logits.cols);
    backward.report(job.routes.experts, [&load, take = context.take_routes, layer](Tensor chosen) {
      const IndexView experts = chosen.host<std::int32_t>();
      for (const auto expert : std::span(experts.data, experts.rows * experts.cols)) ++load[expert];
      if (take) take(layer, experts);
    });
  });
  return routes;
}

}  // namespace kogia
